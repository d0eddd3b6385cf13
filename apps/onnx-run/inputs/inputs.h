#pragma once

#include <string>
#include <vector>

#include "apps/onnx-run/arguments.h"
#include "apps/onnx-run/library.h"

namespace onnx_run {

// A shape for each port: that of its tensor in `given`, or else the declared one. That of a
// container is for the tensors in it. A free size is taken from a given tensor where they share a
// name, and is otherwise guessed, with a message.
StatusOr<std::vector<Shape>> ChooseShapes(const Ports& ports, const std::vector<NamedValue>& given);

struct Inputs {
  std::vector<NamedValue> values;
  std::vector<std::string> generated;  // The names of those that were not given.
};

// Reads the given inputs, and generates the others from a fixed seed, with a message.
StatusOr<Inputs> GatherInputs(const Arguments& arguments, const Session& session);

}  // namespace onnx_run
