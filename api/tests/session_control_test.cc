// Progress, cancelled loads, extra outputs and trimming.

#include <algorithm>
#include <cstdio>

#include "api/tests/heap.h"
#include "api/tests/wrapper_support.h"

namespace ferrite {
namespace {

using ::testing::ElementsAre;

TEST(LoadProgress, RisesToOneAndEachReportCanCancel) {
  std::vector<double> fractions;
  Session(ScaledRelu(1),
          {.progress = [&](const char*, double fraction) { fractions.push_back(fraction); }});
  ASSERT_GT(fractions.size(), 4U);
  EXPECT_EQ(std::ranges::adjacent_find(fractions, std::greater_equal()), fractions.end());
  EXPECT_EQ(fractions.front(), 0);
  EXPECT_EQ(fractions.back(), 1);

  for (const double stop : fractions) {
    const Cancel cancel;
    const auto watch = [&](const char*, double fraction) {
      EXPECT_LE(fraction, stop);
      if (fraction == stop) cancel.Trigger();
    };
    EXPECT_THAT([&] { Session(ScaledRelu(1), {.cancel = &cancel, .progress = watch}); },
                FailsWith(FERRITE_ERROR_CANCELLED, "the load was cancelled"));
  }
}

TEST(RunProgress, IsReportedOnlyWhileCompilingWhichCanBeCancelled) {
  const Session session(ScaledRelu());
  const Cancel cancel;
  const RunOptions stopping = {.cancel = &cancel,
                               .progress = [&](const char*, double) { cancel.Trigger(); }};
  EXPECT_THAT(
      [&] {
        session.Run({{"x", Row(1, 1)}}, stopping);
      },
      FailsWith(FERRITE_ERROR_CANCELLED, "the run was cancelled"));
  EXPECT_THAT(
      [&] {
        session.Prepare({{1, 2}}, stopping);
      },
      FailsWith(FERRITE_ERROR_CANCELLED, "the compilation was cancelled"));
  EXPECT_EQ(session.counters().device_compilations, 0U);

  double last = -1;
  const RunOptions watching = {.progress = [&](const char*, double fraction) { last = fraction; }};
  session.Run({{"x", Row(1, 1)}}, watching);
  EXPECT_EQ(std::exchange(last, -1), 1);
  session.Run({{"x", Row(1, 1)}}, watching);
  EXPECT_EQ(last, -1);
}

std::vector<std::string> OutputsAndMakers(const Session& session) {
  std::vector<std::string> all;
  for (const ferrite_port& port : session.outputs())
    all.push_back(std::string(port.name) + ":" + port.node + ":" + port.op);
  return all;
}

TEST(ExtraOutputs, FollowTheModelsOwnInTheOrderOfTheGraph) {
  const Session session(
      ScaledRelu(), {{{"extra_output", "scaled"}, {"extra_output", "y"}, {"extra_output", "w"}}});
  EXPECT_THAT(OutputsAndMakers(session), ElementsAre("y:clip:Relu", "w::", "scaled:scale:Mul"));
  const std::vector<Value> results = session.Run({{"x", Row(1, 1)}});
  EXPECT_THAT(results[0].ToVector<float>(), ElementsAre(2, 0));
  EXPECT_THAT(results[2].ToVector<float>(), ElementsAre(2, -3));
  EXPECT_THAT(
      [] {
        Session(ScaledRelu(), {{{"extra_output", "scald"}}});
      },
      FailsWith(FERRITE_ERROR_INVALID, "did you mean 'scaled'?"));
}

TEST(ExtraOutputs, ComeFromAPlanWhetherOrNotItHasThem) {
  const std::string path = testing::TempDir() + "ferrite-extra.fplan";
  for (const char* saved_with : {"0", "1"}) {
    Session(ScaledRelu(1), {{{"all_outputs", saved_with}}}).Save(path);
    const Session session(path, {{{"all_outputs", "1"}, {"trust_plan", "1"}}});
    EXPECT_THAT(OutputsAndMakers(session), ElementsAre("y:clip:Relu", "scaled:scale:Mul"));
    EXPECT_THAT(session.Run({{"x", Row(1, 2)}})[1].ToVector<float>(), ElementsAre(2, -6));
    EXPECT_STREQ(session.model_info().graph_name, "graph");
  }
  std::remove(path.c_str());
}

TEST(Trim, FreesWhatALargeRunLeft) {
  constexpr int64_t kRows = 1 << 20;
  const Session session(ScaledRelu());
  const Value x = Value::Zeros(FERRITE_FLOAT32, {kRows, 2});
  session.Run({{"x", x}});
  const int64_t before = HeapBytes();
  session.Trim();
  EXPECT_LE(HeapBytes() + (kRows * 2 * int64_t{sizeof(float)}), before);
  EXPECT_THAT(session.Run({{"x", Row(1, -1)}})[0].ToVector<float>(), ElementsAre(2, 3));
}

}  // namespace
}  // namespace ferrite
