// Fails each allocation and each call of a provider in turn. The call must give a status or the
// right result, leak nothing, and leave the session usable.

#include <sys/wait.h>
#include <unistd.h>

#include <cstdio>
#include <cstdlib>
#include <functional>
#include <numeric>

#include "api/ferrite.hpp"
#include "api/tests/faults/allocator.h"
#include "api/tests/faults/failing_provider.h"
#include "gmock/gmock.h"

namespace ferrite {
namespace {

constexpr int64_t kWidth = 32;
constexpr int64_t kSampleStep = 97;
constexpr int kPastTheEnd = 2;
constexpr unsigned kSecondsOfAHang = 60;
constexpr float kSlope = 0.5;

bool IsFull() { return std::getenv("FERRITE_FULL_TESTS") != nullptr; }

// It has a packed weight, an epilogue, a folded constant and a branch.
Graph Model() {
  std::vector<float> weights(kWidth * kWidth);
  for (int64_t k = 0; k < kWidth; ++k) weights[(k * kWidth) + k] = 2;
  Graph negate(21);
  negate.AddNode("Neg", {"the_positive_part"}, {"negated"}).AddOutput("negated");
  Graph keep(21);
  keep.AddNode("Identity", {"the_positive_part"}, {"kept"}).AddOutput("kept");
  Graph graph(21);
  graph.AddInput("x", FERRITE_FLOAT32, {-1, kWidth})
      .AddInput("wanted", FERRITE_BOOL, {})
      .AddConstant("weights_to_transpose", Value::Copy(weights, {kWidth, kWidth}))
      .AddNode("Transpose", {"weights_to_transpose"}, {"w"})
      .AddNode("MatMul", {"x", "w"}, {"product"})
      .AddNode("Relu", {"product"}, {"the_positive_part"})
      .AddNode("If", {"wanted"}, {"y"}, {{"then_branch", &negate}, {"else_branch", &keep}})
      .AddOutput("y");
  return graph;
}

struct Fault {
  const char* name;
  Countdown& countdown;
  bool lasting;
  const char* provider;
  int32_t code;
  // Whether an allocation fails only once for each place in the code, and while loading or
  // compiling only in the provider. A GPU's session takes too long to open for more.
  bool only_places = false;
};

class EachFault : public testing::TestWithParam<Fault> {
 protected:
  EachFault() { std::iota(x_.begin(), x_.end(), -10.0F); }
  ~EachFault() override { std::remove(plan_.c_str()); }

  // These call only the C API, so that no failing allocation is the test's own.
  ferrite_error* Open(ferrite_session** session) const {
    return ferrite_session_open_graph(model_.get(), &options_, session);
  }
  ferrite_error* Run(ferrite_session* session, ferrite_value** y) const {
    ferrite_value* inputs[] = {x_value_.get(), wanted_.get()};
    return ferrite_session_run(session, nullptr, nullptr, inputs, 2, nullptr, y, 1);
  }

  using Opened = std::unique_ptr<ferrite_session, void (*)(ferrite_session*)>;
  Opened Warm(int runs) const {
    ferrite_session* session = nullptr;
    Check(Open(&session));
    for (int k = 0; k < runs; ++k) ExpectWorks(session);
    return {session, ferrite_session_release};
  }

  void ExpectRight(ferrite_value* y) const {
    std::vector<float> expected;
    for (const float x : x_) expected.push_back(-2 * std::max(x, 0.0F));
    EXPECT_EQ(Value::Adopt(y).ToVector<float>(), expected);
  }
  void ExpectWorks(ferrite_session* session) const {
    ferrite_value* y = nullptr;
    Check(Run(session, &y));
    ExpectRight(y);
  }

  // Makes the call with this round's fault, and tells whether it succeeded.
  template <typename Call>
  bool Attempt(const Call& call) {
    const Fault& fault = GetParam();
    CountEachPlaceOnceIn(fault.only_places ? library_ : nullptr);
    fault.countdown.Arm(point_, fault.lasting);
    ferrite_error* error = call();
    struck_ = fault.countdown.Disarm();
    if (error == nullptr) return true;
    EXPECT_TRUE(struck_);
    EXPECT_EQ(ferrite_error_code(error), fault.code) << ferrite_error_message(error);
    ferrite_error_release(error);
    ++failures_;
    return false;
  }

