#pragma once

#include <memory>
#include <vector>

#include "core/exec/resources.h"
#include "core/graph/graph.h"

namespace ferrite::exec {

// An If or a Loop. The host decides what runs next, and the tensor work stays on the devices.
class ControlNode {
 public:
  static StatusOr<std::unique_ptr<ControlNode>> Create(const Node& node, Resources& resources);
  virtual ~ControlNode() = default;

  // An omitted input is undefined. Returns a tensor for each of the node's outputs.
  StatusOr<std::vector<Tensor>> Run(std::vector<Tensor> inputs, const RunControl& control) const;

 protected:
  explicit ControlNode(const Node& node) : description_(Describe(node)) {}

 private:
  virtual StatusOr<std::vector<Tensor>> RunGraphs(std::vector<Tensor> inputs,
                                                  const RunControl& control) const = 0;

  std::string description_;
};

}  // namespace ferrite::exec
