// Nodes that hold graphs. The host decides what runs next, and the tensor work stays on the
// devices.

#include <algorithm>

#include "core/exec/executable.h"
#include "core/exec/host/counting.h"
#include "core/exec/host/host_node.h"
#include "core/exec/host/pieces.h"
#include "core/exec/repetition.h"

namespace ferrite::exec {
namespace {

using GraphPointer = std::shared_ptr<const Graph>;
using Policies = std::vector<passes::InputPolicy>;

// Import has checked that a node agrees with its graphs on the numbers of inputs and outputs.
GraphPointer GraphOf(const Node& node, std::string_view name) {
  return *node.attributes.Find<GraphPointer>(name);
}

Status CheckCancelled(const RunControl& control) {
  const bool cancelled = control.cancelled && control.cancelled();
  return cancelled ? absl::CancelledError("the run was cancelled") : OkStatus();
}

StatusOr<HostFunction> PrepareIf(const HostSite& site) {
  const auto branch = [&](std::string_view name) {
    return site.Nest(GraphOf(site.node, name),
                     Policies(site.policies.begin() + 1, site.policies.end()));
  };
  return [then = branch("then_branch"), otherwise = branch("else_branch")](
             Values inputs, const RunControl& control) -> StatusOr<Values> {
    FERRITE_ASSIGN(const int64_t condition, ReadScalar(inputs.front(), "the condition"));
    inputs.erase(inputs.begin());
    return (condition != 0 ? then : otherwise)->Run(std::move(inputs), control);
  };
}

StatusOr<HostFunction> PrepareSegment(const HostSite& site) {
  const auto body =
      site.Nest(GraphOf(site.node, "body"), Policies(site.policies.begin(), site.policies.end()));
  return [body](Values inputs, const RunControl& control) {
    return body->Run(std::move(inputs), control);
  };
}

// The most iterations that a device runs in one piece, and that a stack keeps apart.
constexpr int64_t kBatch = 4096;

// Collects one scan output of a loop, in the memory where its slices are.
class Stack {
 public:
  // `rows` is the slices of one or more iterations.
  Status Push(Tensor rows, Pieces& pieces, const Resources& resources, const RunControl& control) {
    if (!parts_.empty()) {
      const Tensor& first = parts_.front();
      if (rows.dtype() != first.dtype() ||
          !std::equal(rows.shape().begin() + 1, rows.shape().end(), first.shape().begin() + 1,
                      first.shape().end())) {
        return Invalid("a scan output changed from ", Describe(WithoutAxis(first, 0)), " to ",
                       Describe(WithoutAxis(rows, 0)));
      }
    }
    bytes_ += static_cast<double>(rows.byte_size());
    FERRITE_TRY(Within("a scan output", CheckBudget(bytes_, resources)));
    parts_.push_back(std::move(rows));
    if (parts_.size() - joined_ < kBatch) return OkStatus();
    FERRITE_ASSIGN(parts_[joined_], pieces.Join(std::span(parts_).subspan(joined_), 0, control));
    parts_.resize(++joined_);
    return OkStatus();
  }

  const std::vector<Tensor>& parts() const { return parts_; }

 private:
  std::vector<Tensor> parts_;
  size_t joined_ = 0;
  double bytes_ = 0;
};

// The node takes [trips, condition, state..., captures...] and gives [state..., scans...]. The body
// takes [iteration, condition, state..., captures...] and gives [condition, state..., scans...].
class Loop {
 public:
  Loop(const HostSite& site, const Policies& policies)
      : graph_(GraphOf(site.node, "body")),
        state_count_(site.node.inputs.size() - kFirstLoopState -
                     site.node.attributes.Int("captures")),
        scan_count_(graph_->outputs.size() - 1 - state_count_),
        resources_(site.resources),
        counting_(Counting::Of(*graph_, state_count_)),
        pieces_(site.resources),
        body_(site.Nest(graph_, policies)) {
    if (!counting_ || policies.front().holds_sizes) return;
    Policies with_count = policies;
    with_count.push_back({.axis_names = {"iterations+1"}});
    repeated_ = site.Nest(std::make_shared<const Graph>(RepeatableBody(*graph_)),
                          std::move(with_count), state_count_);
  }

