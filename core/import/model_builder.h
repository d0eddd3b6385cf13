#pragma once

#include <memory>
#include <string>
#include <utility>
#include <variant>
#include <vector>

#include "core/graph/model.h"

namespace ferrite {

// Writes an ONNX model piece by piece, so that a graph made in code is checked and imported exactly
// as a file is. Values are known by their names, and nodes may come in any order.
class ModelBuilder {
 public:
  using Value = std::variant<int64_t, float, std::string, std::vector<int64_t>, std::vector<float>,
                             std::vector<std::string>, Tensor, const ModelBuilder*>;
  struct Operation {
    std::string op;  // With its domain as a prefix, unless that is ONNX's own.
    std::string name;
    std::vector<std::string> inputs;
    std::vector<std::string> outputs;
    std::vector<std::pair<std::string, Value>> attributes;
  };

  // An `opset` of 0 is the newest. Tensors given to the other functions are on the host.
  explicit ModelBuilder(int opset);
  ~ModelBuilder();

  // `port` is a tensor's.
  void AddInput(const Port& port);
  Status AddConstant(const std::string& name, const Tensor& tensor);
  Status AddNode(const Operation& operation);
  void AddOutput(const std::string& name);

  StatusOr<std::string> Encode() const;

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace ferrite
