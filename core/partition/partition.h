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

// What the options say about one provider. Both sets hold operators and names of nodes.
struct Wishes {
  std::set<std::string> excluded;  // It is not asked about these.
  std::set<std::string> pinned;    // It alone is asked about these.
};

// A device, as partitioning sees it.
struct Candidate {
  std::string name;
  std::function<StatusOr<plugin::Claim>(const Node&)> claim;
  bool has_own_memory = false;
  Wishes wishes;
};

// The candidate that takes a node, by position, with its claim.
struct Placement {
  size_t device = 0;
  plugin::Claim claim;
  bool pinned = false;
};

// The first candidate that takes `node`, among those that the wishes allow. A wish for a node's
// name outweighs one for its operator.
StatusOr<Placement> PlaceNode(const Node& node, std::span<const Candidate> candidates);
// A placement for each node of a typed graph.
StatusOr<std::vector<Placement>> PlaceNodes(const Graph& graph,
                                            std::span<const Candidate> candidates);

// Groups the nodes into few partitions, each of which depends only on earlier ones.
std::vector<Partition> GroupNodes(const Graph& graph, std::vector<Placement> placements);

// Asks `device` about nodes of `graph`. `samples` are typical values of the symbols.
Candidate CandidateFor(const plugin::Device& device, const Graph& graph,
                       std::span<const int64_t> samples);

}  // namespace ferrite::partition
