// Fails each allocation and each call of a provider in turn. The call must give a status or the
// right result, leak nothing, and leave the session usable.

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
    const bool is_full = std::getenv("FERRITE_FULL_TESTS") != nullptr;
    constexpr int64_t kEveryPointBelow = 200;
    constexpr int64_t kSampleStep = 97;
    point_ = 0;
    do {
      SCOPED_TRACE(point_);
      const int64_t before = LiveAllocations();
      round();
      ASSERT_EQ(LiveAllocations(), before);
      point_ += is_full || point_ < kEveryPointBelow ? 1 : kSampleStep;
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
  int64_t point_ = 0;
  int64_t failures_ = 0;
  bool struck_ = false;
};

TEST_P(EachFault, WhileLoading) {
  Sweep([&] {
    ferrite_session* session = nullptr;
    if (Attempt([&] { return Open(&session); })) ExpectWorks(session);
    ferrite_session_release(session);
  });
}

TEST_P(EachFault, WhileARunCompiles) {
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

INSTANTIATE_TEST_SUITE_P(, EachFault,
                         testing::Values(Fault{"OneAllocation", AllocationCountdown(), false, "cpu",
                                               FERRITE_ERROR_EXHAUSTED},
                                         Fault{"EveryLaterAllocation", AllocationCountdown(), true,
                                               FAILING_PROVIDER_PATH, FERRITE_ERROR_EXHAUSTED},
                                         Fault{"OneCall", ProviderCountdown(), false,
                                               FAILING_PROVIDER_PATH, FERRITE_ERROR_UNAVAILABLE},
                                         Fault{"EveryLaterCall", ProviderCountdown(), true,
                                               FAILING_PROVIDER_PATH, FERRITE_ERROR_UNAVAILABLE}),
                         [](const auto& each) { return each.param.name; });

}  // namespace
}  // namespace ferrite
