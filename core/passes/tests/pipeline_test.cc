#include "core/passes/pipeline.h"

#include <cmath>
#include <limits>
#include <random>

#include "absl/strings/str_join.h"
#include "core/ops/registry.h"
#include "core/ops/tests/node_fixture.h"

namespace ferrite::passes {
namespace {

using Numbers = std::vector<int64_t>;
constexpr double kInfinity = std::numeric_limits<double>::infinity();

// Builds a typed graph, and checks that optimising it keeps what the interpreter computes.
class Passes : public ops::NodeTest {
 protected:
  ValueId Input(Shape shape, DType dtype = DType::kFloat32) {
    return graph_.inputs.emplace_back(Unknown(std::move(shape), dtype));
  }
  ValueId Weights(const Numbers& shape) {
    return graph_.AddConstant(Random(DType::kFloat32, shape));
  }
  ValueId Number(double value) {
    return graph_.AddConstant(Tensor::FromDoubles(DType::kFloat32, {}, std::span(&value, 1)));
  }

  ValueId Op(std::string op, std::vector<ValueId> inputs, Attributes attributes = {}) {
    const Node node = MakeNode(std::move(op), std::move(inputs), std::move(attributes));
    graph_[node.outputs[0]].type = ops::InferTypes(graph_, node, shapes_).value()[0];
    return graph_.nodes.emplace_back(node).outputs[0];
  }
  ValueId Add(ValueId a, ValueId b) { return Op("Add", {a, b}); }
  ValueId Mul(ValueId a, ValueId b) { return Op("Mul", {a, b}); }
  ValueId Div(ValueId a, ValueId b) { return Op("Div", {a, b}); }
  ValueId MatMul(ValueId a, ValueId b) { return Op("MatMul", {a, b}); }
  ValueId Mean(ValueId x, int64_t axis = -1) { return Op("ReduceMean", {x, Ints({axis})}); }
  ValueId Reshape(ValueId x, const Numbers& shape) { return Op("Reshape", {x, Ints(shape)}); }
  ValueId Transpose(ValueId x, const Numbers& order) {
    return Op("Transpose", {x}, {{"perm", order}});
  }
  ValueId Conv(ValueId x) {
    return Op("Conv", {x, Weights({3, 2, 3, 3})},
              {{"kernel_shape", Numbers{3, 3}},
               {"strides", Numbers{1, 1}},
               {"pads", Numbers{0, 1, 0, 0}}});
  }

  // The operators that are left.
  std::string OptimisedUnchecked(std::vector<ValueId> outputs) {
    graph_.outputs = std::move(outputs);
    PassContext context = {shapes_,
                           [&](const Graph&, const Node& node) -> StatusOr<std::vector<Tensor>> {
                             FERRITE_ASSIGN(Tensor result, Evaluate(node));
                             return std::vector<Tensor>{result};
                           }};
    EXPECT_EQ(Optimise(graph_, context), OkStatus());
    return absl::StrJoin(graph_.nodes, " ",
                         [](std::string* text, const Node& node) { *text += node.op; });
  }

  std::string Optimised(std::vector<ValueId> outputs) {
    std::vector<Tensor> inputs;
    for (ValueId input : graph_.inputs) {
      Numbers shape;
      for (const Dim& size : graph_[input].type.shape) shape.push_back(size.constant());
      inputs.push_back(Random(graph_[input].type.dtype, shape));
    }
    graph_.outputs = outputs;
    const std::vector<double> before = Compute(inputs);
    std::string left = OptimisedUnchecked(std::move(outputs));
    EXPECT_THAT(Compute(inputs), testing::Pointwise(testing::NanSensitiveDoubleNear(1e-5), before));
    return left;
  }

 private:
  Tensor Random(DType dtype, const Numbers& shape) {
    std::vector<double> values(Tensor::Allocate(dtype, shape)->element_count());
    for (double& value : values) {
      value = dtype == DType::kBool ? random_() % 2 : (random_() % 2001) / 1000.0 - 1;
    }
    return Tensor::FromDoubles(dtype, shape, values);
  }

  // The elements of all the outputs.
  std::vector<double> Compute(const std::vector<Tensor>& inputs) {
    const Graph original = graph_;
    for (size_t k = 0; k < inputs.size(); ++k) graph_[graph_.inputs[k]].constant = inputs[k];
    for (const Node& node : graph_.nodes) graph_[node.outputs[0]].constant = Evaluate(node).value();
    std::vector<double> elements;
    for (ValueId output : graph_.outputs) {
      for (double element : graph_[output].constant.ToDoubles()) elements.push_back(element);
    }
    graph_ = original;
    return elements;
  }

