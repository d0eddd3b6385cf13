#include "core/partition/partition.h"

#include <algorithm>

#include "core/plan/write_steps.h"

namespace ferrite::partition {
namespace {

using Answer = plugin::Claim::Answer;

constexpr int kOutside = -1;

// Returns the device, and leaves its claim in `claim`.
StatusOr<size_t> Place(const Node& node, const std::vector<Candidate>& candidates,
                       plugin::Claim& claim) {
  std::string refusals;
  for (size_t device = 0; device < candidates.size(); ++device) {
    if (candidates[device].excluded.contains(node.op)) {
      absl::StrAppend(&refusals, "; an option excludes it from ", candidates[device].name);
      continue;
    }
    FERRITE_ASSIGN(claim, candidates[device].claim(node));
    if (claim.answer == Answer::kNo) {
      absl::StrAppend(&refusals, "; ", candidates[device].name, " refused: ", claim.reason);
      continue;
    }
    claim.reason = absl::StrCat(claim.answer == Answer::kNative ? "native" : "kernels",
                                claim.reason.empty() ? "" : ": ", claim.reason, refusals);
    return device;
  }
  return Unsupported("no provider runs it", refusals);
}

void FindBoundaries(const Graph& graph, const std::vector<int>& home,
                    std::vector<Partition>& partitions) {
  std::vector<bool> exported(graph.values.size());
  const auto export_value = [&](ValueId id) {
    if (home[id.index()] == kOutside || exported[id.index()]) return;
    exported[id.index()] = true;
    partitions[home[id.index()]].outputs.push_back(id);
  };
  std::vector<int> last_importer(graph.values.size(), kOutside);
  for (int number = 0; number < static_cast<int>(partitions.size()); ++number) {
    for (const PlacedNode& placed : partitions[number].nodes) {
      for (const ValueId id : graph[placed.id].inputs) {
        if (!id.valid() || graph[id].is_constant() || home[id.index()] == number) continue;
        if (std::exchange(last_importer[id.index()], number) == number) continue;
        partitions[number].inputs.push_back(id);
        export_value(id);
      }
    }
  }
  std::ranges::for_each(graph.outputs, export_value);
}

}  // namespace

StatusOr<std::vector<Partition>> PartitionGraph(const Graph& graph,
                                                const std::vector<Candidate>& candidates) {
  std::vector<Partition> partitions;
  std::vector<int> home(graph.values.size(), kOutside);
  std::vector<int> latest(candidates.size(), kOutside);
  for (size_t n = 0; n < graph.nodes.size(); ++n) {
    const Node& node = graph.nodes[n];
    PlacedNode placed{NodeId(n)};
    const StatusOr<size_t> device = Place(node, candidates, placed.claim);
    if (!device.ok()) return Within(Describe(node), device.status());
    // The device's latest partition will do unless an input is made after it.
    int& number = latest[*device];
    const auto made_later = [&](ValueId id) { return id.valid() && home[id.index()] > number; };
    if (number == kOutside || std::ranges::any_of(node.inputs, made_later)) {
      number = static_cast<int>(partitions.size());
      partitions.push_back({*device});
    }
    partitions[number].nodes.push_back(std::move(placed));
    for (const ValueId id : node.outputs) {
      if (id.valid()) home[id.index()] = number;
    }
  }
  FindBoundaries(graph, home, partitions);
  return partitions;
}

Candidate CandidateFor(const plugin::Device& device, const Graph& graph,
                       std::span<const int64_t> samples) {
  return {device.provider_name(), [&, samples](const Node& node) -> StatusOr<plugin::Claim> {
            FERRITE_ASSIGN(plugin::Claim claim, device.ClaimNode(plan::WriteNode(
                                                    plan::ToNativeNode(graph, node), samples)));
            if (claim.answer == Answer::kKernels && device.info().kernel_language == 0) {
              return plugin::Claim{Answer::kNo, "it does not implement the kernel language"};
            }
            return claim;
          }};
}

}  // namespace ferrite::partition
