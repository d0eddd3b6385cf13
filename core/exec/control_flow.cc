#include "core/exec/control_flow.h"

#include <cstring>

#include "core/exec/executable.h"

namespace ferrite::exec {
namespace {

using GraphPointer = std::shared_ptr<const Graph>;

StatusOr<int64_t> ReadScalar(const Tensor& tensor, std::string_view role) {
  if (tensor.element_count() != 1) {
    return Invalid(role, " must have one element, and is ", Describe(tensor));
  }
  FERRITE_ASSIGN(const Tensor host, OnHost(tensor));
  return host.ToInts().front();
}

Tensor Scalar(DType dtype, int64_t value) { return Tensor::FromInts(dtype, {}, {&value, 1}); }

class IfNode final : public ControlNode {
 public:
  IfNode(const Node& node, GraphPointer then_branch, GraphPointer else_branch, Resources& resources)
      : ControlNode(node),
        then_(std::move(then_branch), {}, resources),
        else_(std::move(else_branch), {}, resources) {}

 private:
  StatusOr<std::vector<Tensor>> RunGraphs(std::vector<Tensor> inputs,
                                          const RunControl& control) const override {
    FERRITE_ASSIGN(const int64_t condition, ReadScalar(inputs.front(), "the condition"));
    inputs.erase(inputs.begin());
    return (condition != 0 ? then_ : else_).Run(std::move(inputs), control);
  }

  mutable Executable then_;
  mutable Executable else_;
};

// Collects one scan output of a loop on the host.
class Stack {
 public:
  Status Push(const Tensor& slice, size_t budget) {
    if (count_ == 0) first_ = ShapeOnly(slice.dtype(), slice.shape());
    if (slice.dtype() != first_.dtype() || slice.shape() != first_.shape()) {
      return Invalid("a scan output changed from ", Describe(first_), " to ", Describe(slice));
    }
    const size_t used = count_ * slice.byte_size();
    const size_t needed = used + slice.byte_size();
    if (needed > budget) {
      return Exhausted("a scan output needs ", needed, " bytes, and memory_budget is ", budget);
    }
    if (memory_ == nullptr || memory_->size < needed) {
      FERRITE_ASSIGN(auto larger, AllocateHost(std::min(std::max(needed, 2 * used), budget)));
      if (used > 0) std::memcpy(larger->data, memory_->data, used);
      memory_ = std::move(larger);
    }
    FERRITE_ASSIGN(const Tensor host, OnHost(slice));
    std::memcpy(static_cast<std::byte*>(memory_->data) + used, host.data(), host.byte_size());
    ++count_;
    return OkStatus();
  }

  // After at least one Push.
  Tensor Result() const {
    std::vector<int64_t> shape = first_.shape();
    shape.insert(shape.begin(), static_cast<int64_t>(count_));
    return {first_.dtype(), std::move(shape), memory_};
  }

 private:
  Tensor first_;
  size_t count_ = 0;
  std::shared_ptr<Storage> memory_;
};

// The node takes [trips, condition, state..., captures...] and gives [state..., scans...]. The body
// takes [iteration, condition, state..., captures...] and gives [condition, state..., scans...].
class LoopNode final : public ControlNode {
 public:
  static constexpr size_t kFirstState = 2;

  LoopNode(const Node& node, const GraphPointer& body, size_t state_count, Resources& resources)
      : ControlNode(node),
        state_count_(state_count),
        scan_count_(body->outputs.size() - 1 - state_count),
        budget_(resources.options.memory_budget),
        body_(body, {}, resources) {}

 private:
  StatusOr<std::vector<Tensor>> RunGraphs(std::vector<Tensor> values,
                                          const RunControl& control) const override {
    int64_t trips = INT64_MAX;
    if (values[0].defined()) {
      FERRITE_ASSIGN(trips, ReadScalar(values[0], "the trip count"));
    }
    if (!values[1].defined()) values[1] = Scalar(DType::kBool, 1);

    std::vector<Stack> scans(scan_count_);
    int64_t iteration = 0;
    for (; iteration < trips; ++iteration) {
      FERRITE_ASSIGN(const int64_t condition, ReadScalar(values[1], "the condition"));
      if (condition == 0) break;
      if (control.cancelled && control.cancelled()) {
        return absl::CancelledError("the run was cancelled");
      }
      values[0] = Scalar(DType::kInt64, iteration);
      FERRITE_ASSIGN(std::vector<Tensor> results, body_.Run(values, control));
      for (size_t k = 0; k <= state_count_; ++k) values[1 + k] = std::move(results[k]);
      for (size_t k = 0; k < scan_count_; ++k) {
        FERRITE_TRY(scans[k].Push(results[1 + state_count_ + k], budget_));
      }
    }

    std::vector<Tensor> outputs;
    for (size_t k = 0; k < state_count_; ++k) outputs.push_back(values[kFirstState + k]);
    if (iteration == 0) return WithEmptyScans(std::move(outputs), std::move(values));
    for (const Stack& scan : scans) outputs.push_back(scan.Result());
    return outputs;
  }

