#include "core/import/import.h"

#include <gmock/gmock.h>

#include <filesystem>
#include <fstream>
#include <random>

#include "core/import/proto.h"
#include "onnx/defs/parser.h"

namespace ferrite::importer {
namespace {

namespace fs = std::filesystem;
using testing::AllOf;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::StartsWith;

// `text` is a graph in ONNX's text form, then any functions of the domain "local".
onnx::ModelProto Parse(const std::string& text, int opset = 21) {
  const std::string source =
      absl::StrCat("<ir_version: 10, opset_import: [\"\": ", opset, ", \"local\": 1]>", text);
  onnx::ModelProto model;
  const auto status = onnx::OnnxParser::Parse(model, source.c_str());
  EXPECT_TRUE(status.IsOK()) << status.ErrorMessage();
  return model;
}

// A model from x to y.
onnx::ModelProto WithNodes(const std::string& nodes, int opset = 21) {
  return Parse("g (float[2,4] x) => (float y) {" + nodes + "}", opset);
}

std::string Function(const std::string& text) {
  return R"(<domain: "local", opset_import: ["": 21, "local": 1]>)" + text;
}

StatusOr<Model> Import(const onnx::ModelProto& proto) {
  const std::string bytes = proto.SerializeAsString();
  return ImportModel(std::as_bytes(std::span(bytes)), "");
}

// The graph's text, or the message of the failure.
std::string Outcome(const StatusOr<Model>& model) {
  return model.ok() ? ToText(*model->graph) : std::string(model.status().message());
}
std::string Outcome(const onnx::ModelProto& proto) { return Outcome(Import(proto)); }

TEST(Import, SortsNodesAndMakesConstants) {
  EXPECT_EQ(
      Outcome(WithNodes("y = Add(a, c)  a = Neg(x)  c = Constant<value_floats=[1.0, 2.0]>()")),
      "inputs x\na = Neg(x)\ny = Add(a, float32[2]{1,2})\noutputs y\n");
}

TEST(Import, DescribesPortsAndTakesInitializersOutOfTheInputs) {
  onnx::ModelProto proto =
      Parse("g (float[n,3,?] x, float[1] w = {2.0}) => (float[] y) { y = Mul(x, w) }");
  auto& type = *proto.mutable_graph()->mutable_input(0)->mutable_type()->mutable_tensor_type();
  type.mutable_shape()->add_dim()->set_dim_value(-1);
  const Model model = Import(proto).value();
  ASSERT_EQ(model.inputs.size(), 1);
  EXPECT_EQ(Describe(model.inputs[0]), "float32[n,3,?,?]");
}

TEST(Import, MakesSparseInitializersDense) {
  onnx::ModelProto proto = WithNodes("y = Add(x, w)");
  onnx::SparseTensorProto& sparse = *proto.mutable_graph()->add_sparse_initializer();
  ASSERT_TRUE(onnx::OnnxParser::Parse(*sparse.mutable_values(), "float[2] w {5, 6}").IsOK());
  ASSERT_TRUE(onnx::OnnxParser::Parse(*sparse.mutable_indices(), "int64[2,2] {0, 1, 1, 2}").IsOK());
  sparse.add_dims(2);
  sparse.add_dims(4);
  EXPECT_THAT(Outcome(proto), HasSubstr("float32[2,4]{0,5,0,0,0,0,6,0}"));
  sparse.mutable_indices()->set_int64_data(1, 4);
  EXPECT_THAT(Outcome(proto), HasSubstr("outside its shape"));
}

TEST(Import, NamesWhatIsWrongWithAGraph) {
  const std::pair<const char*, const char*> cases[] = {
      {"y = Add(x, a)  a = Neg(y)", "cycle"},
      {"y = Add(x, a)", "'a' is undefined"},
      {"a = Neg(x)", "output 'y' is undefined"},
      {"y = Neg(x)  y = Abs(x)", "'y' is defined twice"},
      {"y = Add(x)", "node (Add, opset 21): expected 2 inputs, got 1"},
      {"y = Where(, x, x)", "required input 'condition'"},
      {"y = Concat(x, x)", "required attribute 'axis'"},
      {"y = Softmax<axis=1.0>(x)", "attribute 'axis': expected type INT, got FLOAT"},
      {"y = Relu<slope=1>(x)", "unknown attribute 'slope'"},
      {"y = Not(x)", "cannot be of type float32"},
      {"y = Cast<to=14>(x)", "unsupported type complex64"},
  };
  for (const auto& [nodes, message] : cases)
    EXPECT_THAT(Outcome(WithNodes(nodes)), HasSubstr(message));
  EXPECT_THAT(Outcome(Parse("g (seq(seq(float)) x) => (float y) { y = Identity(x) }")),
              HasSubstr("input 'x': unsupported type: sequence<float32[]> inside"));
  EXPECT_THAT(Outcome(WithNodes("y = Neg(x)", 999)),
              testing::ContainsRegex("opset 999, but the newest .* is [1-9]"));
}

TEST(Import, ListsAllUnsupportedOperatorsAtOnce) {
  EXPECT_EQ(Outcome(WithNodes("a = Frob(x)  b = Frob(a)  y = local.Twiddle(b)")),
            "unsupported operators Frob (ai.onnx, opset 21), Twiddle (local, opset 1)");
  EXPECT_THAT(Outcome(WithNodes("y = ferrite.Sizes()")), StartsWith("unsupported operator Sizes"));
}

TEST(Import, InlinesFunctionsWithTheirAttributesAndDefaults) {
  const std::string text =
      "g (float[2] x) => (float y) { a = local.Outer<slope=0.25>(x)  y = local.Outer(a) }" +
      Function("Outer <slope> (p) => (q) { q = local.Inner<k: float = @slope>(p) }") +
      Function("Inner <k: float = 0.5> (p) => (q) { q = LeakyRelu<alpha: float = @k>(p) }");
  EXPECT_EQ(Outcome(Parse(text)),
            "inputs x\na = LeakyRelu(x) alpha=0.25\ny = LeakyRelu(a) alpha=0.5\noutputs y\n");
}

TEST(Import, RefusesRecursiveAndOversizedFunctions) {
  const std::string graph = "g (float[2] x) => (float y) { y = local.F0(x) }";
  EXPECT_THAT(Outcome(Parse(graph + Function("F0 (p) => (q) { q = local.F0(p) }"))),
              HasSubstr("'F0' is recursive"));
  std::string doubling = graph + Function("F40 (p) => (q) { q = Neg(p) }");
  for (int k = 0; k < 40; ++k) {
    doubling += Function(absl::StrCat("F", k, " (p) => (q) { r = local.F", k + 1,
                                      "(p)  q = local.F", k + 1, "(r) }"));
  }
  EXPECT_THAT(Outcome(Parse(doubling)), HasSubstr("limit of 4000000 nodes"));
}

TEST(Import, PassesBothBranchesTheSameCapturesAndSharesConstants) {
  const Model model = Import(Parse(R"(g (bool c, float[1] x) => (float y) <float[1] w = {3.0}> {
      y = If(c) <then_branch = t () => (r) { r = Add(late, w) },
                 else_branch = e () => (x) {}>
      late = Neg(x)
  })"))
                          .value();
  const Node& node = model.graph->nodes.at(1);
  const auto branch = [&](const char* name) {
    return ToText(**node.attributes.Find<std::shared_ptr<const Graph>>(name));
  };
  EXPECT_THAT(Outcome(model), HasSubstr("y = If(c, x, late)"));
  EXPECT_EQ(node.attributes.Int("captures"), 2);
  EXPECT_EQ(branch("then_branch"), "inputs x, late\nr = Add(late, float32[1]{3})\noutputs r\n");
  EXPECT_EQ(branch("else_branch"), "inputs x, late\noutputs x\n");
}

TEST(Import, LimitsTheNestingOfSubgraphs) {
  const auto nested = [](int depth) {
    onnx::ModelProto model = Parse(R"(g (bool x) => (bool y) {
        y = If(x) <then_branch = t () => (bool y) { y = Not(x) }, else_branch = e () => (bool x) {}>
    })");
    const onnx::GraphProto level = model.graph();
    onnx::GraphProto* graph = model.mutable_graph();
    for (int k = 1; k < depth; ++k) {
      graph = graph->mutable_node(0)->mutable_attribute(0)->mutable_g();
      *graph->mutable_node(0) = level.node(0);
    }
    return model;
  };
  EXPECT_EQ(Import(nested(kMaxNesting)).status(), OkStatus());
  EXPECT_THAT(Outcome(nested(kMaxNesting + 1)), HasSubstr("nest deeper than the limit"));
}

TEST(Import, BringsOldOperatorsToTheirNewestForm) {
  const std::tuple<int, const char*, const char*> cases[] = {
      {11, "y = ReduceMean<axes=[1]>(x)", "y = ReduceMean(x, int64[1]{1})\n"},
      {11, "y = Unsqueeze<axes=[0, 3]>(x)", "y = Unsqueeze(x, int64[2]{0,3})\n"},
      {9, "y = Slice<starts=[1], ends=[2]>(x)", "y = Slice(x, int64[1]{1}, int64[1]{2})\n"},
      {11, "y, z = Split<split=[1, 1]>(x)", "y, z = Split(x, int64[2]{1,1})\n"},
      {13, "y, z = Split(x)", "y, z = Split(x) num_outputs=2\n"},
      {9, "y, z = TopK<k=2>(x)", "y, z = TopK(x, int64[1]{2})\n"},
      {6, "y = Clip<max=6.0>(x)", "%5 = CastLike(float32[]{6}, x)\ny = Clip(x, %3, %5)\n"},
      {2, "y = Pad<pads=[0, 1, 0, 1]>(x)", "y = Pad(x, int64[4]{0,1,0,1})\n"},
      {11, "y = Softmax<axis=-1>(x)", "y = Softmax(x) axis=-1\n"},
      {11, "y = Softmax(x)", "%2 = Flatten(x) axis=1\n%3 = Softmax(%2)\n%4 = Shape(x)\n"},
      {7, "y = Upsample<scales=[1.0, 2.0]>(x)",
       "y = Resize(x, _, float32[2]{1,2}) mode=nearest coordinate_transformation_mode=asymmetric"},
      {9, "i = Shape(x)  y = Scatter(x, i, x)", "y = ScatterElements(x, i, x)\n"},
      {13, "y = LayerNormalization(x, x)", "y = LayerNormalization(x, x)\n"},
  };
  for (const auto& [opset, nodes, expected] : cases) {
    EXPECT_THAT(Outcome(WithNodes(nodes, opset)), HasSubstr(expected));
  }
}

TEST(Tensors, SurviveEncoding) {
  const Tensor tensor = Tensor::FromInts(DType::kInt16, {3, 1}, std::vector<int64_t>{-1, 2, 300});
  const std::string bytes = EncodeValue({"t", tensor}, ValueKind::kTensor).value();
  const NamedValue decoded =
      DecodeValue(std::as_bytes(std::span(bytes)), ValueKind::kTensor).value();
  EXPECT_EQ(decoded.name, "t");
  ASSERT_EQ(Describe(decoded.value), "int16[3,1]");
  EXPECT_THAT(decoded.value.tensor()->ToInts(), ElementsAre(-1, 2, 300));
}

TEST(Tensors, MustHaveAsMuchDataAsTheirShapeNeeds) {
  onnx::ModelProto proto = Parse("g () => (float w) <float[3] w = {1.0, 2.0}> {}");
  EXPECT_EQ(Outcome(proto), "initializer 'w': its shape needs 3 elements of data, but it has 2");
  onnx::TensorProto& tensor = *proto.mutable_graph()->mutable_initializer(0);
  for (int size : {8, 1 << 20}) {
    tensor.set_raw_data(std::string(size, '\0'));
    EXPECT_THAT(Outcome(proto), HasSubstr("needs 12 bytes"));
  }
  tensor.set_dims(0, 1 << 18);
  EXPECT_THAT(Outcome(proto), HasSubstr("outputs float32[262144]"));
}

class Files : public testing::Test {
 protected:
  ~Files() override { fs::remove_all(root_); }