  StatusOr<Values> Run(Values inputs, const RunControl& control) {
    int64_t trips = INT64_MAX;
    if (inputs[0].defined()) {
      FERRITE_ASSIGN(trips, ReadScalar(inputs[0], "the trip count"));
    }
    inputs[0] = Scalar(DType::kInt64, 0);
    if (!inputs[1].defined()) inputs[1] = Scalar(DType::kBool, 1);
    std::optional<Counting::Registers> counters;
    if (counting_) {
      FERRITE_ASSIGN(counters, counting_->Start(inputs));
    }

    Progress progress = {std::move(inputs), std::vector<Stack>(scan_count_), control};
    bool repeats = counters && repeated_;
    while (progress.iteration < trips) {
      int64_t count = 0;
      if (counters) {
        count = counting_->Advance(*counters, std::min(trips - progress.iteration, kBatch));
      } else {
        FERRITE_ASSIGN(count, ReadScalar(progress.values[1], "the condition"));
        count = count != 0 ? 1 : 0;
      }
      if (count == 0) break;
      if (repeats) {
        FERRITE_ASSIGN(repeats, RunOnDevice(count, progress));
      }
      for (; !repeats && count > 0; --count) FERRITE_TRY(RunOnce(progress));
    }
    return Results(progress);
  }

 private:
  struct Progress {
    Values values;  // The body's inputs.
    std::vector<Stack> scans;
    const RunControl& control;
    int64_t iteration = 0;
  };

  Status RunOnce(Progress& progress) {
    FERRITE_TRY(CheckCancelled(progress.control));
    progress.values[0] = Scalar(DType::kInt64, progress.iteration++);
    FERRITE_ASSIGN(Values results, body_->Run(progress.values, progress.control));
    progress.values[1] = std::move(results.front());
    for (size_t k = results.size() - scan_count_; k < results.size(); ++k) {
      const Tensor* slice = results[k].tensor();
      if (slice == nullptr) return Invalid("a scan output cannot be ", Describe(results[k]));
      results[k] = WithAxis(*slice, 0);
    }
    return Take(std::span(results).subspan(1), progress);
  }

  // False when the body cannot run so.
  StatusOr<bool> RunOnDevice(int64_t count, Progress& progress) {
    FERRITE_TRY(CheckCancelled(progress.control));
    Values inputs = progress.values;
    inputs[0] = Scalar(DType::kInt64, progress.iteration);
    inputs.emplace_back(ShapeOnly(DType::kBool, {count + 1}));
    std::vector<int64_t> symbols;
    FERRITE_ASSIGN(const auto variant,
                   repeated_->VariantFor(inputs, symbols, progress.control.compiling));
    if (variant->compiled().declined) return false;
    FERRITE_ASSIGN(Values results, variant->Run(symbols, std::move(inputs), progress.control));
    progress.iteration += count;
    FERRITE_TRY(Take(results, progress));
    return true;
  }

  // `results` is [state..., rows of each scan output...].
  Status Take(std::span<Value> results, Progress& progress) {
    std::ranges::move(results.first(state_count_), progress.values.begin() + kFirstLoopState);
    for (size_t k = 0; k < scan_count_; ++k) {
      FERRITE_TRY(progress.scans[k].Push(*results[state_count_ + k].tensor(), pieces_, resources_,
                                         progress.control));
    }
    return OkStatus();
  }

  StatusOr<Values> Results(const Progress& progress) {
    const auto state = std::span(progress.values).subspan(kFirstLoopState, state_count_);
    Values outputs(state.begin(), state.end());
    for (size_t k = 0; k < scan_count_; ++k) {
      const std::vector<Tensor>& parts = progress.scans[k].parts();
      FERRITE_ASSIGN(Tensor stack, parts.empty() ? EmptyScan(k, progress.values)
                                                 : pieces_.Join(parts, 0, progress.control));
      FERRITE_TRY(CheckedByteSize(stack.dtype(), stack.shape()).status());
      outputs.emplace_back(std::move(stack));
    }
    return outputs;
  }

