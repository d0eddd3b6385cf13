ferrite_module(abi)
ferrite_schemas(ferrite_abi steps.fbs)
