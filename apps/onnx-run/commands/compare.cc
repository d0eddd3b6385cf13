#include <algorithm>
#include <map>
#include <numeric>

#include "apps/onnx-run/commands/commands.h"
#include "apps/onnx-run/inputs/inputs.h"
#include "apps/onnx-run/results/difference.h"
#include "apps/onnx-run/results/results.h"

namespace onnx_run {
namespace {

constexpr double kNarrowFloatRtol = 0.02;

// One of the two ways in which the model runs.
struct Side {
  std::string name;
  Arguments arguments;
};

struct NodeValue {
  Divergence place;  // With no difference yet.
  int64_t node_index = 0;
  Value value;
};

using NodeValues = std::vector<NodeValue>;

Side MakeSide(const Arguments& arguments, const std::string& provider, const Pairs& own_options) {
  Side side = {provider, arguments};
  Pairs& options = side.arguments.options;
  std::erase_if(options, [&](const auto& option) {
    return option.first == "provider" || !ValuesOf(own_options, option.first).empty();
  });
  options.emplace_back("provider", provider);
  for (const auto& [key, value] : own_options) {
    options.emplace_back(key, value);
    absl::StrAppend(&side.name, " with ", key, "=", value);
  }
  // Both draw the same random numbers, and a GPU keeps even the nodes that do not repay their
  // copies.
  for (const char* key : {"seed", "weigh_copies"}) {
    if (ValuesOf(options, key).empty()) options.emplace_back(key, "0");
  }
  return side;
}

StatusOr<NodeValues> ValuesOfRun(const Session& session, const Inputs& inputs) {
  LET(results, session.Run(inputs.values));
  NodeValues values;
  for (const ferrite_port* port : session.outputs()) {
    values.push_back(
        {{port->name, port->node, port->op}, port->node_index, results[values.size()]});
  }
  return values;
}

class Comparer {
 public:
  Comparer(const Side& first, const Side& second, const Inputs& inputs)
      : first_(first), second_(second), inputs_(inputs) {}

  // `usual` are the first side's outputs, when no other value is kept.
  Status Fill(const NodeValues& usual, Comparison& result) const {
    LET(expected, RunSide(second_, {}));
    result.outputs = Differences(usual, expected);
    LET(places, FindNode(result));
    if (result.node || result.outputs.empty()) return OkStatus();
    return FindFusion(places, result);
  }

 private:
  StatusOr<NodeValues> RunSide(const Side& side, const Pairs& more_options) const {
    Arguments arguments = side.arguments;
    arguments.options.insert(arguments.options.end(), more_options.begin(), more_options.end());
    LET(session, Within(side.name, Session::Open(arguments.model, arguments)));
    return Within(side.name, ValuesOfRun(session, inputs_));
  }

  Status Check(const Value& got, const Value& expected) const {
    const int32_t dtype = Tensor(expected).dtype();
    const bool is_narrow = dtype != 0 && ferrite_dtype_bits(dtype) < 32;
    Tolerance tolerance = {.forgives_cancellation = true};
    tolerance.rtol = first_.arguments.rtol.value_or(is_narrow ? kNarrowFloatRtol : tolerance.rtol);
    tolerance.atol = first_.arguments.atol.value_or(tolerance.atol);
    return Compare(got, expected, tolerance);
  }

  // In the order of `got`, of the values that both have.
  std::vector<Divergence> Differences(const NodeValues& got, const NodeValues& expected,
                                      size_t most = SIZE_MAX) const {
    std::map<std::string_view, const Value*> by_name;
    for (const NodeValue& theirs : expected) by_name[theirs.place.value] = &theirs.value;
    std::vector<Divergence> differences;
    for (const NodeValue& ours : got) {
      const auto theirs = by_name.find(ours.place.value);
      const Status status =
          theirs != by_name.end() ? Check(ours.value, *theirs->second) : OkStatus();
      if (status.ok()) continue;
      differences.emplace_back(ours.place).difference = status.message();
      if (differences.size() == most) break;
    }
    return differences;
  }

  // Compares every value, and returns them all in the order of their nodes.
  StatusOr<std::vector<Divergence>> FindNode(Comparison& result) const {
    const Pairs keep_all = {{"all_outputs", "1"}};
    LET(got, RunSide(first_, keep_all));
    LET(expected, RunSide(second_, keep_all));
    std::ranges::stable_sort(got, {}, &NodeValue::node_index);
    result.value_count = got.size();
    for (const Divergence& first : Differences(got, expected, 1)) result.node = first;
    std::vector<Divergence> places;
    for (const NodeValue& value : got) places.push_back(value.place);
    return places;
  }

  // A value that is kept cannot be fused away. The outputs differ when none of `places` is kept and
  // agree when all are, so halving finds one that makes the difference.
  Status FindFusion(std::span<const Divergence> places, Comparison& result) const {
    size_t too_few = 0;
    size_t enough = places.size();
    while (enough - too_few > 1) {
      const size_t count = std::midpoint(too_few, enough);
      Pairs keep;
      for (const Divergence& place : places.first(count))
        keep.emplace_back("extra_output", place.value);
      LET(got, RunSide(first_, keep));
      LET(expected, RunSide(second_, keep));
      (Differences(got, expected, 1).empty() ? enough : too_few) = count;
    }
    result.node = places[too_few];
    result.node->difference = result.outputs.front().difference;
    result.needs_fusion = true;
    return OkStatus();
  }

  const Side& first_;
  const Side& second_;
  const Inputs& inputs_;
};

// The session goes before the next is opened, so that one model is in memory at a time.
StatusOr<std::pair<Inputs, NodeValues>> GatherAndRun(const Side& side) {
  LET(session, Session::Open(side.arguments.model, side.arguments));
  LET(inputs, GatherInputs(side.arguments, session));
  LET(values, Within(side.name, ValuesOfRun(session, inputs)));
  return std::pair(inputs, values);
}

}  // namespace

StatusOr<bool> CompareProviders(const Arguments& arguments) {
  std::vector<std::string> providers = ValuesOf(arguments.options, "provider");
  const bool has_own_options =
      !arguments.first_options.empty() || !arguments.second_options.empty();
  if (providers.size() == 1) {
    providers.emplace_back(providers[0] == "cpu" && !has_own_options ? "reference" : "cpu");
  }
  const Side first = MakeSide(arguments, providers[0], arguments.first_options);
  const Side second = MakeSide(arguments, providers[1], arguments.second_options);
  LET(usual, GatherAndRun(first));
  const auto& [inputs, outputs] = usual;

  Comparison result = {first.name, second.name, inputs.generated};
  RETURN_IF_FAILED(Comparer(first, second, inputs).Fill(outputs, result));
  PrintComparison(result, arguments.json);
  return result.agrees();
}

}  // namespace onnx_run
