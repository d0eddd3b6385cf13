#pragma once

#include <string>

#include "api/ferrite.hpp"
#include "gmock/gmock.h"

namespace ferrite {

// y = Relu(x * w), where x is float32[n,2] and w is {2, -3}.
inline Graph ScaledRelu(int64_t rows = -1) {
  Graph graph(21);
  graph.AddInput("x", FERRITE_FLOAT32, {rows, 2})
      .AddConstant("w", Value::Copy<float>({2, -3}, {2}))
      .AddNode("Mul", {"x", "w"}, {"scaled"}, {}, "scale")
      .AddNode("Relu", {"scaled"}, {"y"}, {}, "clip")
      .AddOutput("y");
  return graph;
}

inline Value Row(float first, float second) { return Value::Copy<float>({first, second}, {1, 2}); }

MATCHER_P2(FailsWith, code, text, "") {
  try {
    arg();
  } catch (const Error& error) {
    *result_listener << "it fails with " << error.code() << ": " << error.what();
    return error.code() == code && std::string(error.what()).find(text) != std::string::npos;
  }
  return false;
}

}  // namespace ferrite
