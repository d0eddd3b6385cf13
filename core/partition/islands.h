#pragma once

#include "core/partition/partition.h"

namespace ferrite::partition {

// An island is a connected set of nodes on one device with memory of its own. This moves an island
// to a neighbouring device that works in the host's memory, if its copies would cost more time than
// it saves. A model that one device runs whole has no neighbours, and so stays.
Status MoveCostlyIslands(const Graph& graph, std::span<const Candidate> candidates,
                         std::span<const int64_t> samples, std::vector<Placement>& placements);

}  // namespace ferrite::partition
