#include "apps/onnx-run/conform/operator_cases.h"

#include "api/ferrite.h"

namespace ferrite::conform {
namespace {

using Ints = std::vector<int64_t>;
constexpr int64_t N = kBatch;

Input Of(int32_t dtype, Ints shape, double low, double high) {
  return {dtype, std::move(shape), low, high};
}
Input Reals(Ints shape, double low = -2, double high = 2) {
  return Of(FERRITE_FLOAT32, std::move(shape), low, high);
}
Input Constant(Input input) {
  input.constant = true;
  return input;
}
Input Weights(Ints shape, int32_t dtype = FERRITE_FLOAT32) {
  return Constant(Of(dtype, std::move(shape), -0.5, 0.5));
}
Input Scalar(int32_t dtype, double value) { return {dtype, {}, 0, 0, true, {value}}; }
Input List(std::vector<double> values, int32_t dtype = FERRITE_INT64) {
  return {dtype, {std::ssize(values)}, 0, 0, true, values};
}
Input Bytes(Ints shape) { return Of(FERRITE_UINT8, std::move(shape), 0, 255); }
Input ByteWeights(Ints shape) { return Constant(Of(FERRITE_INT8, std::move(shape), -128, 127)); }
Input Bools(Ints shape) { return Of(FERRITE_BOOL, std::move(shape), 0, 1); }

void AddElementWise(std::vector<OperatorCase>& cases) {
  for (const char* op :
       {"Abs",       "Asinh", "Atan", "Ceil",     "Celu",     "Cos",         "Cosh",
        "Elu",       "Erf",   "Exp",  "Floor",    "Gelu",     "HardSigmoid", "HardSwish",
        "LeakyRelu", "Mish",  "Neg",  "Relu",     "Round",    "Selu",        "Sigmoid",
        "Sign",      "Sin",   "Sinh", "Softplus", "Softsign", "Tanh"}) {
    cases.push_back({op, {Reals({N, 37})}});
  }
  for (const char* op : {"Acos", "Asin", "Atanh", "Log", "Reciprocal", "Sqrt", "Tan"}) {
    cases.push_back({op, {Reals({N, 37}, 0.125, 0.875)}});
  }
  for (const char* op :
       {"Add", "Div", "Equal", "Greater", "Less", "Max", "Min", "Mul", "Pow", "Sub"}) {
    cases.push_back({op, {Reals({N, 1, 11}, 0.25, 2), Reals({4, 11}, 0.25, 2)}});
  }
  for (const char* op : {"Add", "BitwiseXor", "Div", "Mod", "Mul"}) {
    cases.push_back({op, {Of(FERRITE_INT64, {N, 9}, -1000, 1000), Of(FERRITE_INT64, {9}, 1, 9)}});
  }
  for (const char* op : {"And", "Or", "Xor"}) cases.push_back({op, {Bools({N, 9}), Bools({9})}});
  for (const int64_t to : {FERRITE_INT8, FERRITE_FLOAT16, FERRITE_FLOAT64}) {
    cases.push_back({"Cast", {Reals({N, 9}, -100, 100)}, {{"to", to}}});
  }
  cases.insert(
      cases.end(),
      {
          {"Clip", {Reals({N, 9}), Scalar(FERRITE_FLOAT32, -1), Scalar(FERRITE_FLOAT32, 0.5)}},
          {"PRelu", {Reals({N, 4, 5}), Weights({4, 1})}},
          {"Where", {Bools({N, 9}), Reals({N, 9}), Reals({9})}},
      });
}

void AddReductions(std::vector<OperatorCase>& cases) {
  for (const char* op : {"ReduceL2", "ReduceLogSumExp", "ReduceMax", "ReduceMean", "ReduceMin",
                         "ReduceProd", "ReduceSum"}) {
    cases.push_back({op, {Reals({N, 7, 9}), List({1})}});
  }
  for (const char* op : {"ArgMax", "ArgMin", "LogSoftmax", "Softmax"}) {
    cases.push_back({op, {Reals({N, 3, 67})}, {{"axis", -1}}});
  }
  const Input channels = Weights({6});
  cases.insert(
      cases.end(),
      {
          {"ReduceSum", {Reals({N, 3000})}},
          {"CumSum", {Reals({N, 40}), Scalar(FERRITE_INT64, 1)}},
          {"TopK", {Reals({N, 40}), List({5})}, {}, 2},
          {"LayerNormalization", {Reals({N, 3, 40}), Weights({40}), Weights({40})}},
          {"RMSNormalization", {Reals({N, 3, 40}), Weights({40})}},
          {"InstanceNormalization", {Reals({N, 6, 5, 5}), channels, channels}},
          {"GroupNormalization", {Reals({N, 6, 5, 5}), channels, channels}, {{"num_groups", 2}}},
          {"BatchNormalization",
           {Reals({N, 6, 5, 5}), channels, channels, channels, Constant(Reals({6}, 0.5, 2))}},
          {"LRN", {Reals({N, 6, 5, 5})}, {{"size", 3}}},
      });
}

void AddMovements(std::vector<OperatorCase>& cases) {
  const Input x = Reals({N, 4, 6});
  cases.insert(cases.end(),
               {
                   {"Transpose", {x}, {{"perm", Ints{2, 0, 1}}}},
                   {"Reshape", {x, List({-1, 8})}},
                   {"Concat", {x, Reals({N, 3, 6})}, {{"axis", 1}}},
                   {"Split", {x, List({1, 3})}, {{"axis", 1}}, 2},
                   {"Slice", {x, List({5}), List({0}), List({2}), List({-2})}},
                   {"Pad", {x, List({0, 1, 2, 0, 2, 1})}, {{"mode", "reflect"}}},
                   {"Expand", {Reals({N, 1, 6}), List({1, 5, 6})}},
                   {"Tile", {x, List({1, 2, 3})}},
                   {"Trilu", {x}},
                   {"Gather", {Weights({50, 12}), Of(FERRITE_INT64, {N, 7}, -50, 49)}},
                   {"GatherElements", {x, Of(FERRITE_INT64, {N, 4, 3}, 0, 5)}, {{"axis", 2}}},
                   {"GatherND", {Reals({5, 5, 3}), Of(FERRITE_INT64, {N, 2}, 0, 4)}},
                   {"ScatterElements",
                    {x, Of(FERRITE_INT64, {N, 4, 3}, 0, 5), Reals({N, 4, 3})},
                    {{"axis", 2}, {"reduction", "add"}}},
                   {"NonZero", {Bools({N, 30})}},
                   {"DepthToSpace", {Reals({N, 8, 3, 3})}, {{"blocksize", 2}}},
                   {"Resize",
                    {Reals({N, 3, 5, 5}), {}, List({1, 1, 2, 2}, FERRITE_FLOAT32)},
                    {{"mode", "linear"}}},
                   {"GridSample", {Reals({N, 2, 5, 5}), Reals({N, 4, 4, 2}, -1, 1)}},
               });
}

void AddProducts(std::vector<OperatorCase>& cases) {
  const Input half = Of(FERRITE_FLOAT16, {N, 9, 24}, -1, 1);
  const Input heads = Reals({N, 2, 9, 16});
  cases.insert(
      cases.end(),
      {
          {"MatMul", {Reals({N, 19, 33}), Weights({33, 21})}},
          {"MatMul", {Reals({N, 7, 12}), Reals({N, 12, 5})}},
          {"MatMul", {Reals({70}), Reals({N, 70, 9})}},
          {"MatMul", {half, Weights({24, 17}, FERRITE_FLOAT16)}},
          // The weight is large enough to stay a transposed view.
          {"Gemm",
           {Reals({N, 80}), Weights({60, 80}), Weights({60})},
           {{"transB", 1}, {"alpha", 0.5f}}},
          {"Einsum", {Reals({N, 4, 5}), Reals({N, 6, 5})}, {{"equation", "bik,bjk->bij"}}},
          {"Attention", {heads, heads, heads}},
          {"Attention", {heads, Reals({N, 1, 9, 16}), Reals({N, 1, 9, 16})}, {{"is_causal", 1}}},
      });
  for (const auto& [op, gates] : {std::pair("RNN", 1), {"GRU", 3}, {"LSTM", 4}}) {
    cases.push_back({op,
                     {Reals({5, N, 6}), Weights({1, 8 * gates, 6}), Weights({1, 8 * gates, 8}),
                      Weights({1, 16 * gates})},
                     {{"hidden_size", 8}},
                     2});
  }
}

void AddWindows(std::vector<OperatorCase>& cases) {
  const Input picture = Reals({N, 8, 11, 10});
  const Attribute padded = {"pads", Ints{1, 1, 1, 1}};
  const Attribute strided = {"strides", Ints{2, 2}};
  const Attribute window = {"kernel_shape", Ints{3, 3}};
  cases.insert(
      cases.end(),
      {
          {"Conv", {picture, Weights({12, 8, 3, 3}), Weights({12})}, {padded}},
          {"Conv", {picture, Weights({20, 8, 1, 1})}},
          {"Conv", {picture, Weights({8, 1, 3, 3})}, {padded, strided, {"group", 8}}},
          {"Conv", {picture, Reals({6, 4, 3, 2})}, {{"group", 2}, {"dilations", Ints{2, 1}}}},
          {"Conv", {Reals({N, 3, 20}), Weights({5, 3, 4})}},
          {"ConvTranspose", {picture, Weights({8, 5, 3, 3})}, {padded, strided}},
          {"MaxPool", {picture}, {window, padded, strided}},
          {"AveragePool", {picture}, {window, padded}},
          {"GlobalAveragePool", {picture}},
      });
}

// The scales are powers of two, so that results are exact.
void AddQuantised(std::vector<OperatorCase>& cases) {
  const Input scale = Scalar(FERRITE_FLOAT32, 1.0 / 64);
  const Input zero = Scalar(FERRITE_UINT8, 120);
  const Input weight_zero = Scalar(FERRITE_INT8, 0);
  const Input result_scale = Scalar(FERRITE_FLOAT32, 0.25);
  cases.insert(cases.end(),
               {
                   {"QuantizeLinear", {Reals({N, 21}), result_scale, zero}},
                   {"DequantizeLinear", {Bytes({N, 21}), scale, zero}},
                   {"MatMulInteger", {Bytes({N, 5, 35}), ByteWeights({35, 18}), zero}},
                   {"ConvInteger", {Bytes({N, 4, 7, 7}), ByteWeights({6, 4, 3, 3}), zero}},
                   {"QLinearMatMul",
                    {Bytes({N, 35}), scale, zero, ByteWeights({35, 18}), scale, weight_zero,
                     result_scale, zero}},
                   {"QLinearConv",
                    {Bytes({N, 4, 7, 7}), scale, zero, ByteWeights({6, 4, 3, 3}), scale,
                     weight_zero, result_scale, zero}},
               });
}

}  // namespace

std::vector<OperatorCase> OperatorCases() {
  std::vector<OperatorCase> cases;
  for (const auto add :
       {AddElementWise, AddReductions, AddMovements, AddProducts, AddWindows, AddQuantised})
    add(cases);
  return cases;
}

}  // namespace ferrite::conform
