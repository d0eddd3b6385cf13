#pragma once

#include <functional>
#include <set>
#include <string>
#include <vector>

#include "core/graph/graph.h"
#include "core/plugin/device.h"

namespace ferrite::partition {

struct PlacedNode {
  NodeId id;
  plugin::Claim claim;  // Its reason also tells why earlier devices were passed over.
};

// Nodes that run together on one device, in an order in which they can run.
struct Partition {
  size_t device = 0;
  std::vector<PlacedNode> nodes;
  std::vector<ValueId> inputs;   // What it reads that is neither a constant nor its own.
  std::vector<ValueId> outputs;  // What later partitions or the graph's caller read.
};

// A device, as partitioning sees it.
struct Candidate {
  std::string name;
  std::function<StatusOr<plugin::Claim>(const Node&)> claim;
  std::set<std::string> excluded;  // Operators that it is not asked about.
};

// Gives each node of a typed graph to the first candidate that takes it, and groups the nodes into
// few partitions, each of which depends only on earlier ones.
StatusOr<std::vector<Partition>> PartitionGraph(const Graph& graph,
                                                const std::vector<Candidate>& candidates);

// Asks `device` about nodes of `graph`. `samples` are typical values of the symbols.
Candidate CandidateFor(const plugin::Device& device, const Graph& graph,
                       std::span<const int64_t> samples);

}  // namespace ferrite::partition
