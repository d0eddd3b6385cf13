#include "core/passes/specialise.h"

#include <algorithm>
#include <iterator>
#include <utility>

#include "core/base/hash.h"
#include "core/ops/expansion.h"
#include "core/ops/host_operators.h"
#include "core/ops/registry.h"
#include "core/passes/known_sequences.h"
#include "core/passes/widen_products.h"
#include "core/shape/tame.h"

namespace ferrite::passes {
namespace {

// Folding may make a constant of up to this size from smaller ones.
constexpr double kSmallConstantBytes = 64 * 1024;
// Sizes, axes and the like are always folded, because later nodes need their values.
constexpr double kTinyConstantBytes = 1024;

// Folding may make this much in all, and so many copies of the graph's constants. Each result is
// kept until the graph is compiled, whereas a node that is left for the run shares the arena.
constexpr double kFreelyFoldedBytes = 16 << 20;
constexpr double kFoldedCopies = 8;

double ConstantBytes(const Graph& graph) {
  HashSet<const Storage*> counted;
  double bytes = 0;
  for (const ValueInfo& value : graph.values) {
    if (!value.is_constant() || !counted.insert(value.constant.storage().get()).second) continue;
    bytes += static_cast<double>(value.constant.storage()->size);
  }
  return bytes;
}

class Specialiser {
 public:
  Specialiser(std::span<const Value> samples, const TensorReader& read, PassContext& context)
      : samples_(samples), read_(read), context_(context), shapes_(context.shapes) {}

  StatusOr<Specialisation> Run(const Graph& source, std::span<const InputPolicy> policies) {
    graph_.values = source.values;
    graph_.inputs = source.inputs;
    folding_allowance_ = kFreelyFoldedBytes + kFoldedCopies * ConstantBytes(source);
    for (size_t k = 0; k < samples_.size(); ++k) {
      SetType(graph_.inputs[k], result_.signature.AddInput(samples_[k], policies[k], shapes_));
      StateOf(graph_.inputs[k]).kind = samples_[k].kind();
    }
    for (size_t k = 0; k < samples_.size(); ++k) {
      if (policies[k].holds_sizes) FERRITE_TRY(BindElements(graph_.inputs[k]).status());
    }
    pending_.assign(source.nodes.rbegin(), source.nodes.rend());
    while (!pending_.empty()) {
      Node node = std::move(pending_.back());
      pending_.pop_back();
      if (const Status status = Visit(node); !status.ok()) return Within(Describe(node), status);
    }
    Finish(source.outputs);
    return std::move(result_);
  }

 private:
  struct State {
    ValueId alias;
    ValueKind kind = ValueKind::kAbsent;  // Until it is known. A tensor then has its type too.
    bool hosted = false;                  // A host node makes it.
    bool wanted = false;                  // A waiting node needs its elements.
  };

  State& StateOf(ValueId id) {
    if (states_.size() <= id.index()) states_.resize(graph_.values.size());
    return states_[id.index()];
  }

  ValueId Resolve(ValueId id) {
    while (id.valid() && StateOf(id).alias.valid()) id = StateOf(id).alias;
    return id;
  }

  ValueKind KindOf(ValueId id) {
    return graph_[id].is_constant() ? ValueKind::kTensor : StateOf(id).kind;
  }

  bool IsKnown(ValueId id) { return !id.valid() || KindOf(id) != ValueKind::kAbsent; }

  void SetType(ValueId id, TensorType type) {
    graph_[id].type = std::move(type);
    StateOf(id).kind = ValueKind::kTensor;
  }

  void SetConstant(ValueId id, Tensor tensor) {
    graph_[id].type = tensor.type();
    graph_[id].constant = std::move(tensor);
  }

  Status Visit(Node& node) {
    for (ValueId& input : node.inputs) input = Resolve(input);
    const bool passes_on = node.op == "Identity" || node.op == "Optional";
    if (passes_on && node.input(0).valid() && node.outputs[0].valid()) {
      StateOf(node.outputs[0]).alias = node.inputs[0];
      return OkStatus();
    }
    if (node.op == "ferrite.Entropy") {
      SetType(graph_.inputs.emplace_back(node.outputs[0]), {DType::kUint32, {4}});
      return OkStatus();
    }
    const bool opens_optional = node.op == "OptionalGetElement" || node.op == "OptionalHasElement";
    const bool is_host = ops::IsHostOperator(node.op) && !opens_optional;
    const auto is_ready = [&](ValueId id) {
      return IsKnown(id) || (is_host && StateOf(id).hosted);
    };
    if (!std::ranges::all_of(node.inputs, is_ready)) {
      waiting_.push_back(node);
      return OkStatus();
    }
    if (opens_optional) return OpenOptional(node);
    return is_host ? VisitHost(node) : VisitTensors(node);
  }

