#include "core/import/frame.h"

#include <algorithm>
#include <memory>
#include <utility>

namespace ferrite::importer {

ValueId Frame::Capture(const Frame& owner, ValueId value) {
  if (&owner == this || !value.valid()) return value;
  const ValueId outer = parent_->Capture(owner, value);
  const auto [entry, is_new] = stand_ins_.try_emplace(outer);
  if (is_new) {
    entry->second = graph_.AddValue(parent_->graph_[outer]);
    if (!graph_[entry->second].is_constant()) passed_.push_back(outer);
  }
  return entry->second;
}

void Frame::Attach(std::span<Subgraph> subgraphs, Node& node) {
  if (subgraphs.empty()) return;
  std::vector<ValueId> captures;
  for (const Subgraph& subgraph : subgraphs) {
    captures.insert(captures.end(), subgraph.frame.passed_.begin(), subgraph.frame.passed_.end());
  }
  std::sort(captures.begin(), captures.end());
  captures.erase(std::unique(captures.begin(), captures.end()), captures.end());

  for (auto& [attribute, frame] : subgraphs) {
    for (ValueId outer : captures)
      frame.graph_.inputs.push_back(frame.Capture(*frame.parent_, outer));
    node.attributes.Set(attribute, std::make_shared<const Graph>(std::move(frame.graph_)));
  }
  node.inputs.insert(node.inputs.end(), captures.begin(), captures.end());
  node.attributes.Set("captures", static_cast<int64_t>(captures.size()));
}

}  // namespace ferrite::importer
