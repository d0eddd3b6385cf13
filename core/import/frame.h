#pragma once

#include <span>
#include <string>
#include <vector>

#include "core/base/hash.h"
#include "core/base/status.h"
#include "core/graph/graph.h"

namespace ferrite::importer {

// A graph under construction, and what it has read from the graphs around it.
class Frame {
 public:
  explicit Frame(Frame* parent = nullptr) : parent_(parent) {}

  Graph& graph() { return graph_; }

  // This graph's stand-in for `value` of `owner`, which is this frame or one around it.
  ValueId Capture(const Frame& owner, ValueId value);

  struct Subgraph;
  // Makes `subgraphs` attributes of `node`, and passes them their captures as Node describes.
  static void Attach(std::span<Subgraph> subgraphs, Node& node);

 private:
  Frame* parent_;
  Graph graph_;
  // By the parent's value. Constants are shared rather than passed.
  HashMap<ValueId, ValueId> stand_ins_;
  std::vector<ValueId> passed_;
};

struct Frame::Subgraph {
  std::string attribute;
  Frame frame;
};

}  // namespace ferrite::importer
