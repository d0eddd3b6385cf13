ferrite_module(conform)
