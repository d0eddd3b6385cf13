ferrite_module(plan DEPS ferrite_graph ferrite_kernel PRIVATE_DEPS ferrite_abi ferrite_ops)
ferrite_schemas(ferrite_plan plan.fbs)
