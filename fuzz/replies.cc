// The input is all that a provider replies while it loads and runs one model.

#include "fuzz/babbler.h"
#include "fuzz/exercise.h"

namespace {

using ferrite::Value;

// It has weights to pack, a tied lookup, an epilogue, a checked index and a size to read back.
ferrite::Graph Model() {
  ferrite::Graph graph(21);
  graph.AddInput("x", FERRITE_FLOAT32, {-1, 3})
      .AddInput("rows", FERRITE_INT64, {2})
      .AddConstant("w", Value::Copy<float>({1, 2, 3, 4, 5, 6}, {3, 2}))
      .AddNode("MatMul", {"x", "w"}, {"product"})
      .AddNode("Relu", {"product"}, {"positive"})
      .AddNode("Gather", {"w", "rows"}, {"picked"})
      .AddNode("Concat", {"positive", "picked"}, {"joined"}, {{"axis", 0}})
      .AddNode("NonZero", {"joined"}, {"places"})
      .AddOutput("places");
  return graph;
}

}  // namespace

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  static const ferrite::Graph model = Model();
  SetReplies({data, size});
  try {
    fuzz::Exercise(ferrite::Session(model, fuzz::SmallOptions(BABBLER_PATH)));
  } catch (const ferrite::Error&) {
  }
  return 0;
}
