// The operators of com.microsoft that are a float operator on dequantised inputs.

#include <numeric>
#include <string_view>

#include "core/ops/quantising.h"
#include "core/ops/registry.h"
#include "core/ops/requirements.h"
#include "core/ops/shaping.h"

namespace ferrite::ops {
namespace {

// Input `k`, which its scale and zero point follow. With a `unit`, it is counted in those.
ValueId Real(Expansion& op, int k, ValueId unit = {}) {
  const ValueId scale = unit.valid() ? op.Emit("Div", {op.Input(k + 1), unit}) : op.Input(k + 1);
  return op.Emit("DequantizeLinear", {op.Input(k), scale, op.Input(k + 2)});
}

// `real` in the type of input `like`.
ValueId Codes(Expansion& op, ValueId real, ValueId scale, ValueId zero_point, int like = 0) {
  const auto dtype = static_cast<int64_t>(op.InputType(like).dtype);
  return op.Emit("QuantizeLinear", {real, scale, zero_point}, {{"output_dtype", dtype}});
}

// Makes `real` the output, by the scale and zero point at `k`.
Status SetQuantised(Expansion& op, ValueId real, int k, int like = 0) {
  op.SetOutput(0, Codes(op, real, op.Input(k), op.Input(k + 1), like));
  return OkStatus();
}

std::string FloatName(const Expansion& op) {
  return op.node().op.substr(std::string_view("com.microsoft.QLinear").size());
}

Status ExpandUnary(Expansion& op) {
  Attributes attributes = op.attributes();
  attributes.Erase("channels_last");
  const ValueId x = EmitChannelsFirst(op, Real(op, 0));
  return SetQuantised(op, EmitChannelsLast(op, op.Emit(FloatName(op), {x}, attributes)), 3);
}

// Works in steps of the output, as ONNX Runtime does, which spares each element a division.
Status ExpandBinary(Expansion& op) {
  const ValueId step = op.Input(6);
  const bool adds = FloatName(op) == "Add";
  const ValueId steps =
      op.Emit(FloatName(op), {Real(op, 0, step), Real(op, 3, adds ? step : ValueId())});
  op.SetOutput(0, Codes(op, steps, op.Scalar(DType::kFloat32, 1), op.Input(7)));
  return OkStatus();
}

// Computes the function for each of the 256 codes, and looks the elements up.
Status ExpandByTable(Expansion& op) {
  FERRITE_TRY(RequireByteIntegers(op, 0));
  const DType dtype = op.InputType(0).dtype;
  std::vector<int64_t> bytes(256);
  std::iota(bytes.begin(), bytes.end(), 0);
  const ValueId codes = Converted(op, op.Ints(bytes), dtype);
  const ValueId reals = op.Emit("DequantizeLinear", {codes, op.Input(1), op.Input(2)});
  const ValueId table =
      Codes(op, op.Emit(FloatName(op), {reals}, op.attributes()), op.Input(3), op.Input(4));
  // Processors gather words, but not bytes.
  const ValueId words = Converted(op, table, DType::kInt32);
  op.SetOutput(0, Converted(op, op.Emit("ferrite.LookUpBytes", {words, op.Input(0)}), dtype));
  return OkStatus();
}

Status LowerLookUpBytes(Lowering& op) {
  const Operand table = op.Input(0), codes = op.Input(1);
  return op.Define(0, table.dtype(), codes.shape(), [=](const Index& i) {
    return table[i.At({Convert(codes[i] & 0xFF, kernel::Type::kIndex)})];
  });
}

// The mean of the codes stands for the mean of the reals.
Status ExpandGlobalAveragePool(Expansion& op) {
  const ValueId codes = Converted(op, EmitChannelsFirst(op, op.Input(0)), DType::kFloat32);
  const ValueId mean =
      EmitDequantised(op, op.Emit("GlobalAveragePool", {codes}), op.Input(1), op.Input(2));
  return SetQuantised(op, EmitChannelsLast(op, mean), 3);
}

Status ExpandWhere(Expansion& op) {
  return SetQuantised(op, op.Emit("Where", {op.Input(0), Real(op, 1), Real(op, 4)}), 7, 1);
}

Status ExpandConcat(Expansion& op) {
  if (op.input_count() % 3 != 2) {
    return Invalid("each tensor needs a scale and a zero point, but there are ",
                   op.input_count() - 2, " inputs for them all");
  }
  FERRITE_TRY(RequireInputs(op, op.input_count()));
  std::vector<ValueId> parts;
  for (int k = 2; k < op.input_count(); k += 3) parts.push_back(Real(op, k));
  return SetQuantised(op, op.Emit("Concat", parts, op.attributes()), 0, 1);
}

Status ExpandReduceMean(Expansion& op) {
  const ValueId mean = op.Emit("ReduceMean", {Real(op, 0), op.Ints(op.attributes().Ints("axes"))},
                               {{"keepdims", op.attributes().Int("keepdims", 1)}});
  return SetQuantised(op, mean, 3);
}

// Before opset 13, a Softmax covered its axis and all that follow.
Status ExpandSoftmax(Expansion& op) {
  constexpr int kFirstSingleAxisOpset = 13;
  const Attributes axis = {{"axis", op.attributes().Int("axis", -1)}};
  const ValueId x = Real(op, 0);
  if (op.attributes().Int("opset") >= kFirstSingleAxisOpset) {
    return SetQuantised(op, op.Emit("Softmax", {x}, axis), 3);
  }
  const ValueId rows = op.Emit("Softmax", {op.Emit("Flatten", {x}, axis)});
  const ValueId y = op.Emit("Reshape", {rows, op.Emit("Shape", {x})}, {{"allowzero", int64_t{1}}});
  return SetQuantised(op, y, 3);
}

constexpr Operator kQLinearOperators[] = {
    {"com.microsoft.QLinearAdd", nullptr, ExpandBinary},
    {"com.microsoft.QLinearAveragePool", nullptr, ExpandUnary},
    {"com.microsoft.QLinearConcat", nullptr, ExpandConcat},
    {"com.microsoft.QLinearGlobalAveragePool", nullptr, ExpandGlobalAveragePool},
    {"com.microsoft.QLinearLeakyRelu", nullptr, ExpandUnary},
    {"com.microsoft.QLinearMul", nullptr, ExpandBinary},
    {"com.microsoft.QLinearReduceMean", nullptr, ExpandReduceMean},
    {"com.microsoft.QLinearSigmoid", nullptr, ExpandByTable},
    {"com.microsoft.QLinearSoftmax", nullptr, ExpandSoftmax},
    {"com.microsoft.QLinearWhere", nullptr, ExpandWhere},
    {"ferrite.LookUpBytes", LowerLookUpBytes},
};

}  // namespace

std::span<const Operator> QLinearOperators() { return kQLinearOperators; }

}  // namespace ferrite::ops
