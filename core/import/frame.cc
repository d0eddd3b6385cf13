#include "core/import/frame.h"

#include <algorithm>
#include <memory>
#include <utility>

namespace ferrite::importer {
namespace {

Status CheckArity(const Node& node, const char* attribute, size_t inputs, size_t outputs) {
  const Graph& graph = **node.attributes.Find<std::shared_ptr<const Graph>>(attribute);
  if (graph.inputs.size() == inputs && graph.outputs.size() == outputs) return OkStatus();
  const auto captures = static_cast<size_t>(node.attributes.Int("captures"));
  return Invalid("'", attribute, "' should have ", inputs - captures, " inputs and ", outputs,
                 " outputs, but has ", graph.inputs.size() - captures, " and ",
                 graph.outputs.size());
}

}  // namespace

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

Status CheckControlFlow(const Node& node) {
  const auto captures = static_cast<size_t>(node.attributes.Int("captures"));
  if (node.op == "If") {
    FERRITE_TRY(CheckArity(node, "then_branch", captures, node.outputs.size()));
    return CheckArity(node, "else_branch", captures, node.outputs.size());
  }
  if (node.op == "SequenceMap") {
    return CheckArity(node, "body", node.inputs.size(), node.outputs.size());
  }
  if (node.op != "Loop") return OkStatus();
  const size_t carried = node.inputs.size() - captures - 2;
  if (node.outputs.size() < carried) {
    return Invalid("expected at least ", carried, " outputs, got ", node.outputs.size());
  }
  return CheckArity(node, "body", node.inputs.size(), node.outputs.size() + 1);
}

}  // namespace ferrite::importer