  // With no iteration to look at, the slices' types come from compiling the body.
  StatusOr<std::vector<Tensor>> WithEmptyScans(std::vector<Tensor> outputs,
                                               std::vector<Tensor> values) const {
    if (scan_count_ == 0) return outputs;
    values[0] = Scalar(DType::kInt64, 0);
    std::vector<int64_t> symbols;
    FERRITE_ASSIGN(const auto variant, body_.VariantFor(values, symbols));
    for (size_t k = 0; k < scan_count_; ++k) {
      const TensorType slice =
          variant->rest() == nullptr ? variant->result_types()[1 + state_count_ + k] : TensorType();
      if (slice.dtype == DType::kUndefined) {
        return Unsupported("it ran no iteration, and the shape of scan output ", k,
                           " is known only from running one");
      }
      std::vector<int64_t> shape = {0};
      for (const Dim& size : slice.shape) shape.push_back(size.Evaluate(symbols));
      FERRITE_ASSIGN(outputs.emplace_back(), Tensor::Allocate(slice.dtype, std::move(shape)));
    }
    return outputs;
  }

  size_t state_count_;
  size_t scan_count_;
  size_t budget_;
  mutable Executable body_;
};

StatusOr<GraphPointer> GraphOf(const Node& node, std::string_view name, size_t inputs,
                               size_t outputs) {
  const auto* graph = node.attributes.Find<GraphPointer>(name);
  if (graph == nullptr) return Invalid("it has no ", name);
  const auto captures = static_cast<size_t>(node.attributes.Int("captures"));
  if ((*graph)->inputs.size() != inputs || (*graph)->outputs.size() < outputs) {
    return Invalid("its ", name, " has ", (*graph)->inputs.size() - captures, " inputs and ",
                   (*graph)->outputs.size(), " outputs, instead of ", inputs - captures, " and ",
                   outputs);
  }
  return *graph;
}

StatusOr<std::unique_ptr<ControlNode>> CreateNode(const Node& node, Resources& resources) {
  const size_t inputs = node.inputs.size();
  const size_t outputs = node.outputs.size();
  const size_t first_required = node.op == "If" ? 0 : LoopNode::kFirstState;
  for (size_t k = first_required; k < inputs; ++k) {
    if (!node.inputs[k].valid()) return Invalid("input ", k, " is missing");
  }
  if (node.op == "If") {
    FERRITE_ASSIGN(GraphPointer then_branch, GraphOf(node, "then_branch", inputs - 1, outputs));
    FERRITE_ASSIGN(GraphPointer else_branch, GraphOf(node, "else_branch", inputs - 1, outputs));
    return std::make_unique<IfNode>(node, std::move(then_branch), std::move(else_branch),
                                    resources);
  }
  const size_t others = LoopNode::kFirstState + node.attributes.Int("captures");
  if (inputs < others) return Invalid("it lacks the inputs for a trip count and a condition");
  const size_t state_count = inputs - others;
  FERRITE_ASSIGN(const GraphPointer body,
                 GraphOf(node, "body", inputs, 1 + std::max(outputs, state_count)));
  return std::make_unique<LoopNode>(node, body, state_count, resources);
}

}  // namespace

StatusOr<std::unique_ptr<ControlNode>> ControlNode::Create(const Node& node, Resources& resources) {
  StatusOr<std::unique_ptr<ControlNode>> created = CreateNode(node, resources);
  if (!created.ok()) return Within(Describe(node), created.status());
  return created;
}

StatusOr<std::vector<Tensor>> ControlNode::Run(std::vector<Tensor> inputs,
                                               const RunControl& control) const {
  StatusOr<std::vector<Tensor>> outputs = RunGraphs(std::move(inputs), control);
  if (!outputs.ok()) return Within(description_, outputs.status());
  return outputs;
}

}  // namespace ferrite::exec
