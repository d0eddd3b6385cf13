#include <cstdio>

#include "api/tests/wrapper_support.h"

namespace ferrite {
namespace {

using ::testing::ElementsAre;

// y = -Repeat(x + x), with a custom operator between two of Ferrite's.
Graph AroundRepeat(const std::map<std::string, Graph::Attribute>& attributes = {}) {
  Graph graph(21);
  graph.AddInput("x", FERRITE_FLOAT32, {1, 2})
      .AddNode("Add", {"x", "x"}, {"twice"})
      .AddNode("com.example.Repeat", {"twice", ""}, {"repeated"}, attributes, "mine")
      .AddNode("Neg", {"repeated"}, {"y"})
      .AddOutput("y");
  return graph;
}

SessionOptions Defining(CustomOperator repeat) {
  return {.custom_operators = {{"com.example.Repeat", std::move(repeat)}}};
}

// The second element, as many times as the first says.
std::vector<Value> Repeat(const std::vector<Value>& inputs, const ferrite_custom_call& /*call*/) {
  const float* x = inputs[0].data<float>();
  return {Value::Copy(std::vector<float>(static_cast<size_t>(x[0]), x[1]),
                      {static_cast<int64_t>(x[0])})};
}

TEST(CustomOperators, TheShapeOfAResultMayDependOnData) {
  const Session session(AroundRepeat(), Defining(Repeat));
  EXPECT_THAT(session.Run({{"x", Row(1, 3)}})[0].ToVector<float>(), ElementsAre(-6, -6));
  EXPECT_THAT(session.Run({{"x", Row(1.5, 2)}})[0].ToVector<float>(), ElementsAre(-4, -4, -4));
}

TEST(CustomOperators, SeeTheirNodeAsItWasWritten) {
  std::string seen;
  const auto look = [&](const std::vector<Value>& inputs, const ferrite_custom_call& call) {
    seen = call.node;
    EXPECT_FALSE(inputs.at(1));
    for (size_t k = 0; k < call.attribute_count; ++k) {
      const auto& [name, kind, values, count] = call.attributes[k];
      seen += std::string(" ") + name + "=";
      if (kind == FERRITE_ATTRIBUTE_INT)
        seen += std::to_string(*static_cast<const int64_t*>(values));
      if (kind == FERRITE_ATTRIBUTE_STRINGS)
        seen += static_cast<const char* const*>(values)[count - 1];
      if (kind == FERRITE_ATTRIBUTE_TENSOR) {
        seen += std::to_string(Value::Share(static_cast<ferrite_value*>(const_cast<void*>(values)))
                                   .data<int32_t>()[0]);
      }
    }
    return std::vector{inputs[0]};
  };
  // The first two names mean something to Ferrite's own operators.
  const Graph graph = AroundRepeat({{"captures", 7},
                                    {"to", std::vector<std::string>{"a", "b"}},
                                    {"weights", Value::Copy<int32_t>({5}, {1})}});
  EXPECT_THAT(Session(graph, Defining(look)).Run({{"x", Row(1, 2)}})[0].ToVector<float>(),
              ElementsAre(-2, -4));
  EXPECT_EQ(seen, "mine captures=7 to=b weights=5");
}

TEST(CustomOperators, ABorrowedResultIsCopied) {
  float mine[] = {1, 2};
  Graph graph(21);
  graph.AddNode("com.example.Repeat", {}, {"y"}).AddOutput("y");
  const Session session(graph, Defining([&](const auto&, const auto&) {
                          return std::vector{Value::Borrow(mine, {2})};
                        }));
  const Value y = session.Run({})[0];
  mine[0] = 9;
  EXPECT_THAT(y.ToVector<float>(), ElementsAre(1, 2));
}

TEST(CustomOperators, AFailureNamesTheNodeAndLeavesTheSessionUsable) {
  const Session session(AroundRepeat(),
                        Defining([](const std::vector<Value>& inputs, const auto& call) {
                          const float first = inputs[0].data<float>()[0];
                          if (first < 0) throw Error(FERRITE_ERROR_NOT_FOUND, "no such count");
                          return first == 0 ? std::vector<Value>() : Repeat(inputs, call);
                        }));
  EXPECT_THAT(
      [&] {
        session.Run({{"x", Row(-1, 0)}});
      },
      FailsWith(FERRITE_ERROR_NOT_FOUND, "'mine' (com.example.Repeat, opset 1): no such count"));
  EXPECT_THAT(
      [&] {
        session.Run({{"x", Row(0, 0)}});
      },
      FailsWith(FERRITE_ERROR_INVALID, "did not set output 0"));
  EXPECT_THAT(session.Run({{"x", Row(0.5, 1)}})[0].ToVector<float>(), ElementsAre(-2));
}

TEST(CustomOperators, APlanNeedsThemToo) {
  const std::string path = testing::TempDir() + "ferrite-custom.fplan";
  const Session original(AroundRepeat({{"captures", 7}}), Defining(Repeat));
  original.Run({{"x", Row(1, 3)}});
  original.Save(path);
  SessionOptions trusting = Defining(Repeat);
  trusting.entries = {{"trust_plan", "1"}};
  for (const SessionOptions& options : {Defining(Repeat), trusting}) {
    EXPECT_THAT(Session(path, options).Run({{"x", Row(1, 4)}})[0].ToVector<float>(),
                ElementsAre(-8, -8));
  }
  EXPECT_THAT([&] { Session{path}; },
              FailsWith(FERRITE_ERROR_UNSUPPORTED, "not given: com.example.Repeat"));
  std::remove(path.c_str());
}

TEST(CustomOperators, MustBeGivenAndHaveADomain) {
  EXPECT_THAT([] { Session{AroundRepeat()}; },
              FailsWith(FERRITE_ERROR_UNSUPPORTED, "Repeat (com.example"));
  EXPECT_THAT(
      [] {
        Session(ScaledRelu(), {.custom_operators = {{"Relu", Repeat}}});
      },
      FailsWith(FERRITE_ERROR_INVALID, "as in 'com.example.Relu'"));
}

}  // namespace
}  // namespace ferrite