  // With no iteration to look at, a slice's type comes from compiling the body, or else from what
  // the body declares.
  StatusOr<Tensor> EmptyScan(size_t k, const Values& values) {
    const size_t output = 1 + state_count_ + k;
    std::vector<int64_t> symbols;
    const auto variant = body_->VariantFor(values, symbols, {});
    TensorType slice;
    if (variant.ok() && (*variant)->rest() == nullptr)
      slice = (*variant)->compiled().result_types[output];
    if (slice.dtype == DType::kUndefined) slice = (*graph_)[graph_->outputs[output]].type;
    if (slice.dtype == DType::kUndefined) {
      FERRITE_TRY(variant.status());
      return Invalid("it ran no iteration, and its body declares no type for scan output ", k);
    }
    slice.shape.insert(slice.shape.begin(), 0);
    return Tensor::Allocate(slice.dtype, Evaluate(slice.shape, symbols));
  }

  const GraphPointer graph_;
  const size_t state_count_;
  const size_t scan_count_;
  const Resources& resources_;
  const std::optional<Counting> counting_;
  Pieces pieces_;
  const std::shared_ptr<Executable> body_;
  std::shared_ptr<Executable> repeated_;
};

// Whether a Slice's bounds follow from the iteration number alone.
bool SlicesByIteration(const Graph& body) {
  std::vector<bool> follows(body.values.size());
  follows[body.inputs.front().index()] = true;
  const auto varies = [&](ValueId id) { return id.valid() && follows[id.index()]; };
  const auto is_known = [&](ValueId id) {
    return !id.valid() || varies(id) || body[id].is_constant();
  };
  for (const Node& node : body.nodes) {
    if (node.op == "Slice" && (varies(node.input(1)) || varies(node.input(2)))) return true;
    if (std::ranges::none_of(node.inputs, varies) || !std::ranges::all_of(node.inputs, is_known)) {
      continue;
    }
    for (const ValueId output : node.outputs) {
      if (output.valid()) follows[output.index()] = true;
    }
  }
  return false;
}

StatusOr<HostFunction> PrepareLoop(const HostSite& site) {
  Policies policies(site.policies.begin(), site.policies.end());
  // As a symbol, the number need not be read back from the device that would make the bounds.
  policies[0] = {.holds_sizes = SlicesByIteration(*GraphOf(site.node, "body"))};
  policies[1] = {};
  const auto loop = std::make_shared<Loop>(site, policies);
  return [loop](Values inputs, const RunControl& control) {
    return loop->Run(std::move(inputs), control);
  };
}

StatusOr<HostFunction> PrepareSequenceMap(const HostSite& site) {
  const size_t mapped = site.node.inputs.size() - site.node.attributes.Int("captures");
  const size_t output_count = site.node.outputs.size();
  const auto body =
      site.Nest(GraphOf(site.node, "body"), Policies(site.policies.begin(), site.policies.end()));
  return [=](const Values& inputs, const RunControl& control) -> StatusOr<Values> {
    FERRITE_ASSIGN(const Sequence first, SequenceInput(inputs, 0));
    for (const Value& input : std::span(inputs).first(mapped)) {
      if (input.sequence() == nullptr || input.sequence()->size() == first.size()) continue;
      return Invalid("its sequences have the lengths ", first.size(), " and ",
                     input.sequence()->size());
    }
    std::vector<Values> columns(output_count);
    for (size_t n = 0; n < first.size(); ++n) {
      FERRITE_TRY(CheckCancelled(control));
      Values row = inputs;
      for (size_t k = 0; k < mapped; ++k) {
        if (const Sequence* sequence = inputs[k].sequence()) row[k] = sequence->items()[n];
      }
      FERRITE_ASSIGN(row, body->Run(std::move(row), control));
      for (size_t k = 0; k < output_count; ++k) columns[k].push_back(std::move(row[k]));
    }
    Values outputs;
    for (Values& column : columns) {
      FERRITE_ASSIGN(Sequence sequence, Sequence::Of(std::move(column)));
      outputs.emplace_back(std::move(sequence));
    }
    return outputs;
  };
}

constexpr HostOperator kControlOperators[] = {
    {"If", PrepareIf},
    {"Loop", PrepareLoop},
    {"SequenceMap", PrepareSequenceMap},
    {"ferrite.Segment", PrepareSegment},
};

}  // namespace

std::span<const HostOperator> ControlOperators() { return kControlOperators; }

}  // namespace ferrite::exec
