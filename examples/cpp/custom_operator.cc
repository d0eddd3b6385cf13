// Builds a graph in code, and computes one of its operators in the application.

#include <algorithm>
#include <ferrite.hpp>
#include <iostream>

namespace {

std::vector<ferrite::Value> Median(const std::vector<ferrite::Value>& inputs,
                                   const ferrite_custom_call& /*call*/) {
  std::vector<float> sorted = inputs.at(0).ToVector<float>();
  std::sort(sorted.begin(), sorted.end());
  return {ferrite::Value::Copy<float>({sorted.at(sorted.size() / 2)}, {})};
}

}  // namespace

int main() try {
  ferrite::Graph graph(/*opset=*/21);
  graph.AddInput("x", FERRITE_FLOAT32, {-1})
      .AddNode("com.example.Median", {"x"}, {"median"})
      .AddNode("Sub", {"x", "median"}, {"centred"})
      .AddOutput("centred");

  ferrite::SessionOptions options;
  options.custom_operators["com.example.Median"] = Median;
  const ferrite::Session session(graph, options);

  const float x[] = {7, 1, 100, 4, 3};
  const auto outputs = session.Run({{"x", ferrite::Value::Borrow(x, {5})}});
  for (const float centred : outputs[0].ToVector<float>()) std::cout << centred << '\n';
} catch (const ferrite::Error& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
