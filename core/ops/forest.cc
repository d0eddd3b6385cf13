#include "core/ops/forest.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <utility>

#include "core/base/hash.h"

namespace ferrite::ops {
namespace {

using Ints = std::vector<int64_t>;

// In the order of TreeEnsemble's numbers, with LEAF in the place of its BRANCH_MEMBER.
constexpr std::string_view kModeNames[] = {"BRANCH_LEQ", "BRANCH_LT",  "BRANCH_GTE", "BRANCH_GT",
                                           "BRANCH_EQ",  "BRANCH_NEQ", "LEAF"};
constexpr int kLastMode = 6;
constexpr int kOutcomes[] = {Forest::kLess | Forest::kEqual,
                             Forest::kLess,
                             Forest::kGreater | Forest::kEqual,
                             Forest::kGreater,
                             Forest::kEqual,
                             Forest::kLess | Forest::kGreater | Forest::kMissing,
                             Forest::kEqual};

Status RequireEqualLengths(const std::string& prefix, std::initializer_list<size_t> lengths) {
  const auto [least, most] = std::minmax(lengths);
  if (least == most) return OkStatus();
  return Invalid("the ", prefix, " attributes must be equally long, but have from ", least, " to ",
                 most, " values");
}

// The nodes' tests, without their branches.
StatusOr<Forest> ReadTests(const Attributes& attributes, const Ints& modes,
                           const char* splits_name) {
  const Ints features = attributes.Ints("nodes_featureids");
  const std::vector<double> splits = ReadReals(attributes, splits_name);
  Ints missing = attributes.Ints("nodes_missing_value_tracks_true");
  if (missing.empty()) missing.resize(modes.size());
  FERRITE_TRY(RequireEqualLengths("nodes_",
                                  {modes.size(), features.size(), splits.size(), missing.size()}));
  Forest forest;
  for (size_t k = 0; k < modes.size(); ++k) {
    if (modes[k] < 0 || modes[k] > kLastMode) return Invalid("node ", k, " has mode ", modes[k]);
    forest.nodes.push_back(
        {features[k], splits[k], kOutcomes[modes[k]] | (missing[k] != 0 ? Forest::kMissing : 0)});
  }
  return forest;
}

Forest::Node AddLeaf(Forest& forest, int64_t position) {
  forest.leaves.emplace_back();
  return {.if_true = position, .if_false = position, .leaf = std::ssize(forest.leaves) - 1};
}

Status MeasureDepth(Forest& forest) {
  if (forest.roots.empty()) return Invalid("there are no trees");
  constexpr int64_t kUnseen = -1, kOpen = -2;
  Ints heights(forest.nodes.size(), kUnseen);
  for (const int64_t root : forest.roots) {
    for (Ints path = {root}; !path.empty();) {
      const Forest::Node& node = forest.nodes[path.back()];
      int64_t& height = heights[path.back()];
      height = node.leaf >= 0 ? 0 : kOpen;
      const int64_t next = heights[node.if_true] < 0 ? node.if_true : node.if_false;
      if (heights[next] == kOpen) return Invalid("the branches from node ", next, " form a loop");
      if (heights[next] == kUnseen) {
        path.push_back(next);
        continue;
      }
      if (node.leaf < 0) height = 1 + std::max(heights[node.if_true], heights[node.if_false]);
      path.pop_back();
    }
    forest.depth = std::max(forest.depth, heights[root]);
  }
  return OkStatus();
}

}  // namespace

std::vector<double> ReadReals(const Attributes& attributes, const std::string& name) {
  for (const std::string& form : {name + "_as_tensor", name}) {
    const auto* tensor = attributes.Find<Tensor>(form);
    if (tensor != nullptr && IsFloat(tensor->dtype())) return tensor->ToDoubles();
  }
  const std::vector<float> values = attributes.Floats(name);
  return {values.begin(), values.end()};
}

StatusOr<Forest> ReadForest(const Attributes& attributes) {
  const auto* mode_tensor = attributes.Find<Tensor>("nodes_modes");
  if (mode_tensor == nullptr || !IsInteger(mode_tensor->dtype())) {
    return Invalid("nodes_modes must hold integers");
  }
  const Ints modes = mode_tensor->ToInts();
  FERRITE_ASSIGN(Forest forest, ReadTests(attributes, modes, "nodes_splits"));
  const int64_t branches = std::ssize(modes);

  const Ints targets = attributes.Ints("leaf_targetids");
  const std::vector<double> weights = ReadReals(attributes, "leaf_weights");
  FERRITE_TRY(RequireEqualLengths("leaf_", {targets.size(), weights.size()}));
  for (size_t k = 0; k < targets.size(); ++k) {
    forest.nodes.push_back(AddLeaf(forest, std::ssize(forest.nodes)));
    forest.leaves[k].push_back({targets[k], weights[k]});
  }

  for (const bool side : {true, false}) {
    const Ints ids = attributes.Ints(side ? "nodes_truenodeids" : "nodes_falsenodeids");
    const Ints is_leaf = attributes.Ints(side ? "nodes_trueleafs" : "nodes_falseleafs");
    FERRITE_TRY(RequireEqualLengths("nodes_", {modes.size(), ids.size(), is_leaf.size()}));
    for (size_t k = 0; k < ids.size(); ++k) {
      if (ids[k] < 0 || ids[k] >= (is_leaf[k] != 0 ? std::ssize(targets) : branches)) {
        return Invalid("node ", k, " branches to ", ids[k], ", which does not exist");
      }
      Forest::Node& node = forest.nodes[k];
      (side ? node.if_true : node.if_false) = ids[k] + (is_leaf[k] != 0 ? branches : 0);
    }
  }

  forest.members = ReadReals(attributes, "membership_values");
  if (!forest.members.empty()) forest.members.push_back(std::numeric_limits<double>::quiet_NaN());
  int64_t member = 0;
  for (size_t k = 0; k < modes.size(); ++k) {
    if (modes[k] != kLastMode) continue;
    if (member == std::ssize(forest.members)) {
      return Invalid("membership_values has no list for node ", k);
    }
    forest.nodes[k].first_member = member;
    while (!std::isnan(forest.members[member])) ++member;
    ++member;
  }

  forest.roots = attributes.Ints("tree_roots");
  for (const int64_t root : forest.roots) {
    if (root < 0 || root >= branches) return Invalid("the root ", root, " does not exist");
  }
  FERRITE_TRY(MeasureDepth(forest));
  return forest;
}

StatusOr<Forest> ReadNumberedForest(const Attributes& attributes, const std::string& prefix) {
  Ints modes;
  for (const std::string& name : attributes.Strings("nodes_modes")) {
    modes.push_back(std::ranges::find(kModeNames, name) - std::begin(kModeNames));
    if (modes.back() > kLastMode) return Invalid("'", name, "' is not the mode of a node");
  }
  FERRITE_ASSIGN(Forest forest, ReadTests(attributes, modes, "nodes_values"));
  const Ints trees = attributes.Ints("nodes_treeids"), ids = attributes.Ints("nodes_nodeids");
  const Ints if_true = attributes.Ints("nodes_truenodeids");
  const Ints if_false = attributes.Ints("nodes_falsenodeids");
  FERRITE_TRY(RequireEqualLengths(
      "nodes_", {modes.size(), trees.size(), ids.size(), if_true.size(), if_false.size()}));

  HashMap<std::pair<int64_t, int64_t>, int64_t> positions;
  HashSet<int64_t> rooted;
  for (int64_t k = 0; k < std::ssize(ids); ++k) {
    if (!positions.try_emplace({trees[k], ids[k]}, k).second) {
      return Invalid("tree ", trees[k], " has node ", ids[k], " twice");
    }
    // A tree's first node is its root.
    if (rooted.insert(trees[k]).second) forest.roots.push_back(k);
  }
  const auto find = [&](int64_t tree, int64_t id) -> StatusOr<int64_t> {
    const auto found = positions.find(std::pair(tree, id));
    if (found == positions.end()) return Invalid("tree ", tree, " has no node ", id);
    return found->second;
  };
  for (int64_t k = 0; k < std::ssize(ids); ++k) {
    if (modes[k] == kLastMode) {
      forest.nodes[k] = AddLeaf(forest, k);
      continue;
    }
    FERRITE_ASSIGN(forest.nodes[k].if_true, find(trees[k], if_true[k]));
    FERRITE_ASSIGN(forest.nodes[k].if_false, find(trees[k], if_false[k]));
  }

  const Ints vote_trees = attributes.Ints(prefix + "treeids");
  const Ints vote_nodes = attributes.Ints(prefix + "nodeids");
  const Ints targets = attributes.Ints(prefix + "ids");
  const std::vector<double> weights = ReadReals(attributes, prefix + "weights");
  FERRITE_TRY(RequireEqualLengths(
      prefix, {vote_trees.size(), vote_nodes.size(), targets.size(), weights.size()}));
  for (size_t k = 0; k < targets.size(); ++k) {
    FERRITE_ASSIGN(const int64_t position, find(vote_trees[k], vote_nodes[k]));
    // Old converters also give weights to nodes that are not leaves.
    const int64_t leaf = forest.nodes[position].leaf;
    if (leaf >= 0) forest.leaves[leaf].push_back({targets[k], weights[k]});
  }
  FERRITE_TRY(MeasureDepth(forest));
  return forest;
}

}  // namespace ferrite::ops