  std::mt19937 random_{1};
};

TEST_F(Passes, RemoveDeadNodesAndNoOps) {
  ValueId x = Input({2, 3});
  Op("Exp", {x});
  x = Op("Cast", {Mul(Number(1), Add(x, Number(0)))}, {{"to", int64_t{1}}});
  x = Transpose(Transpose(Reshape(Reshape(x, {6}), {2, 3}), {1, 0}), {1, 0});
  EXPECT_EQ(Optimised({Op("Relu", {Op("Expand", {x, Ints({1, 3})})})}), "Relu");
}

TEST_F(Passes, KeepWhatOnlyResemblesANoOp) {
  const ValueId x = Input({3, 3});
  EXPECT_EQ(Optimised({Transpose(x, {1, 0}), Op("Sub", {Number(0), x}), Div(Number(1), x),
                       Mul(x, graph_.AddConstant(Tensor::FromDoubles(DType::kFloat32, {1, 1, 1},
                                                                     std::vector{1.0})))}),
            "Transpose Sub Div Mul");
}

TEST_F(Passes, MergeEqualNodesButNotThoseWithOtherAttributes) {
  const ValueId x = Input({4});
  const auto leaky = [&](float alpha) {
    return Op("LeakyRelu", {Mul(x, Number(3))}, {{"alpha", alpha}});
  };
  EXPECT_EQ(Optimised({leaky(0.1f), leaky(0.1f), leaky(0.2f)}), "Mul LeakyRelu LeakyRelu");
}

TEST_F(Passes, RecogniseGeluInAnyOrder) {
  const auto erf = [&](ValueId x) { return Op("Erf", {Div(x, Number(std::sqrt(2.0)))}); };
  const ValueId a = Input({9});
  const ValueId b = Mul(Input({9}), Number(3));
  const ValueId c = Input({9});
  const ValueId cubic = Add(c, Mul(Number(0.044715), Op("Pow", {c, Number(3)})));
  const ValueId tanh = Op("Tanh", {Mul(cubic, Number(0.7978845608))});
  EXPECT_EQ(Optimised({Mul(Mul(a, Add(erf(a), Number(1))), Number(0.5)),
                       Mul(Mul(Number(0.5), Add(Number(1), erf(b))), b),
                       Mul(Mul(c, Number(0.5)), Add(tanh, Number(1)))}),
            "Mul Gelu Gelu Gelu");
}

TEST_F(Passes, KeepAGeluWithAnotherConstant) {
  const ValueId x = Input({9});
  const ValueId gate = Add(Op("Erf", {Div(x, Number(1.41))}), Number(1));
  EXPECT_EQ(Optimised({Mul(Mul(x, gate), Number(0.5))}), "Div Erf Add Mul Mul");
}

TEST_F(Passes, RecogniseLayerNormalisationAndKeepTheMeanForItsOtherReader) {
  const ValueId x = Input({2, 3, 8});
  const ValueId mean = Mean(x);
  const ValueId variance = Mean(Op("Pow", {Op("Sub", {x, mean}), Number(2)}));
  const ValueId normal = Div(Op("Sub", {x, Mean(x)}), Op("Sqrt", {Add(variance, Number(0.01))}));
  EXPECT_EQ(Optimised({Add(Mul(normal, Weights({8})), Weights({1, 1, 8})), mean}),
            "ReduceMean LayerNormalization");
}

TEST_F(Passes, RecogniseRmsNormalisationOnlyOverTheLastAxes) {
  const ValueId x = Input({4, 4});
  const auto normalise = [&](int64_t axis) {
    const ValueId root = Op("Sqrt", {Add(Mean(Mul(x, x), axis), Number(0.01))});
    return Mul(Weights({4}), Mul(x, Op("Reciprocal", {root})));
  };
  EXPECT_EQ(Optimised({normalise(0), normalise(1)}),
            "Mul ReduceMean Add Sqrt Reciprocal Mul Mul RMSNormalization");
}

TEST_F(Passes, RecogniseGroupNormalisation) {
  const ValueId groups = Reshape(Input({2, 6, 2, 3}), {0, 2, -1});
  const ValueId normal = Op("InstanceNormalization", {groups, Weights({2}), Weights({2})});
  const ValueId scaled = Mul(Reshape(normal, {2, 6, 2, 3}), Weights({6, 1, 1}));
  EXPECT_EQ(Optimised({Add(scaled, Weights({6, 1, 1}))}), "GroupNormalization");
}

TEST_F(Passes, RecogniseSoftmaxFromItsFormula) {
  const ValueId x = Input({3, 4});
  const ValueId e = Op("Exp", {Op("Sub", {x, Op("ReduceMax", {x, Ints({0})})})});
  EXPECT_EQ(Optimised({Div(e, Op("ReduceSum", {e, Ints({-2})}))}), "Softmax");
}

TEST_F(Passes, UnflattenAnOldSoftmaxOnlyWhenItKeepsTheRows) {
  const ValueId x = Input({2, 3, 4});
  const auto old = [&](int64_t axis) {
    return Reshape(Op("Softmax", {Op("Flatten", {x}, {{"axis", axis}})}), {2, 3, 4});
  };
  EXPECT_EQ(Optimised({old(1), old(2)}), "Flatten Softmax Reshape Softmax");
}

TEST_F(Passes, RecogniseAttentionWithScaledAndMaskedScores) {
  const ValueId products =
      MatMul(Input({2, 3, 4, 5}), Transpose(Input({2, 6, 3, 5}), {0, 2, 3, 1}));
  const ValueId scores = Add(Input({2, 1, 1, 6}), Div(products, Number(3)));
  EXPECT_EQ(Optimised({MatMul(Op("Softmax", {scores}), Input({2, 3, 6, 7}))}),
            "Transpose ferrite.ScaledAttention");
}

TEST_F(Passes, RecogniseAttentionWithGroupedHeadsAndGuardedRows) {
  const auto grouped = [&] {
    const ValueId heads = Op("Unsqueeze", {Input({2, 2, 3, 5}), Ints({2})});
    return Reshape(Op("Expand", {heads, Ints({2, 2, 3, 3, 5})}), {2, 6, 3, 5});
  };
  const ValueId keys = Reshape(Transpose(Reshape(grouped(), {12, 3, 5}), {0, 2, 1}), {2, 6, 5, 3});
  const ValueId mask =
      Op("Where", {Input({2, 1, 4, 1}, DType::kBool), Number(0), Number(-kInfinity)});
  const ValueId products = MatMul(Mul(Input({2, 6, 4, 5}), Number(0.6)), Mul(keys, Number(0.7)));
  const ValueId weights = Op("Softmax", {Add(products, mask)});
  const ValueId guarded = Op("Where", {Op("IsNaN", {weights}), Number(0), weights});
  EXPECT_EQ(Optimised({MatMul(guarded, grouped())}), "Where ferrite.ScaledAttention");
}

TEST_F(Passes, RecogniseAttentionOfRankThreeWithARunTimeScaleAndAFilledMask) {
  const ValueId keys = Mul(Transpose(Input({2, 6, 5}), {0, 2, 1}), Input({1}));
  const ValueId products = MatMul(Input({2, 4, 5}), keys);
  const ValueId scores = Op("Where", {Input({2, 4, 6}, DType::kBool), Number(-3e38), products});
  EXPECT_EQ(Optimised({MatMul(Op("Softmax", {scores}), Input({2, 6, 7}))}),
            "Mul Where Reshape Reshape Reshape Reshape ferrite.ScaledAttention Reshape");
}

TEST_F(Passes, RecogniseAttentionOfSymbolicLengthForEveryLength) {
  const Dim length = shapes_.NewSymbol("length", 7, 2);
  const ValueId x = Input({2, length, 8});
  const ValueId weights = Op("Softmax", {MatMul(x, Transpose(x, {0, 2, 1}))});
  EXPECT_EQ(OptimisedUnchecked({MatMul(weights, x)}),
            "ferrite.Sizes Reshape ferrite.ScaledAttention ferrite.Sizes Reshape");
  for (const Guard& guard : shapes_.guards()) {
    EXPECT_TRUE(guard.Holds(Numbers{8}) && guard.Holds(Numbers{512})) << guard.value.ToString();
  }
}

TEST_F(Passes, KeepAttentionWhoseWeightsAreAnOutputOrWhoseKeysAreBroadcast) {
  const ValueId q = Input({2, 1, 4, 4});
  const ValueId shown = Op("Softmax", {MatMul(q, q)});
  const ValueId shared = Op("Softmax", {MatMul(q, Input({1, 1, 4, 4}))});
  EXPECT_EQ(Optimised({shown, MatMul(shown, q), MatMul(shared, q)}),
            "MatMul Softmax MatMul Softmax MatMul MatMul");
}

TEST_F(Passes, FoldOnlyZeroPaddingIntoAConvolution) {
  const ValueId x = Input({1, 2, 4, 4});
  const ValueId pads = Ints({0, 0, 1, 2, 0, 0, 0, 1});
  EXPECT_EQ(Optimised({Conv(Op("Pad", {x, pads})), Conv(Op("Pad", {x, pads, Number(1)}))}),
            "Conv Pad Conv");
}

TEST_F(Passes, FoldABiasAndABatchNormalisation) {
  const ValueId biased = Add(Conv(Input({1, 2, 4, 4})), Weights({1, 3, 1, 1}));
  EXPECT_EQ(Optimised({Add(Mul(Weights({3, 1, 1}), biased), Weights({1, 3, 1, 1}))}),
            "Conv Mul Add");
}

TEST_F(Passes, KeepFactorsWhoseProductWouldUnderflow) {
  const auto twice = [&](double factor) {
    return Mul(Mul(Conv(Input({1, 2, 4, 4})), Number(factor)), Number(factor));
  };
  EXPECT_EQ(Optimised({twice(1e-10), twice(1e-25)}), "Conv Mul Conv Mul Mul");
}

TEST_F(Passes, KeepAdditionsThatRoundOnPurpose) {
  EXPECT_EQ(Optimised({Add(Add(Input({5}), Number(0x1.8p23)), Number(-0x1.8p23))}), "Add Add");
}

}  // namespace
}  // namespace ferrite::passes
