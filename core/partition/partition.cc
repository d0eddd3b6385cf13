#include "core/partition/partition.h"

#include <algorithm>
#include <map>

#include "core/plan/write_steps.h"

namespace ferrite::partition {
namespace {

using Answer = plugin::Claim::Answer;

constexpr int kOutside = -1;

// 2 if `names` has the node's name, 1 if it has its operator, and otherwise 0.
int Strength(const std::set<std::string>& names, const Node& node) {
  if (names.contains(node.name)) return 2;
  return names.contains(node.op) || names.contains(node.source_op) ? 1 : 0;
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

StatusOr<Placement> PlaceNode(const Node& node, std::span<const Candidate> candidates) {
  const auto pin_on = [&](const Candidate& candidate) {
    const int pin = Strength(candidate.wishes.pinned, node);
    return pin > Strength(candidate.wishes.excluded, node) ? pin : 0;
  };
  int pin = 0;
  for (const Candidate& candidate : candidates) pin = std::max(pin, pin_on(candidate));
  std::string notes;
  for (size_t device = 0; device < candidates.size(); ++device) {
    const Candidate& candidate = candidates[device];
    if (pin_on(candidate) < pin) continue;
    if (pin > 0) {
      absl::StrAppend(&notes, "; an option pins it to ", candidate.name);
    } else if (Strength(candidate.wishes.excluded, node) > 0) {
      absl::StrAppend(&notes, "; an option excludes it from ", candidate.name);
      continue;
    }
    FERRITE_ASSIGN(plugin::Claim claim, candidate.claim(node));
    if (claim.answer == Answer::kNo) {
      absl::StrAppend(&notes, "; ", candidate.name, " refused: ", claim.reason);
      continue;
    }
    claim.reason = absl::StrCat(claim.answer == Answer::kNative ? "native" : "kernels",
                                claim.reason.empty() ? "" : ": ", claim.reason, notes);
    return Placement{device, std::move(claim), pin > 0};
  }
  return Unsupported("no provider runs it", notes);
}

StatusOr<std::vector<Placement>> PlaceNodes(const Graph& graph,
                                            std::span<const Candidate> candidates) {
  std::vector<Placement> placements;
  for (const Node& node : graph.nodes) {
    StatusOr<Placement> placement = PlaceNode(node, candidates);
    if (!placement.ok()) return Within(Describe(node), placement.status());
    placements.push_back(*std::move(placement));
  }
  return placements;
}

std::vector<Partition> GroupNodes(const Graph& graph, std::vector<Placement> placements) {
  std::vector<Partition> partitions;
  std::vector<int> home(graph.values.size(), kOutside);
  std::map<size_t, int> latest;
  for (size_t n = 0; n < graph.nodes.size(); ++n) {
    const Node& node = graph.nodes[n];
    const size_t device = placements[n].device;
    // The device's latest partition will do unless an input is made after it.
    int& number = latest.try_emplace(device, kOutside).first->second;
    const auto made_later = [&](ValueId id) { return id.valid() && home[id.index()] > number; };
    if (number == kOutside || std::ranges::any_of(node.inputs, made_later)) {
      number = static_cast<int>(partitions.size());
      partitions.push_back({device});
    }
    partitions[number].nodes.push_back({NodeId(n), std::move(placements[n].claim)});
    for (const ValueId id : node.outputs) {
      if (id.valid()) home[id.index()] = number;
    }
  }
  FindBoundaries(graph, home, partitions);
  return partitions;
}

Candidate CandidateFor(const plugin::Device& device, const Graph& graph,
                       std::span<const int64_t> samples) {
  const auto claim = [&, samples](const Node& node) {
    return device.ClaimNode(plan::WriteNode(plan::ToNativeNode(graph, node), samples));
  };
  return {device.provider_name(), claim, device.memory_space() != nullptr};
}

}  // namespace ferrite::partition
