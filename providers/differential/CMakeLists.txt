# onnx-run links the cases of kernels. Only tests use those of native nodes.
ferrite_module(differential DEPS ferrite_abi ferrite_kernel PRIVATE_DEPS absl::str_format)
