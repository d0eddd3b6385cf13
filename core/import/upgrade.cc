#include "core/import/upgrade.h"

#include <algorithm>
#include <limits>
#include <utility>

namespace ferrite::importer {
namespace {

using Ints = std::vector<int64_t>;

// The node being upgraded. It goes into the graph after whatever is emitted for it.
class Upgrade {
 public:
  Upgrade(Node& node, Graph& graph) : node(node), attributes(node.attributes), graph_(graph) {}

  ValueId NewValue() { return graph_.AddValue({}); }

  ValueId Emit(std::string op, std::vector<ValueId> inputs, Attributes with = {}) {
    const ValueId output = NewValue();
    Emit(std::move(op), std::move(inputs), {output}, std::move(with));
    return output;
  }
  void Emit(std::string op, std::vector<ValueId> inputs, std::vector<ValueId> outputs,
            Attributes with) {
    graph_.nodes.push_back({std::move(op), std::move(inputs), std::move(outputs), std::move(with),
                            node.name, node.source_op, node.opset});
  }

  // Makes the node another operator with the same outputs.
  void Become(std::string op, std::vector<ValueId> inputs, Attributes with = {}) {
    node.op = std::move(op);
    node.inputs = std::move(inputs);
    attributes = std::move(with);
  }

  void SetInput(size_t k, ValueId value) {
    node.inputs.resize(std::max(node.inputs.size(), k + 1));
    node.inputs[k] = value;
  }

  ValueId Constant(Tensor tensor) { return graph_.AddConstant(std::move(tensor)); }
  ValueId Constant(const Ints& values) {
    return Constant(Tensor::FromInts(DType::kInt64, {std::ssize(values)}, values));
  }
  ValueId Floats(Ints shape, const std::vector<double>& values) {
    return Constant(Tensor::FromDoubles(DType::kFloat32, std::move(shape), values));
  }
  // Undefined unless input k is a constant.
  Tensor ConstantInput(size_t k) const {
    return node.input(k).valid() ? graph_[node.input(k)].constant : Tensor();
  }

  void MoveIntsToInput(std::string_view name, size_t k) {
    if (attributes.Has(name)) SetInput(k, Constant(attributes.Ints(name)));
    attributes.Erase(name);
  }
  // The scalar takes the type of the first input.
  void MoveFloatToInput(std::string_view name, size_t k) {
    if (attributes.Has(name)) {
      SetInput(k, Emit("CastLike", {Floats({}, {attributes.Float(name)}), node.inputs[0]}));
    }
    attributes.Erase(name);
  }

  Node& node;
  Attributes& attributes;