  Status VisitTensors(const Node& node) {
    bool has_strings = false;
    for (int64_t k = 0; k < std::ssize(node.inputs) - node.attributes.Int("captures"); ++k) {
      const ValueId id = node.inputs[k];
      if (!id.valid()) continue;
      if (KindOf(id) != ValueKind::kTensor) {
        return Invalid("input ", k, " must be a tensor, and is ", Describe(KindOf(id)));
      }
      has_strings = has_strings || graph_[id].type.dtype == DType::kString;
    }
    const bool makes_strings = node.attributes.Int("to") == static_cast<int64_t>(DType::kString);
    if (node.op == "Cast" ? has_strings || makes_strings
                          : has_strings && ops::RunsOnCodes(node.op)) {
      return Host(node);
    }

    const ops::Operator* definition = ops::FindOperator(node.op);
    if (definition == nullptr) return Unsupported("unsupported operator ", node.op);
    if (definition->expand != nullptr) {
      ops::Expansion expansion(graph_, node, shapes_,
                               [&] { return HasTunedCode(graph_, node, context_); });
      const Status status = definition->expand(expansion);
      if (!status.ok()) return Postpone(node, expansion.needed_input(), status);
      if (!expansion.replacements().empty()) return Replace(node, expansion);
    }
    if (has_strings && node.op != "Shape" && node.op != "Size") {
      return Invalid("it does not take strings");
    }
    int needed_input = -1;
    const auto types = ops::InferTypes(graph_, node, shapes_, &needed_input);
    if (!types.ok()) return Postpone(node, needed_input, types.status());
    return Admit(node, *types);
  }

  // Handles a failed definition. One that only lacks a value is retried, now or in the rest.
  Status Postpone(const Node& node, int needed_input, const Status& failure) {
    if (needed_input < 0) return failure;
    const ValueId needed = node.inputs[needed_input];
    FERRITE_ASSIGN(const bool bound, BindElements(needed));
    StateOf(needed).wanted = true;
    (bound ? pending_ : waiting_).push_back(node);
    return OkStatus();
  }

  // Makes the elements of `id` known, if it is an input whose sample can be read.
  StatusOr<bool> BindElements(ValueId id) {
    const auto position = std::ranges::find(graph_.inputs, id);
    if (position == graph_.inputs.end()) return false;
    if (graph_[id].dims) return Internal("integers were given where floats are needed");
    const int input = static_cast<int>(position - graph_.inputs.begin());
    FERRITE_ASSIGN(Tensor elements, read_(*samples_[input].tensor()));
    if (!elements.defined()) return false;
    FERRITE_ASSIGN(elements, elements.Clone());
    std::optional<std::vector<Dim>> dims = result_.signature.BindElements(input, elements, shapes_);
    if (!dims || std::ranges::all_of(*dims, &Dim::is_constant)) {
      const ValueId constant = graph_.AddConstant(std::move(elements), graph_[id].name);
      StateOf(id).alias = constant;
    } else {
      graph_[id].dims = std::move(dims);
      graph_[id].type = elements.type();  // The signature has fixed the number of elements.
    }
    return true;
  }

  Status Replace(const Node& node, ops::Expansion& expansion) {
    for (size_t k = 0; k < node.outputs.size(); ++k) {
      if (!node.outputs[k].valid()) continue;
      if (!expansion.replacements()[k].valid()) return Internal("output ", k, " was not expanded");
      StateOf(node.outputs[k]).alias = expansion.replacements()[k];
    }
    std::ranges::move(expansion.emitted().rbegin(), expansion.emitted().rend(),
                      std::back_inserter(pending_));
    return OkStatus();
  }

  // Takes in a node whose output types are known: as Dims, as constants, or as itself.
  Status Admit(const Node& node, const std::vector<TensorType>& types) {
    for (size_t k = 0; k < types.size(); ++k) {
      if (!node.outputs[k].valid()) continue;
      if (types[k].dtype == DType::kString) return Invalid("it cannot make strings");
      FERRITE_TRY(
          CheckedByteSize(types[k].dtype, Evaluate(types[k].shape, shapes_.samples())).status());
      SetType(node.outputs[k], {types[k].dtype, Tamed(types[k].shape, shapes_)});
    }
    if (const auto dims = ops::FoldDims(graph_, node, types, shapes_)) {
      for (size_t k = 0; k < types.size(); ++k) {
        if (node.outputs[k].valid()) AdmitDims(node, node.outputs[k], (*dims)[k]);
      }
      return OkStatus();
    }
    std::vector<Tensor> outputs;
    if (ShouldFold(node, types)) {
      FERRITE_ASSIGN(outputs, context_.evaluate(graph_, node));
    }
    if (outputs.empty()) graph_.nodes.push_back(node);
    for (size_t k = 0; k < outputs.size(); ++k) {
      if (!node.outputs[k].valid()) continue;
      const bool is_view = std::ranges::any_of(node.inputs, [&](ValueId id) {
        return id.valid() && graph_[id].constant.storage() == outputs[k].storage();
      });
      if (!is_view) folding_allowance_ -= static_cast<double>(outputs[k].byte_size());
      SetConstant(node.outputs[k], std::move(outputs[k]));
    }
    return OkStatus();
  }

