ferrite_module(exec
  DEPS ferrite_graph ferrite_partition ferrite_plan ferrite_plugin
  PRIVATE_DEPS ferrite_passes ferrite_schedule re2::re2)