  std::string Write(const std::string& name, const std::string& bytes) {
    fs::create_directories((root_ / name).parent_path());
    std::ofstream(root_ / name, std::ios::binary) << bytes;
    return (root_ / name).string();
  }

  // A model whose output is two bytes of the file `location`.
  static std::string Referring(const std::string& location, const std::string& offset = "1") {
    onnx::ModelProto proto = Parse("g () => (uint8 w) <uint8[2] w = {0, 0}> {}");
    onnx::TensorProto& tensor = *proto.mutable_graph()->mutable_initializer(0);
    tensor.set_data_location(onnx::TensorProto::EXTERNAL);
    for (const auto& [key, value] :
         {std::pair("location", location), std::pair("offset", offset)}) {
      onnx::StringStringEntryProto& entry = *tensor.add_external_data();
      entry.set_key(key);
      entry.set_value(value);
    }
    return proto.SerializeAsString();
  }

  std::string Load(const std::string& bytes) {
    return Outcome(ImportModel(Write("in/m.onnx", bytes)));
  }

  const fs::path root_ =
      fs::path(testing::TempDir()) / absl::StrCat("ferrite-import-", std::random_device()());
};

TEST_F(Files, ThatAreNotModelsAreToldApart) {
  EXPECT_THAT(Outcome(ImportModel((root_ / "absent.onnx").string())),
              AllOf(HasSubstr("absent.onnx"), HasSubstr("No such file")));
  EXPECT_THAT(Load(""), HasSubstr("is empty"));
  EXPECT_THAT(Load("version https://git-lfs.github.com/spec/v1\n"), HasSubstr("git lfs pull"));
  EXPECT_THAT(Load("some text"), HasSubstr("not an ONNX model"));
  const std::string whole = WithNodes("y = Neg(x)").SerializeAsString();
  EXPECT_THAT(Load(whole.substr(0, whole.size() / 2)), HasSubstr("m.onnx is truncated"));
}

TEST_F(Files, OfExternalDataAreReadAtTheirOffsetAndChecked) {
  Write("in/data/w.bin", "\1\2\3");
  EXPECT_THAT(Load(Referring("data/w.bin")), HasSubstr("uint8[2]{2,3}"));
  EXPECT_THAT(Load(Referring("data/w.bin", "2")), HasSubstr("truncated"));
  EXPECT_THAT(Load(Referring("data/w.bin", "-1")), HasSubstr("invalid offset"));
  EXPECT_THAT(Load(Referring("absent.bin")), HasSubstr("'absent.bin' is missing"));
  const std::string bytes = Referring("data/w.bin");
  EXPECT_THAT(Outcome(ImportModel(std::as_bytes(std::span(bytes)), "")),
              HasSubstr("no existing folder"));
  EXPECT_THAT(Outcome(ImportModel(std::as_bytes(std::span(bytes)), (root_ / "in").string())),
              HasSubstr("uint8[2]{2,3}"));
}

TEST_F(Files, OfExternalDataMustLieUnderTheModelsFolder) {
  const std::string outside = Write("inner/w.bin", "\1\2\3");
  EXPECT_THAT(Load(Referring("../inner/w.bin")), HasSubstr("outside the model's folder"));
  EXPECT_THAT(Load(Referring(outside)), HasSubstr("outside the model's folder"));
  fs::create_symlink(outside, root_ / "in/link.bin");
  EXPECT_THAT(Load(Referring("link.bin")), HasSubstr("outside the model's folder"));
}

TEST_F(Files, MayBeLinksIntoADownloadCache) {
  fs::create_directories(root_ / "snapshot");
  fs::create_symlink(Write("blobs/1", Referring("w.bin")), root_ / "snapshot/m.onnx");
  fs::create_symlink(Write("blobs/2", "\1\2\3"), root_ / "snapshot/w.bin");
  EXPECT_THAT(Outcome(ImportModel((root_ / "snapshot/m.onnx").string())),
              HasSubstr("uint8[2]{2,3}"));
}

}  // namespace
}  // namespace ferrite::importer