  // Repeats `round` until its Attempt ends before the fault.
  void Sweep(const std::function<void()>& round) {
    // What the process builds once is built here.
    point_ = INT64_MAX;
    round();
    const int64_t every_point_below = GetParam().only_places ? 2 : 200;
    point_ = 0;
    do {
      SCOPED_TRACE(point_);
      const int64_t before = LiveAllocations();
      round();
      ASSERT_EQ(LiveAllocations(), before);
      point_ += IsFull() || point_ < every_point_below ? 1 : kSampleStep;
    } while (struck_ && !HasFailure());
    EXPECT_GT(failures_, 0);
  }

  const Graph model_ = Model();
  const ferrite_entry entries_[2] = {{"provider", GetParam().provider}, {"threads", "1"}};
  const ferrite_session_options options_ = {sizeof(options_), nullptr, entries_, 2};
  const std::string plan_ = testing::TempDir() + "ferrite-faults-" + std::to_string(getpid());
  std::vector<float> x_ = std::vector<float>(2 * kWidth);
  const Value x_value_ = Value::Borrow(x_.data(), {2, kWidth});
  const Value wanted_ = Value::Copy<bool>({true}, {});
  const char* library_ = "ferrite";
  int64_t point_ = 0;
  int64_t failures_ = 0;
  bool struck_ = false;
};

TEST_P(EachFault, WhileLoading) {
  library_ = GetParam().provider;
  Sweep([&] {
    ferrite_session* session = nullptr;
    if (Attempt([&] { return Open(&session); })) ExpectWorks(session);
    ferrite_session_release(session);
  });
}

TEST_P(EachFault, WhileARunCompiles) {
  library_ = GetParam().provider;
  Sweep([&] {
    const Opened session = Warm(0);
    ferrite_value* y = nullptr;
    if (Attempt([&] { return Run(session.get(), &y); })) ExpectRight(y);
    ExpectWorks(session.get());
  });
}

TEST_P(EachFault, InALaterRun) {
  Sweep([&] {
    const Opened session = Warm(1);
    ferrite_value* y = nullptr;
    if (Attempt([&] { return Run(session.get(), &y); })) ExpectRight(y);
    ExpectWorks(session.get());
  });
}

TEST_P(EachFault, WhileSaving) {
  Sweep([&] {
    const Opened session = Warm(1);
    Attempt([&] { return ferrite_session_save(session.get(), plan_.c_str()); });
    ExpectWorks(session.get());
    ExpectWorks(Session(plan_, {{{"threads", "1"}}}).get());
  });
}

TEST_P(EachFault, WhileOpeningAPlan) {
  library_ = GetParam().provider;
  Check(ferrite_session_save(Warm(1).get(), plan_.c_str()));
  const ferrite_entry entries[] = {entries_[0], entries_[1], {"trust_plan", "1"}};
  const ferrite_session_options options = {sizeof(options), nullptr, entries, 3};
  Sweep([&] {
    ferrite_session* session = nullptr;
    if (Attempt([&] { return ferrite_session_open(plan_.c_str(), &options, &session); }))
      ExpectWorks(session);
    ferrite_session_release(session);
  });
}

TEST_P(EachFault, WhileReporting) {
  const int64_t sizes[] = {2, kWidth};
  const ferrite_shape shapes[] = {{sizes, 2}, {nullptr, 0}};
  Sweep([&] {
    const Opened session = Warm(GetParam().code == FERRITE_ERROR_EXHAUSTED ? 1 : 0);
    ferrite_blob* json = nullptr;
    if (Attempt(
            [&] { return ferrite_session_prepare(session.get(), nullptr, shapes, 2, &json); })) {
      EXPECT_THAT(ferrite_blob_data(json), testing::HasSubstr("\"steps\""));
    }
    ferrite_blob_release(json);
  });
}

std::vector<Fault> Faults() {
  Countdown& allocations = AllocationCountdown();
  constexpr const char* kFailing = FAILING_PROVIDER_PATH;
  return {
      {"OneAllocation", allocations, false, "cpu", FERRITE_ERROR_EXHAUSTED},
      {"EveryLaterAllocation", allocations, true, kFailing, FERRITE_ERROR_EXHAUSTED},
      {"OneCall", ProviderCountdown(), false, kFailing, FERRITE_ERROR_UNAVAILABLE},
      {"EveryLaterCall", ProviderCountdown(), true, kFailing, FERRITE_ERROR_UNAVAILABLE},
#ifdef WITH_VULKAN
      {"AllocationsInVulkan", allocations, true, "vulkan", FERRITE_ERROR_EXHAUSTED, true},
#endif
#ifdef WITH_D3D12
      {"AllocationsInD3d12", allocations, true, "d3d12", FERRITE_ERROR_EXHAUSTED, true},
#endif
  };
}

INSTANTIATE_TEST_SUITE_P(, EachFault, testing::ValuesIn(Faults()),
                         [](const auto& each) { return each.param.name; });

// The tests above begin once the process has built what it builds once, such as ONNX's schemas.
TEST(FirstSession, FailingWhileTheProcessSetsUpSpoilsNoLaterSession) {
  GTEST_FLAG_SET(death_test_style, "threadsafe");  // So the statement starts in a new process.
  const auto exit_status_at = [](const Graph& model, int64_t point) {
    const ferrite_entry entry = {"threads", "1"};
    const ferrite_session_options options = {sizeof(options), nullptr, &entry, 1};
    std::vector<float> x(kWidth, 1);
    const NamedValues inputs = {{"x", Value::Borrow(x.data(), {1, kWidth})},
                                {"wanted", Value::Copy<bool>({true}, {})}};
    ferrite_session* session = nullptr;
    CountEachPlaceOnceIn("ferrite");
    AllocationCountdown().Arm(point, /*lasting=*/false);
    ferrite_error_release(ferrite_session_open_graph(model.get(), &options, &session));
    if (!AllocationCountdown().Disarm()) return kPastTheEnd;
    const Value y = Session(model, {{{"threads", "1"}}}).Run(inputs).front();
    return y.ToVector<float>() == std::vector<float>(kWidth, -2) ? 0 : 1;
  };
  const auto sweep = [&] {
    const Graph model = Model();
    for (int64_t point = 0;; point += IsFull() ? 1 : kSampleStep) {
      if (fork() == 0) {
        alarm(kSecondsOfAHang);
        _exit(exit_status_at(model, point));
      }
      int status = 0;
      wait(&status);
      if (status == 0) continue;
      std::fprintf(stderr, "at point %ld", point);
      _exit(point > 0 && WIFEXITED(status) && WEXITSTATUS(status) == kPastTheEnd ? 0 : 1);
    }
  };
  EXPECT_EXIT(sweep(), testing::ExitedWithCode(0), "^at point [0-9]+$");
}

TEST(GraphBuilder, ACallThatRanOutOfMemoryCanBeMadeAgain) {
  const int64_t shape[] = {2};
  const Value addend = Value::Copy<float>({10, 20}, {2});
  const char* const names[] = {"an_input_with_a_long_name", "addend", "sum", "y"};
  const ferrite_attribute slope = {"alpha", FERRITE_ATTRIBUTE_FLOAT, &kSlope, 1};
  const ferrite_node add = {sizeof(add), "Add", names, 2, names + 2, 1};
  const ferrite_node leak = {sizeof(leak), "LeakyRelu", names + 2, 1, names + 3, 1, &slope, 1};
  const Value x = Value::Copy<float>({-14, 1}, {2});
  CountEachPlaceOnceIn(nullptr);
  int failures = 0;
  for (int64_t point = 0, struck = 1; struck != 0 && !HasFailure(); ++point) {
    SCOPED_TRACE(point);
    ferrite_graph* graph = nullptr;
    const std::function<ferrite_error*()> calls[] = {
        [&] { return ferrite_graph_create(21, &graph); },
        [&] { return ferrite_graph_add_input(graph, names[0], FERRITE_FLOAT32, 1, shape); },
        [&] { return ferrite_graph_add_constant(graph, names[1], addend.get()); },
        [&] { return ferrite_graph_add_node(graph, &add); },
        [&] { return ferrite_graph_add_node(graph, &leak); },
        [&] { return ferrite_graph_add_output(graph, names[3]); }};
    struck = 0;
    for (const auto& call : calls) {
      AllocationCountdown().Arm(point, /*lasting=*/true);
      ferrite_error* error = call();
      struck += AllocationCountdown().Disarm() ? 1 : 0;
      if (error == nullptr) continue;
      ++failures;
      EXPECT_EQ(ferrite_error_code(error), FERRITE_ERROR_EXHAUSTED);
      ferrite_error_release(error);
      Check(call());
    }
    ferrite_session* session = nullptr;
    Check(ferrite_session_open_graph(graph, nullptr, &session));
    ferrite_value* const input = x.get();
    ferrite_value* y = nullptr;
    Check(ferrite_session_run(session, nullptr, nullptr, &input, 1, nullptr, &y, 1));
    EXPECT_THAT(Value::Adopt(y).ToVector<float>(), testing::ElementsAre(-4 * kSlope, 21));
    ferrite_session_release(session);
    ferrite_graph_release(graph);
  }
  EXPECT_GT(failures, 0);
}

}  // namespace
}  // namespace ferrite