 private:
  Graph& graph_;
};

Status AxesToInput(Upgrade& op) {
  if (op.attributes.Ints("axes").empty() && op.node.op != "Unsqueeze") op.attributes.Erase("axes");
  op.MoveIntsToInput("axes", 1);
  return OkStatus();
}

// B used to line up with A at `axis`, so it gains trailing axes of size 1.
Status AlignOldBroadcast(Upgrade& op) {
  if (op.attributes.Int("broadcast") != 0 && op.attributes.Has("axis")) {
    const ValueId tail =
        op.Emit("Shape", {op.node.inputs[0]}, {{"start", op.attributes.Int("axis")}});
    const ValueId shape = op.Emit("Shape", {op.node.inputs[1]});
    const ValueId missing = op.Emit("Sub", {op.Emit("Shape", {tail}), op.Emit("Shape", {shape})});
    const ValueId ones = op.Emit("Expand", {op.Constant(Ints{1}), missing});
    const ValueId aligned = op.Emit("Concat", {shape, ones}, {{"axis", int64_t{0}}});
    op.SetInput(1, op.Emit("Reshape", {op.node.inputs[1], aligned}));
  }
  op.attributes.Erase("axis");
  return OkStatus();
}

// These used to treat all the axes from `axis` on as one.
Status FlattenFromAxis(Upgrade& op) {
  const int64_t axis = op.attributes.Int("axis", 1);
  if (axis == -1) return OkStatus();
  const ValueId x = op.node.inputs[0];
  const ValueId rows = op.Emit(op.node.op, {op.Emit("Flatten", {x}, {{"axis", axis}})});
  op.Become("Reshape", {rows, op.Emit("Shape", {x})}, {{"allowzero", int64_t{1}}});
  return OkStatus();
}

// Training used to be implied by the number of outputs. The last two were the batch's own mean and
// variance, which is what the running ones become without momentum.
Status UpgradeBatchNormalization(Upgrade& op) {
  std::vector<ValueId>& outputs = op.node.outputs;
  if (outputs.size() > 1) op.attributes.Set("training_mode", int64_t{1});
  if (outputs.size() <= 3) return OkStatus();
  outputs.resize(5);
  op.Emit("BatchNormalization", op.node.inputs, {op.NewValue(), outputs[3], outputs[4]},
          {{"training_mode", int64_t{1}}, {"momentum", 0.0f}});
  outputs.resize(3);
  return OkStatus();
}

// With spatial=0, each position of each channel had statistics of its own.
Status FlattenActivations(Upgrade& op) {
  if (op.attributes.Int("spatial", 1) != 0) return OkStatus();
  const std::vector<ValueId> inputs = op.node.inputs, outputs = op.node.outputs;
  op.SetInput(0, op.Emit("Flatten", {inputs[0]}));
  for (size_t k = 1; k < inputs.size(); ++k) {
    op.SetInput(k, op.Emit("Reshape", {inputs[k], op.Constant(Ints{-1})}));
  }
  for (ValueId& output : op.node.outputs) {
    if (output.valid()) output = op.NewValue();
  }
  const std::vector<ValueId> flat = op.node.outputs;
  FERRITE_TRY(UpgradeBatchNormalization(op));
  op.Emit(op.node.op, op.node.inputs, op.node.outputs, op.attributes);
  for (size_t k = 1; k < outputs.size(); ++k) {
    if (!outputs[k].valid()) continue;
    op.Emit("Reshape", {flat[k], op.Emit("Shape", {inputs[3]})}, {outputs[k]}, {});
  }
  op.node.outputs = {outputs[0]};
  op.Become("Reshape", {flat[0], op.Emit("Shape", {inputs[0]})}, {{"allowzero", int64_t{1}}});
  return OkStatus();
}

Status UpgradeCast(Upgrade& op) {
  op.attributes.Set("fnuz_infinity_is_nan", int64_t{1});
  return OkStatus();
}

// An omitted bound used to be the extreme of float32.
Status UpgradeClip(Upgrade& op) {
  constexpr float kLargest = std::numeric_limits<float>::max();
  op.attributes.Set("min", op.attributes.Float("min", -kLargest));
  op.attributes.Set("max", op.attributes.Float("max", kLargest));
  op.MoveFloatToInput("min", 1);
  op.MoveFloatToInput("max", 2);
  return OkStatus();
}

Status UpgradeConcat(Upgrade& op) {
  op.attributes.Set("axis", op.attributes.Int("axis", 1));
  return OkStatus();
}

Status UpgradeDft(Upgrade& op) {
  op.SetInput(2,
              op.Constant(Tensor::FromInts(DType::kInt64, {}, Ints{op.attributes.Int("axis", 1)})));
  op.attributes.Erase("axis");
  return OkStatus();
}

// Without a `training_mode` input, the ratio has no effect.
Status DropRatio(Upgrade& op) {
  op.attributes.Erase("ratio");
  return OkStatus();
}

// The mask used to have the input's type.
Status CastDropoutMask(Upgrade& op) {
  if (op.node.outputs.size() < 2) return OkStatus();
  const ValueId mask = op.NewValue();
  op.Emit("Dropout", op.node.inputs, {op.node.outputs[0], mask}, {});
  op.node.outputs.erase(op.node.outputs.begin());
  op.Become("CastLike", {mask, op.node.inputs[0]});
  return OkStatus();
}

// "bilinear" and "bicubic" lost their prefix.
Status RenameMode(Upgrade& op) {
  const std::string mode = op.attributes.String("mode");
  if (mode == "bilinear" || mode == "bicubic") op.attributes.Set("mode", mode.substr(2));
  return OkStatus();
}

// The scale and bias used to have one element for each group.
Status UpgradeGroupNormalization(Upgrade& op) {
  const ValueId groups = op.Constant(Ints{op.attributes.Int("num_groups")});
  const ValueId channels =
      op.Emit("Shape", {op.node.inputs[0]}, {{"start", int64_t{1}}, {"end", int64_t{2}}});
  const ValueId grouped =
      op.Emit("Concat", {groups, op.Emit("Div", {channels, groups})}, {{"axis", int64_t{0}}});
  for (size_t k : {1, 2}) {
    const ValueId column = op.Emit("Unsqueeze", {op.node.inputs[k], op.Constant(Ints{1})});
    op.SetInput(k, op.Emit("Reshape", {op.Emit("Expand", {column, grouped}), channels}));
  }
  return OkStatus();
}

Status UpgradeLpPool(Upgrade& op) {
  const float p = op.attributes.Float("p", 2);
  if (p != 1 && p != 2) return Unsupported("a float p other than 1 or 2 is not supported");
  op.attributes.Set("p", static_cast<int64_t>(p));
  return op.node.op == "LpPool" && !op.attributes.Has("kernel_shape")
             ? Invalid("the required attribute 'kernel_shape' is missing")
             : OkStatus();
}

// A negative index used to select nothing.
Status UpgradeOneHot(Upgrade& op) {
  const auto scalar = [&](int64_t value) {
    return op.Constant(Tensor::FromInts(DType::kInt64, {}, Ints{value}));
  };
  const ValueId indices =
      op.Emit("Cast", {op.node.inputs[0]}, {{"to", static_cast<int64_t>(DType::kInt64)}});
  const ValueId beyond = scalar(std::numeric_limits<int64_t>::max());
  op.SetInput(0, op.Emit("Where", {op.Emit("Less", {indices, scalar(0)}), beyond, indices}));
  return OkStatus();
}

Status UpgradePad(Upgrade& op) {
  op.MoveIntsToInput("paddings", 1);
  op.MoveIntsToInput("pads", 1);
  op.MoveFloatToInput("value", 2);
  return OkStatus();
}

Status UpgradeReshape(Upgrade& op) {
  op.attributes.Set("shape", op.attributes.Ints("shape"));
  op.MoveIntsToInput("shape", 1);
  return OkStatus();
}

Status UpsampleToResize(Upgrade& op) {
  if (op.attributes.Has("height_scale")) {
    op.SetInput(1, op.Floats({4}, {1, 1, op.attributes.Float("height_scale"),
                                   op.attributes.Float("width_scale")}));
  } else if (op.attributes.Has("scales")) {
    const std::vector<float> scales = op.attributes.Floats("scales");
    op.SetInput(1, op.Floats({std::ssize(scales)}, {scales.begin(), scales.end()}));
  }
  op.Become("Resize", {op.node.inputs[0], ValueId(), op.node.inputs[1]},
            {{"mode", op.attributes.String("mode", "nearest")},
             {"coordinate_transformation_mode", std::string("asymmetric")},
             {"nearest_mode", std::string("floor")}});
  return OkStatus();
}

// The first Resize was Upsample, except that `nearest` rounded up along axes that shrink.
Status UpgradeFirstResize(Upgrade& op) {
  const Tensor known = op.ConstantInput(1);
  const std::vector<double> factors = known.defined() ? known.ToDoubles() : std::vector<double>{0};
  FERRITE_TRY(UpsampleToResize(op));
  if (op.attributes.String("mode") != "nearest" ||
      std::all_of(factors.begin(), factors.end(), [](double factor) { return factor >= 1; })) {
    return OkStatus();
  }
  const ValueId scales = op.node.inputs[2];
  const ValueId one = op.Floats({}, {1});
  const ValueId growth = op.Emit("Max", {scales, one});
  op.SetInput(0, op.Emit("Resize", {op.node.inputs[0], ValueId(), growth}, op.attributes));
  op.SetInput(2, op.Emit("Min", {scales, one}));
  op.attributes.Set("nearest_mode", std::string("ceil"));
  return OkStatus();
}

// An empty tensor used to stand for an omitted `roi` or `scales`, and exporters still write it.
Status OmitEmptyInputs(Upgrade& op) {
  for (size_t k = 1; k < op.node.inputs.size(); ++k) {
    const Tensor input = op.ConstantInput(k);
    if (input.defined() && input.rank() == 1 && input.element_count() == 0 && k < 3) {
      op.node.inputs[k] = ValueId();
    }
  }
  return OkStatus();
}

Status UpgradeRoiAlign(Upgrade& op) {
  op.attributes.Set("coordinate_transformation_mode", std::string("output_half_pixel"));
  return OkStatus();
}

Status UpgradeSlice(Upgrade& op) {
  op.MoveIntsToInput("starts", 1);
  op.MoveIntsToInput("ends", 2);
  op.MoveIntsToInput("axes", 3);
  return OkStatus();
}

Status UpgradeSplit(Upgrade& op) {
  if (op.attributes.Ints("split").empty()) op.attributes.Erase("split");
  op.MoveIntsToInput("split", 1);
  if (!op.node.input(1).valid() && !op.attributes.Has("num_outputs")) {
    op.attributes.Set("num_outputs", static_cast<int64_t>(op.node.outputs.size()));
  }
  return OkStatus();
}

Status MarkBatchedScan(Upgrade& op) {
  op.node.op = "ferrite.BatchedScan";
  return OkStatus();
}

Status UpgradeTopK(Upgrade& op) {
  op.SetInput(1, op.Constant(Ints{op.attributes.Int("k")}));
  op.attributes.Erase("k");
  return OkStatus();
}

Status Refuse(Upgrade& op) {
  return Unsupported("unsupported operator ", op.node.op,
                     " in this old form; export a newer opset");
}

// Applies to the versions of `op` before `until`. A name that ends in '*' is a prefix.
struct Rule {
  std::string_view op;
  int until;
  Status (*apply)(Upgrade&);

