ferrite_module(passes DEPS ferrite_graph ferrite_ops)
