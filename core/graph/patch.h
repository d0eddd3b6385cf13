#pragma once

#include <utility>
#include <vector>

#include "core/graph/graph.h"

namespace ferrite {

// Edits to a graph's nodes, gathered while the graph stays readable and then applied together, in
// time linear in its size. New values go straight into the graph. Value ids never change.
class Patch {
 public:
  // Places `node` just before `anchor`, after any that were placed there earlier.
  void Insert(NodeId anchor, Node node);
  // Makes every reader of `old_value` read `new_value`: inserted nodes and the graph's outputs too.
  // `new_value` must be ready before the first of them, and must not depend on `old_value`.
  void Replace(ValueId old_value, ValueId new_value);
  // What `value` will have become, through any number of replacements.
  ValueId Resolve(ValueId value) const;

  bool empty() const { return inserted_.empty() && replacements_.empty(); }

  // Nodes that lose their readers stay in the graph.
  void Apply(Graph& graph) &&;

 private:
  std::vector<std::vector<Node>> inserted_;  // By anchor.
  std::vector<ValueId> replacements_;        // By old value.
};

// Removes the nodes on which no output depends, and lets go of the constants that nothing reads.
void RemoveUnused(Graph& graph);

}  // namespace ferrite