  bool Covers(std::string_view name, int version) const {
    return version < until &&
           (op.ends_with('*') ? name.starts_with(op.substr(0, op.size() - 1)) : name == op);
  }
};

constexpr int kAlways = std::numeric_limits<int>::max();

// The rules for one operator apply in this order.
constexpr Rule kRules[] = {
    {"Add", 7, AlignOldBroadcast},
    {"And", 7, AlignOldBroadcast},
    {"BatchNormalization", 9, FlattenActivations},
    {"BatchNormalization", 14, UpgradeBatchNormalization},
    {"Cast*", 24, UpgradeCast},
    {"Clip", 11, UpgradeClip},
    {"Concat", 4, UpgradeConcat},
    {"DFT", 20, UpgradeDft},
    {"Div", 7, AlignOldBroadcast},
    {"Dropout", 12, DropRatio},
    {"Dropout", 10, CastDropoutMask},
    {"Equal", 7, AlignOldBroadcast},
    {"GlobalLpPool", 2, UpgradeLpPool},
    {"Greater", 7, AlignOldBroadcast},
    {"GridSample", 20, RenameMode},
    {"GroupNormalization", 21, UpgradeGroupNormalization},
    {"Hardmax", 13, FlattenFromAxis},
    {"Less", 7, AlignOldBroadcast},
    {"LogSoftmax", 13, FlattenFromAxis},
    {"LpPool", 2, UpgradeLpPool},
    {"Mul", 7, AlignOldBroadcast},
    {"OneHot", 11, UpgradeOneHot},
    {"Or", 7, AlignOldBroadcast},
    {"Pad", 11, UpgradePad},
    {"Pow", 7, AlignOldBroadcast},
    {"Reduce*", 18, AxesToInput},
    {"Reshape", 5, UpgradeReshape},
    {"Resize", 11, UpgradeFirstResize},
    {"Resize", kAlways, OmitEmptyInputs},
    {"RoiAlign", 16, UpgradeRoiAlign},
    {"Scan", 9, MarkBatchedScan},
    {"Slice", 10, UpgradeSlice},
    {"Softmax", 13, FlattenFromAxis},
    {"Split", kAlways, UpgradeSplit},
    {"Squeeze", 13, AxesToInput},
    {"Sub", 7, AlignOldBroadcast},
    {"Tile", 6, Refuse},
    {"TopK", 10, UpgradeTopK},
    {"Unsqueeze", 13, AxesToInput},
    {"Upsample", kAlways, RenameMode},
    {"Upsample", kAlways, UpsampleToResize},
    {"Xor", 7, AlignOldBroadcast},
};

constexpr std::string_view kRetiredAttributes[] = {"broadcast", "consumed_inputs", "is_test",
                                                   "output_sequence", "spatial"};

}  // namespace

std::string_view NewestName(std::string_view op) {
  if (op == "Scatter") return "ScatterElements";
  if (op == "Upsample") return "Resize";
  return op;
}

Status AppendUpgraded(Node node, int version, Graph& graph) {
  Upgrade upgrade(node, graph);
  // A node that has become another operator is in that one's newest form.
  const std::string original = node.op;
  for (const Rule& rule : kRules) {
    if (node.op == original && rule.Covers(original, version)) FERRITE_TRY(rule.apply(upgrade));
  }
  // Other domains may give the same names a meaning.
  if (node.op.find('.') == std::string::npos) {
    for (std::string_view name : kRetiredAttributes) node.attributes.Erase(name);
  }
  node.op = std::string(NewestName(node.op));
  graph.nodes.push_back(std::move(node));
  return OkStatus();
}

}  // namespace ferrite::importer