  void AdmitDims(const Node& origin, ValueId id, const std::vector<Dim>& dims) {
    const DType dtype = graph_[id].type.dtype;
    std::vector<int64_t> shape;
    for (const Dim& size : graph_[id].type.shape) shape.push_back(shapes_.Specialise(size));
    if (std::ranges::all_of(dims, &Dim::is_constant)) {
      SetConstant(id, Tensor::FromInts(dtype, std::move(shape), Evaluate(dims)));
      return;
    }
    graph_[id].dims = dims;
    Attributes attributes = {
        {"values", dims}, {"shape", std::move(shape)}, {"dtype", static_cast<int64_t>(dtype)}};
    graph_.nodes.push_back({"ferrite.Sizes",
                            {},
                            {id},
                            std::move(attributes),
                            origin.name,
                            origin.source_op,
                            origin.opset});
  }

  // Folding never makes a large constant larger, so it neither widens nor expands a weight.
  bool ShouldFold(const Node& node, const std::vector<TensorType>& types) const {
    if (node.op == "ferrite.Sizes") return false;
    if (node.op == "DequantizeLinear" && types[0].rank() > 1) return false;  // However small.
    double input_bytes = 0;
    for (const ValueId input : node.inputs) {
      if (!input.valid()) continue;
      if (!graph_[input].is_constant()) return false;
      input_bytes += static_cast<double>(graph_[input].constant.byte_size());
    }
    double output_bytes = 0;
    for (const TensorType& type : types) {
      if (type.dtype == DType::kUndefined) continue;
      if (!std::ranges::all_of(type.shape, &Dim::is_constant)) return false;
      output_bytes += static_cast<double>(ElementCount(type.shape).constant()) *
                      static_cast<double>(ByteSize(type.dtype));
    }
    return output_bytes <= std::max(input_bytes, kSmallConstantBytes) &&
           output_bytes <= std::max(folding_allowance_, kTinyConstantBytes);
  }

  Status OpenOptional(const Node& node) {
    const ValueId optional = node.input(0);
    const int64_t has_element = optional.valid() && KindOf(optional) != ValueKind::kOptional;
    if (node.op == "OptionalHasElement") {
      SetConstant(node.outputs[0], Tensor::FromInts(DType::kBool, {}, {&has_element, 1}));
      return OkStatus();
    }
    StateOf(node.outputs[0]).alias = optional;
    return has_element != 0 ? OkStatus() : Invalid("the optional is empty");
  }

  Status VisitHost(const Node& node) {
    ops::Expansion expansion(graph_, node, shapes_);
    if (node.op == "If" && KindOf(node.inputs[0]) == ValueKind::kTensor) {
      if (const auto condition = expansion.InputInts(0); condition.ok()) {
        if (condition->size() != 1) {
          return Invalid("the condition has ", condition->size(), " elements instead of one");
        }
        const char* branch = condition->front() != 0 ? "then_branch" : "else_branch";
        return Inline(node, **node.attributes.Find<std::shared_ptr<const Graph>>(branch));
      }
    }
    const auto known = sequences_.find(node.input(0));
    ExpandSequenceOperator(expansion, known != sequences_.end() ? &known->second : nullptr);
    if (!expansion.replacements().empty()) return Replace(node, expansion);
    if (node.op == "SequenceEmpty" || node.op == "SequenceConstruct") RememberSequence(node);
    return Host(node);
  }

  // The node still runs if anything needs the sequence itself.
  void RememberSequence(const Node& node) {
    const DType dtype = node.inputs.empty() ? static_cast<DType>(node.attributes.Int("dtype", 1))
                                            : graph_[node.inputs[0]].type.dtype;
    const auto fits = [&](ValueId id) { return graph_[id].type.dtype == dtype; };
    if (dtype != DType::kUndefined && std::ranges::all_of(node.inputs, fits)) {
      sequences_[node.outputs[0]] = {dtype, node.inputs};
    }
  }

  Status Host(const Node& node) {
    HostNode& host = result_.host_nodes.emplace_back(HostNode{node});
    for (const ValueId id : node.inputs) host.policies.push_back({AxisNames(id)});
    for (const ValueId id : node.outputs) {
      if (!id.valid()) continue;
      graph_[id].type = {};
      StateOf(id).hosted = true;
    }
    return OkStatus();
  }

