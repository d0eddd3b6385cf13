add_subdirectory(kernels)
ferrite_module(gpu DEPS ferrite_gpu_kernels ferrite_kernel ferrite_sdk)
