// Runs an operator that only moves or compares elements on the codes of its strings.

#include "core/exec/executable.h"
#include "core/exec/host/host_node.h"
#include "core/ops/host_operators.h"
#include "core/tensor/strings.h"

namespace ferrite::exec {
namespace {

Status CheckNoArithmetic(const Node& node) {
  if (node.attributes.String("reduction", "none") != "none") {
    return Invalid("strings cannot be combined by a reduction");
  }
  const bool samples = node.op == "Resize" || node.op == "GridSample";
  const char* usual_mode = node.op == "Resize" ? "nearest" : "linear";
  if ((samples && node.attributes.String("mode", usual_mode) != "nearest") ||
      node.attributes.Float("extrapolation_value") != 0) {
    return Invalid("strings cannot be interpolated");
  }
  return OkStatus();
}

class OnCodes {
 public:
  explicit OnCodes(const HostSite& site) : sorts_(site.node.op == "Unique") {
    Graph graph;
    Node node = site.node;
    std::vector<passes::InputPolicy> policies;
    for (size_t k = 0; k < node.inputs.size(); ++k) {
      ValueId& id = node.inputs[k];
      if (!id.valid()) continue;
      const ValueInfo& value = site.graph[id];
      if (value.type.dtype == DType::kString) strings_.push_back(k);
      if (value.is_constant() && value.type.dtype != DType::kString) {
        id = graph.AddConstant(value.constant);
        continue;
      }
      id = graph.inputs.emplace_back(graph.AddValue({}));
      passed_.push_back(k);
      policies.push_back(site.policies[k]);
    }
    for (size_t k = 0; k < node.outputs.size(); ++k) {
      if (!node.outputs[k].valid()) continue;
      node.outputs[k] = graph.outputs.emplace_back(graph.AddValue({}));
      returned_.push_back(k);
    }
    graph.nodes.push_back(std::move(node));
    executable_ = site.Nest(std::make_shared<const Graph>(std::move(graph)), std::move(policies));
  }

  StatusOr<Values> operator()(Values inputs, const RunControl& control) const {
    std::vector<Tensor> texts;
    for (const size_t k : strings_) texts.push_back(*inputs[k].tensor());
    // So a lookup in a long list of labels costs no more than its result.
    const bool keeps_table = texts.size() == 1 && !sorts_ && texts[0].element_count() > 0;
    const SharedCodes shared = keeps_table
                                   ? SharedCodes{{CodesOf(texts[0])}, texts[0].storage()->strings}
                                   : ShareTable(texts, sorts_);
    for (size_t n = 0; n < strings_.size(); ++n) inputs[strings_[n]] = shared.codes[n];
    Values passed;
    for (const size_t k : passed_) passed.push_back(std::move(inputs[k]));
    FERRITE_ASSIGN(const Values results, executable_->Run(std::move(passed), control));

    Values outputs;
    for (size_t n = 0; n < results.size(); ++n) {
      Tensor result = *results[n].tensor();
      // The results that are not strings are bools, int64 positions or floats.
      if (result.dtype() == DType::kInt32) {
        FERRITE_ASSIGN(result, OnHost(result));
        FERRITE_ASSIGN(result, WithTable(result, shared.table));
      }
      outputs.resize(returned_[n]);
      outputs.emplace_back(std::move(result));
    }
    return outputs;
  }

 private:
  bool sorts_;
  // Positions among the node's inputs, and among its outputs.
  std::vector<size_t> strings_;
  std::vector<size_t> passed_;
  std::vector<size_t> returned_;
  std::shared_ptr<Executable> executable_;
};

}  // namespace

StatusOr<HostFunction> PrepareOnCodes(const HostSite& site) {
  const Node& node = site.node;
  for (size_t k = 0; k < node.inputs.size(); ++k) {
    if (!node.inputs[k].valid()) continue;
    const DType dtype = site.graph[node.inputs[k]].type.dtype;
    if ((dtype == DType::kString) == ops::IsElementInput(node.op, k)) continue;
    return dtype == DType::kString ? Invalid("input ", k, " cannot hold strings")
                                   : Invalid("input ", k, " is ", Name(dtype), ", not string");
  }
  FERRITE_TRY(CheckNoArithmetic(node));
  return OnCodes(site);
}

}  // namespace ferrite::exec
