#include "core/import/declaration.h"

namespace ferrite::importer {
namespace {

constexpr Declaration kQuantisedDeclarations[] = {
    {"com.microsoft.DequantizeLinear",
     "x:int4|uint4|int8|uint8|int16|uint16|int32 x_scale:float|float16 x_zero_point?", "y",
     "axis?:int"},
    {"com.microsoft.DynamicQuantizeLSTM",
     "X:float W:int8|uint8 R:int8|uint8 B?:float sequence_lens?:int32 initial_h?:float "
     "initial_c?:float P?:float W_scale:float W_zero_point:int8|uint8 R_scale:float "
     "R_zero_point:int8|uint8",
     "Y? Y_h? Y_c?",
     "activation_alpha?:floats activation_beta?:floats activations?:strings clip?:float "
     "direction?:string hidden_size?:int input_forget?:int"},
    {"com.microsoft.DynamicQuantizeMatMul",
     "A:float B:int8|uint8 B_scale:float B_zero_point?:int8|uint8 bias?:float", "Y", ""},
    {"com.microsoft.GatherBlockQuantized",
     "data:int4|uint4|uint8|float8e4m3fn|float8e4m3fnuz|float8e5m2|float8e5m2fnuz|float4e2m1 "
     "indices:int32|int64 scales:float|float16|bfloat16 zero_points?",
     "output", "bits?:int block_size?:int gather_axis?:int quantize_axis?:int"},
    {"com.microsoft.MatMulIntegerToFloat",
     "A:int8|uint8 B:int8|uint8 a_scale:float|float16 b_scale:float|float16 "
     "a_zero_point?:int8|uint8 b_zero_point?:int8|uint8 bias?:float|float16",
     "Y", ""},
    {"com.microsoft.MatMulNBits",
     "A:float|float16|bfloat16 B:uint8 scales:float|float16|bfloat16 "
     "zero_points?:uint8|float|float16|bfloat16 g_idx?:int32 bias?:float|float16|bfloat16",
     "Y", "K:int N:int block_size:int accuracy_level?:int bits?:int weight_prepacked?:int"},
    {"com.microsoft.QGemm",
     "A:int8|uint8 A_scale:float A_zero_point:int8|uint8 B:int8|uint8 B_scale:float "
     "B_zero_point:int8|uint8 C?:int32 y_scale?:float y_zero_point?:int8|uint8",
     "Y", "alpha?:float transA?:int transB?:int"},
    {"com.microsoft.QLinearAdd",
     "A:int8|uint8 A_scale:float A_zero_point?:int8|uint8 B:int8|uint8 B_scale:float "
     "B_zero_point?:int8|uint8 C_scale:float C_zero_point?:int8|uint8",
     "C", ""},
    {"com.microsoft.QLinearAveragePool",
     "X:int8|uint8 X_scale:float X_zero_point?:int8|uint8 Y_scale:float Y_zero_point?:int8|uint8",
     "Y",
     "kernel_shape:ints ceil_mode?:int count_include_pad?:int auto_pad?:string pads?:ints "
     "strides?:ints channels_last?:int"},
    {"com.microsoft.QLinearConcat",
     "Y_scale:float Y_zero_point:int8|uint8 inputs...:int8|uint8|float", "Y", "axis:int"},
    {"com.microsoft.QLinearConv",
     "x:int8|uint8 x_scale:float x_zero_point:int8|uint8 w:int8|uint8 w_scale:float "
     "w_zero_point:int8|uint8 y_scale:float y_zero_point:int8|uint8 B?:int32",
     "y",
     "kernel_shape?:ints dilations?:ints group?:int auto_pad?:string pads?:ints strides?:ints "
     "channels_last?:int"},
    {"com.microsoft.QLinearGlobalAveragePool",
     "X:int8|uint8 X_scale:float X_zero_point:int8|uint8 Y_scale:float Y_zero_point:int8|uint8",
     "Y", "channels_last?:int"},
    {"com.microsoft.QLinearLeakyRelu",
     "X:int8|uint8 X_scale:float X_zero_point?:int8|uint8 Y_scale:float Y_zero_point?:int8|uint8",
     "Y", "alpha?:float"},
    {"com.microsoft.QLinearMul",
     "A:int8|uint8 A_scale:float A_zero_point?:int8|uint8 B:int8|uint8 B_scale:float "
     "B_zero_point?:int8|uint8 C_scale:float C_zero_point?:int8|uint8",
     "C", ""},
    {"com.microsoft.QLinearReduceMean",
     "data:int8|uint8 data_scale:float data_zero_point?:int8|uint8 reduced_scale:float "
     "reduced_zero_point?:int8|uint8",
     "reduced", "axes:ints keepdims:int"},
    {"com.microsoft.QLinearSigmoid",
     "X:int8|uint8 X_scale:float X_zero_point?:int8|uint8 Y_scale:float Y_zero_point?:int8|uint8",
     "Y", ""},
    {"com.microsoft.QLinearSoftmax",
     "X:int8|uint8 X_scale:float X_zero_point?:int8|uint8 Y_scale:float Y_zero_point:int8|uint8",
     "Y", "opset:int axis?:int"},
    {"com.microsoft.QLinearWhere",
     "condition:bool X:int8|uint8 X_scale:float X_zero_point:int8|uint8 Y:int8|uint8 Y_scale:float "
     "Y_zero_point:int8|uint8 Z_scale:float Z_zero_point:int8|uint8",
     "Z", ""},
    {"com.microsoft.QuantizeLinear",
     "x:float|float16 y_scale:float|float16 y_zero_point?:int4|uint4|int8|uint8|int16|uint16|int32",
     "y", "axis?:int"},
};

}  // namespace

std::span<const Declaration> QuantisedDeclarations() { return kQuantisedDeclarations; }

}  // namespace ferrite::importer
