#include "core/partition/islands.h"

#include <algorithm>

#include "absl/strings/str_format.h"
#include "core/base/hash.h"
#include "core/graph/uses.h"
#include "core/partition/cost.h"

namespace ferrite::partition {
namespace {

class IslandMover {
 public:
  IslandMover(const Graph& graph, std::span<const Candidate> candidates,
              std::span<const int64_t> samples, std::vector<Placement>& placements)
      : graph_(graph),
        uses_(graph),
        candidates_(candidates),
        samples_(samples),
        placements_(placements),
        seen_(graph.nodes.size()) {}

  Status Run() {
    for (size_t n = 0; n < graph_.nodes.size(); ++n) {
      if (seen_[n] || !candidates_[placements_[n].device].has_own_memory) continue;
      FERRITE_TRY(Weigh(Explore(NodeId(n))));
    }
    return OkStatus();
  }

 private:
  struct Island {
    size_t device;
    std::vector<NodeId> nodes;
    std::vector<ValueId> border;  // What it takes from and gives to others.
    size_t refuge = SIZE_MAX;     // The first neighbour in the host's memory.
  };

  Island Explore(NodeId start) {
    Island island = {placements_[start.index()].device, {start}};
    seen_[start.index()] = true;
    HashSet<ValueId> border;
    const auto reach = [&](ValueId value, NodeId other) {
      const size_t device = other.valid() ? placements_[other.index()].device : SIZE_MAX;
      if (device == island.device) {
        if (!seen_[other.index()]) island.nodes.push_back(other);
        seen_[other.index()] = true;
        return;
      }
      if (border.insert(value).second) island.border.push_back(value);
      if (other.valid() && !candidates_[device].has_own_memory) {
        island.refuge = std::min(island.refuge, device);
      }
    };
    for (size_t k = 0; k < island.nodes.size(); ++k) {
      const Node& node = graph_[island.nodes[k]];
      for (const ValueId id : node.inputs) {
        if (id.valid() && !graph_[id].is_constant()) reach(id, uses_.producer(id));
      }
      for (const ValueId id : node.outputs) {
        if (!id.valid()) continue;
        for (const NodeId consumer : uses_.consumers(id)) reach(id, consumer);
        if (uses_.is_output(id)) reach(id, NodeId());
      }
    }
    return island;
  }

  Status Weigh(const Island& island) {
    if (island.refuge == SIZE_MAX) return OkStatus();
    double copying = kRoundTripSeconds;
    for (const ValueId id : island.border) copying += CopySeconds(graph_[id], samples_);
    double saved = 0;
    for (const NodeId id : island.nodes) {
      const Placement& placement = placements_[id.index()];
      if (placement.pinned) return OkStatus();
      const bool is_product = placement.claim.answer == plugin::Claim::Answer::kNative;
      saved += RunSeconds(graph_, graph_[id], is_product, /*on_gpu=*/false, samples_) -
               RunSeconds(graph_, graph_[id], is_product, /*on_gpu=*/true, samples_);
    }
    if (saved >= copying) return OkStatus();

    const std::string why = absl::StrFormat(
        "; on %s, its island of %d would save about %.0f us and copy for %.0f us",
        candidates_[island.device].name, island.nodes.size(), saved * 1e6, copying * 1e6);
    std::vector<plugin::Claim> claims;
    for (const NodeId id : island.nodes) {
      StatusOr<Placement> moved = PlaceNode(graph_[id], candidates_.subspan(island.refuge, 1));
      if (absl::IsUnimplemented(moved.status())) return OkStatus();
      FERRITE_TRY(moved.status());
      claims.emplace_back(std::move(moved->claim)).reason += why;
    }
    for (size_t k = 0; k < claims.size(); ++k) {
      placements_[island.nodes[k].index()] = {island.refuge, std::move(claims[k])};
    }
    return OkStatus();
  }

  const Graph& graph_;
  const Uses uses_;
  std::span<const Candidate> candidates_;
  std::span<const int64_t> samples_;
  std::vector<Placement>& placements_;
  std::vector<bool> seen_;
};

}  // namespace

Status MoveCostlyIslands(const Graph& graph, std::span<const Candidate> candidates,
                         std::span<const int64_t> samples, std::vector<Placement>& placements) {
  if (candidates.size() < 2) return OkStatus();
  return IslandMover(graph, candidates, samples, placements).Run();
}

}  // namespace ferrite::partition
