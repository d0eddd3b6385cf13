#include <filesystem>

#include "api/tests/wrapper_support.h"

namespace ferrite {
namespace {

using ::testing::ElementsAre;

TEST(Wrapper, RunsAndItsResultsOutliveTheSession) {
  const Value y = Session(ScaledRelu()).Run({{"x", Row(4, 5)}}).at(0);
  EXPECT_THAT(y.shape(), ElementsAre(1, 2));
  EXPECT_THAT(y.ToVector<float>(), ElementsAre(8, 0));
  EXPECT_THAT([&] { y.data<int32_t>(); },
              FailsWith(FERRITE_ERROR_INVALID, "holds float32, not int32"));
}

TEST(Wrapper, WritesIntoBoundOutputs) {
  const float x[] = {1, 9, -1, 9};
  float y[2] = {};
  NamedValues outputs = {{"y", Value::Borrow(y, {1, 2})}};
  Session(ScaledRelu()).RunInto({{"x", Value::Borrow(x, {1, 2}, {4, 2})}}, outputs);
  EXPECT_THAT(y, ElementsAre(2, 3));
}

TEST(Wrapper, FailuresAreExceptions) {
  EXPECT_THAT([] { Session("absent.onnx"); }, FailsWith(FERRITE_ERROR_NOT_FOUND, "absent.onnx"));
  EXPECT_THAT(
      [] {
        Value::Copy<float>({1, 2, 3}, {2, 2});
      },
      FailsWith(FERRITE_ERROR_INVALID, "4 elements, and 3"));
  EXPECT_THAT([] { Session(ScaledRelu()).Run({}); },
              FailsWith(FERRITE_ERROR_INVALID, "'x' is missing"));
}

TEST(Wrapper, HoldsStringsAndContainers) {
  const Value keys = Value::Copy<std::string>({"a", std::string("b\0c", 3)}, {2});
  const Value list = Value::Sequence({Value::Map(keys, Value::Copy<float>({1, 2}, {2}))});
  const auto [names, numbers] =
      Value::Decode(list.Encode(), FERRITE_VALUE_SEQUENCE).at(0).entries();
  EXPECT_THAT(names.ToVector<std::string>(), ElementsAre("a", std::string("b\0c", 3)));
  EXPECT_THAT(numbers.Convert(FERRITE_INT64).ToVector<int64_t>(), ElementsAre(1, 2));
  EXPECT_THAT(Value::Copy<bool>({true, false}, {2}).ToVector<bool>(), ElementsAre(true, false));
}

TEST(Wrapper, Reorders) {
  const float from[] = {1, 2, 3, 4, 5, 6};
  float to[6] = {};
  Reorder(MakeLayout(FERRITE_FLOAT32, {2, 3}), MakeLayout(FERRITE_FLOAT32, {2, 3}, "ba"))
      .Run(from, to);
  EXPECT_THAT(to, ElementsAre(1, 4, 2, 5, 3, 6));
}

TEST(Wrapper, ASessionKeepsItsLogger) {
  const auto folder = std::filesystem::path(testing::TempDir()) / "ferrite-wrapper-cache";
  std::filesystem::remove_all(folder);
  std::string heard;
  for (int round = 0; round < 2; ++round) {
    Session(ScaledRelu(1), {{{"cache_dir", folder.string()}},
                            Environment([&](int32_t, const char* message) { heard += message; })});
  }
  std::filesystem::remove_all(folder);
  EXPECT_THAT(heard, testing::HasSubstr("using the cached plan"));
}

}  // namespace
}  // namespace ferrite