  Status Inline(const Node& node, const Graph& branch) {
    if (branch.outputs.size() != node.outputs.size() ||
        branch.inputs.size() + 1 != node.inputs.size()) {
      return Invalid("a branch's inputs and outputs do not match the node's");
    }
    folding_allowance_ += kFoldedCopies * ConstantBytes(branch);
    const size_t base = graph_.values.size();
    const auto moved = [&](ValueId id) { return id.valid() ? ValueId(base + id.index()) : id; };
    graph_.values.insert(graph_.values.end(), branch.values.begin(), branch.values.end());
    for (size_t k = 0; k < branch.inputs.size(); ++k) {
      StateOf(moved(branch.inputs[k])).alias = node.inputs[k + 1];
    }
    for (size_t k = 0; k < node.outputs.size(); ++k) {
      if (node.outputs[k].valid()) StateOf(node.outputs[k]).alias = moved(branch.outputs[k]);
    }
    for (auto inner = branch.nodes.rbegin(); inner != branch.nodes.rend(); ++inner) {
      Node& copy = pending_.emplace_back(*inner);
      std::ranges::transform(copy.inputs, copy.inputs.begin(), moved);
      std::ranges::transform(copy.outputs, copy.outputs.begin(), moved);
    }
    return OkStatus();
  }

  void Finish(const std::vector<ValueId>& outputs) {
    if (waiting_.empty()) {
      for (const ValueId output : outputs) result_.results.push_back(Resolve(output));
    } else {
      MakeRest(outputs);
    }
    HashSet<ValueId> needed(result_.results.begin(), result_.results.end());
    std::vector<HostNode> live;
    for (auto host = result_.host_nodes.rbegin(); host != result_.host_nodes.rend(); ++host) {
      const auto is_needed = [&](ValueId id) { return id.valid() && needed.contains(id); };
      if (std::ranges::none_of(host->node.outputs, is_needed)) continue;
      needed.insert(host->node.inputs.begin(), host->node.inputs.end());
      live.push_back(std::move(*host));
    }
    std::ranges::reverse(live);
    result_.host_nodes = std::move(live);
    for (const Node& node : graph_.nodes) {
      for (const ValueId id : node.outputs) {
        if (id.valid() && needed.contains(id) && !graph_[id].dims) graph_.outputs.push_back(id);
      }
    }
    result_.graph = std::move(graph_);
  }

  void MakeRest(const std::vector<ValueId>& outputs) {
    Graph rest;
    HashMap<ValueId, ValueId> renamed;
    const auto use = [&](ValueId original) {
      const ValueId id = Resolve(original);
      if (!id.valid()) return id;
      const auto [entry, is_new] = renamed.try_emplace(id);
      if (!is_new) return entry->second;
      const ValueInfo& value = graph_[id];
      if (value.is_constant()) return entry->second = rest.AddConstant(value.constant, value.name);
      result_.results.push_back(id);
      const bool holds_sizes = IsKnown(id) && (StateOf(id).wanted || value.dims.has_value());
      result_.rest_policies.push_back({.axis_names = AxisNames(id), .holds_sizes = holds_sizes});
      return entry->second = rest.inputs.emplace_back(rest.AddValue({value.name}));
    };
    for (Node& node : waiting_) {
      std::ranges::transform(node.inputs, node.inputs.begin(), use);
      for (ValueId& output : node.outputs) {
        if (!output.valid()) continue;
        const ValueId fresh = rest.AddValue({graph_[output].name});
        renamed[output] = fresh;
        output = fresh;
      }
      rest.nodes.push_back(std::move(node));
    }
    std::ranges::transform(outputs, std::back_inserter(rest.outputs), use);
    result_.rest = std::make_shared<const Graph>(std::move(rest));
  }

  // What varies here varies in a later graph too.
  std::vector<std::optional<std::string>> AxisNames(ValueId id) {
    std::vector<std::optional<std::string>> names;
    if (!id.valid() || !IsKnown(id)) return names;
    for (const Dim& size : graph_[id].type.shape) {
      auto& name = names.emplace_back();
      if (!size.is_constant()) name = size.ToString(shapes_.symbol_names());
    }
    return names;
  }

  std::span<const Value> samples_;
  const TensorReader& read_;
  PassContext& context_;
  ShapeContext& shapes_;
  Graph graph_;
  std::vector<State> states_;
  std::vector<Node> pending_;  // A stack: the next node is last.
  std::vector<Node> waiting_;
  HashMap<ValueId, KnownSequence> sequences_;
  double folding_allowance_ = 0;
  Specialisation result_;
};

}  // namespace

StatusOr<Specialisation> Specialise(const Graph& source, std::span<const Value> samples,
                                    std::span<const InputPolicy> policies, const TensorReader& read,
                                    PassContext& context) {
  return Specialiser(samples, read, context).Run(source, policies);
}

}  // namespace ferrite::passes
