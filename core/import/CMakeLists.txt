ferrite_module(import DEPS ferrite_graph PRIVATE_DEPS ferrite_ops ONNX::onnx)
