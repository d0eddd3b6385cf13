#include <cfenv>
#include <chrono>
#include <cmath>
#include <memory>
#include <string>
#include <thread>
#include <utility>
#include <vector>

#include "api/tests/support.h"
#include "gmock/gmock.h"

namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;

// ONNX's wire form, for numbers and lengths below 16384.
std::string Varint(size_t value) {
  if (value < 128) return {static_cast<char>(value)};
  return {static_cast<char>(value | 128), static_cast<char>(value >> 7)};
}
std::string Number(size_t field, size_t value) { return Varint(field << 3) + Varint(value); }
std::string Nested(size_t field, const std::string& bytes) {
  return Varint((field << 3) | 2) + Varint(bytes.size()) + bytes;
}

// sum = a + b and quotient = a / b, all float32[n,2].
std::string ModelBytes() {
  const auto port = [](size_t field, const char* name) {
    const std::string shape = Nested(1, Nested(2, "n")) + Nested(1, Number(1, 2));
    return Nested(field, Nested(1, name) + Nested(2, Nested(1, Number(1, 1) + Nested(2, shape))));
  };
  const auto node = [](const char* op, const char* output) {
    return Nested(1, Nested(1, "a") + Nested(1, "b") + Nested(2, output) + Nested(4, op));
  };
  const std::string graph = node("Add", "sum") + node("Div", "quotient") + port(11, "a") +
                            port(11, "b") + port(12, "sum") + port(12, "quotient");
  return Number(1, 8) + Nested(7, graph) + Nested(8, Number(2, 17)) +
         Nested(14, Nested(1, "colour") + Nested(2, "rust"));
}

// Negates a, and carries on doing so in a Loop with neither a count nor a condition.
std::string EndlessModelBytes() {
  const auto port = [](size_t field, const char* name, size_t dtype) {
    return Nested(field, Nested(1, name) + Nested(2, Nested(1, Number(1, dtype))));
  };
  const std::string body = Nested(1, Nested(1, "x") + Nested(2, "y") + Nested(4, "Neg")) +
                           port(11, "i", 7) + port(11, "go", 9) + port(11, "x", 1) +
                           port(12, "go", 9) + port(12, "y", 1);
  const std::string loop = Nested(1, "") + Nested(1, "") + Nested(1, "a") + Nested(2, "sum") +
                           Nested(4, "Loop") +
                           Nested(5, Nested(1, "body") + Nested(6, body) + Number(20, 5));
  const std::string graph =
      Nested(1, loop) + port(11, "a", 1) + port(11, "b", 1) + port(12, "sum", 1);
  return Number(1, 8) + Nested(7, graph) + Nested(8, Number(2, 17));
}

class CApi : public testing::Test {
 protected:
  void SetUp() override { ASSERT_EQ(Open({}).message, ""); }
  void TearDown() override { ferrite_session_release(session_); }

  Outcome Open(const std::vector<ferrite_entry>& entries,
               const ferrite_environment* environment = nullptr,
               const std::string& model = ModelBytes()) {
    ferrite_session_release(std::exchange(session_, nullptr));
    const ferrite_session_options options = {sizeof(options), environment, entries.data(),
                                             entries.size()};
    return ferrite_session_open_memory(model.data(), model.size(), nullptr, &options, &session_);
  }

  Outcome Run(const char* name, ferrite_value** output, const ferrite_run_options& options) {
    ferrite_value* const inputs[] = {a_.get(), b_.get()};
    return ferrite_session_run(session_, &options, nullptr, inputs, 2, &name, output, 1);
  }

  Floats Result(const char* name, const ferrite_run_options& options = kDefaults) {
    ferrite_value* output = nullptr;
    EXPECT_EQ(Run(name, &output, options).message, "");
    return Elements(Own(output));
  }

  Outcome Refusal(const ferrite_run_options& options = kDefaults) {
    ferrite_value* output = nullptr;
    Outcome outcome = Run("sum", &output, options);
    EXPECT_EQ(output, nullptr);
    return outcome;
  }

  uint64_t GraphCompilations() {
    ferrite_counters counters = {sizeof(counters)};
    EXPECT_SUCCEEDS(ferrite_session_counters(session_, &counters));
    return counters.graph_compilations;
  }

  static constexpr ferrite_run_options kDefaults = {sizeof(ferrite_run_options)};
  ferrite_session* session_ = nullptr;
  Floats a_data_ = {1, 2, 3, 4};
  Floats b_data_ = {4, 8, 2, 1};
  Value a_ = Borrow(a_data_.data(), {2, 2});
  Value b_ = Borrow(b_data_.data(), {2, 2});
};

TEST_F(CApi, OnlyFlaggedOutputsStayOnTheDevice) {
  ASSERT_EQ(Open({{"provider", "reference"}}).message, "");
  const uint8_t keep[] = {1, 0, 0};
  const ferrite_run_options options = {.struct_size = sizeof(options), .keep_on_device = keep};
  const char* const names[] = {"sum", "sum", "quotient"};
  ferrite_value* const inputs[] = {a_.get(), b_.get()};
  ferrite_value* outputs[3] = {};
  EXPECT_SUCCEEDS(ferrite_session_run(session_, &options, nullptr, inputs, 2, names, outputs, 3));
  const Value kept = Own(outputs[0]);
  EXPECT_THAT(Elements(Own(outputs[1])), ElementsAre(5, 10, 5, 5));
  EXPECT_THAT(Elements(Own(outputs[2])), ElementsAre(0.25, 0.25, 1.5, 4));
  EXPECT_STREQ(ferrite_tensor_provider(kept.get()), "reference");
  EXPECT_EQ(ferrite_tensor_provider(a_.get()), nullptr);

  ferrite_tensor_info info = {sizeof(info)};
  EXPECT_SUCCEEDS(ferrite_tensor_describe(kept.get(), &info));
  EXPECT_THAT(Ints(info.shape, info.shape + info.rank), ElementsAre(2, 2));
  EXPECT_EQ(info.data, nullptr);
  ferrite_value* copy = nullptr;
  EXPECT_SUCCEEDS(ferrite_tensor_convert(kept.get(), FERRITE_FLOAT32, &copy));
  EXPECT_THAT(Elements(Own(copy)), ElementsAre(5, 10, 5, 5));
  ferrite_blob* bytes = nullptr;
  EXPECT_SUCCEEDS(ferrite_value_encode(FERRITE_VALUE_TENSOR, kept.get(), nullptr, &bytes));
  EXPECT_SUCCEEDS(ferrite_value_decode(FERRITE_VALUE_TENSOR, ferrite_blob_data(bytes),
                                       ferrite_blob_size(bytes), &copy, nullptr));
  ferrite_blob_release(bytes);
  EXPECT_THAT(Elements(Own(copy)), ElementsAre(5, 10, 5, 5));
}

TEST_F(CApi, ABoundOutputMustBeOnTheHost) {
  ASSERT_EQ(Open({{"provider", "reference"}}).message, "");
  ferrite_value* bound = nullptr;
  EXPECT_SUCCEEDS(ferrite_session_upload(session_, a_.get(), &bound));
  const Value uploaded = Own(bound);
  EXPECT_THAT(Run("sum", &bound, kDefaults).message,
              HasSubstr("'sum' is bound to a device tensor"));
  const uint8_t keep = 1;
  bound = a_.get();
  EXPECT_THAT(
      Run("sum", &bound, {.struct_size = sizeof(kDefaults), .keep_on_device = &keep}).message,
      HasSubstr("cannot both stay on its device and be bound"));
}

TEST_F(CApi, DescribesPortsAndMetadata) {
  ASSERT_EQ(ferrite_session_input_count(session_), 2U);
  const ferrite_port& b = *ferrite_session_input(session_, 1);
  EXPECT_STREQ(b.name, "b");
  EXPECT_STREQ(b.type, "float32[n,2]");
  EXPECT_THAT(Ints(b.shape, b.shape + b.rank), ElementsAre(-1, 2));
  EXPECT_STREQ(b.dim_names[0], "n");
  EXPECT_EQ(ferrite_session_output(session_, 2), nullptr);
  const size_t last = ferrite_session_metadata_count(session_) - 1;
  EXPECT_STREQ(ferrite_session_metadata(session_, last)->value, "rust");
}

TEST_F(CApi, TakesInputsByNameAndGivesOutputsThatOutliveTheSession) {
  const char* const names[] = {"b", "a"};
  ferrite_value* const inputs[] = {b_.get(), a_.get()};
  ferrite_value* outputs[2] = {};
  EXPECT_SUCCEEDS(ferrite_session_run(session_, nullptr, names, inputs, 2, nullptr, outputs, 2));
  ferrite_session_release(std::exchange(session_, nullptr));
  EXPECT_THAT(Elements(Own(outputs[0])), ElementsAre(5, 10, 5, 5));
  EXPECT_THAT(Elements(Own(outputs[1])), ElementsAre(0.25, 0.25, 1.5, 4));
}

TEST_F(CApi, ABorrowedTensorFollowsItsMemoryAndItsStrides) {
  a_ = Borrow(&a_data_[3], {2, 2}, {-1, -2});
  a_data_[0] = 100;
  EXPECT_THAT(Result("sum"), ElementsAre(8, 10, 5, 101));
}

TEST_F(CApi, WritesIntoABoundOutputAndNowhereElse) {
  Floats memory(6, -1);
  const Value bound = Borrow(memory.data(), {2, 2}, {3, 1});
  ferrite_value* output = bound.get();
  EXPECT_EQ(Run("sum", &output, kDefaults).message, "");
  EXPECT_THAT(memory, ElementsAre(5, 10, -1, 5, 5, -1));

  const Value small = Borrow(memory.data(), {1, 2});
  output = small.get();
  EXPECT_EQ(Run("sum", &output, kDefaults).message,
            "output 'sum': the result is float32[2,2], but the bound tensor is float32[1,2]");
}

TEST_F(CApi, AFailedRunNamesTheCauseAndLeavesTheSessionUsable) {
  const Value good = std::exchange(b_, nullptr);
  EXPECT_EQ(Refusal().message, "input 'b' is missing: expected float32[n,2]");
  b_ = Borrow(b_data_.data(), {4});
  EXPECT_EQ(Refusal().message, "input 'b': expected float32[n,2], got float32[4]");
  b_ = good;
  ferrite_value* output = nullptr;
  EXPECT_THAT(Run("summ", &output, kDefaults).message, HasSubstr("did you mean 'sum'?"));
  EXPECT_THAT(Result("sum"), ElementsAre(5, 10, 5, 5));
}

TEST_F(CApi, StopsWhenCancelledOrPastItsDeadline) {
  ferrite_cancel* cancel = nullptr;
  EXPECT_SUCCEEDS(ferrite_cancel_create(&cancel));
  ferrite_run_options options = {sizeof(options), cancel, INFINITY};
  EXPECT_THAT(Result("sum", options), ElementsAre(5, 10, 5, 5));
  ferrite_cancel_trigger(cancel);
  EXPECT_EQ(Refusal(options).code, FERRITE_ERROR_CANCELLED);
  ferrite_cancel_release(cancel);
  EXPECT_EQ(Refusal({sizeof(options), nullptr, 1e-12}).code, FERRITE_ERROR_DEADLINE);
  EXPECT_EQ(Refusal({sizeof(options), nullptr, NAN}).code, FERRITE_ERROR_INVALID);
}

TEST_F(CApi, StopsARunThatWouldNeverEnd) {
  ASSERT_EQ(Open({}, nullptr, EndlessModelBytes()).message, "");
  EXPECT_EQ(Refusal({sizeof(kDefaults), nullptr, 0.05}).message, "the run passed its deadline");

  ferrite_cancel* cancel = nullptr;
  EXPECT_SUCCEEDS(ferrite_cancel_create(&cancel));
  std::thread canceller([cancel] {
    std::this_thread::sleep_for(std::chrono::milliseconds(20));
    ferrite_cancel_trigger(cancel);
  });
  EXPECT_EQ(Refusal({sizeof(kDefaults), cancel}).message, "the run was cancelled");
  canceller.join();
  ferrite_cancel_release(cancel);
}

TEST_F(CApi, ProfilesOnTheProviderThatWasNamed) {
  ASSERT_EQ(Open({{"provider", "reference"}}).message, "");
  using Names = std::vector<std::string>;
  Names providers;
  const auto record = [](void* user, const ferrite_step_time* step) {
    static_cast<Names*>(user)->push_back(step->provider);
  };
  Result("sum", {.struct_size = sizeof(kDefaults), .profile = record, .profile_user = &providers});
  EXPECT_FALSE(providers.empty());
  EXPECT_THAT(providers, testing::Each("reference"));
}

TEST_F(CApi, FixedShapesAreCompiledAtLoad) {
  EXPECT_EQ(GraphCompilations(), 0U);
  ASSERT_EQ(Open({{"dim.n", "2"}}).message, "");
  EXPECT_EQ(GraphCompilations(), 1U);
  Result("sum");
  EXPECT_EQ(GraphCompilations(), 1U);
}

TEST_F(CApi, RunsMayOverlap) {
  std::vector<std::jthread> threads;
  for (int k = 0; k < 4; ++k) {
    threads.emplace_back([this] {
      for (int run = 0; run < 200; ++run) ASSERT_EQ(Result("sum"), Floats({5, 10, 5, 5}));
    });
  }
}

TEST_F(CApi, NeitherUsesNorChangesTheCallersFloatingPointState) {
  b_data_ = {0, 8, 2, 3};
  std::fesetround(FE_TOWARDZERO);
  std::feclearexcept(FE_ALL_EXCEPT);
  const Floats quotient = Result("quotient");
  EXPECT_EQ(std::fetestexcept(FE_ALL_EXCEPT), 0);
  EXPECT_EQ(std::fegetround(), FE_TOWARDZERO);
  std::fesetround(FE_TONEAREST);
  EXPECT_THAT(quotient, ElementsAre(INFINITY, 0.25, 1.5, 0x1.555556p0));
}

TEST_F(CApi, LogsThroughTheCallback) {
  std::string log;
  const ferrite_environment_options options = {
      .struct_size = sizeof(options),
      .log = [](void* user, int32_t,
                const char* line) { *static_cast<std::string*>(user) += line; },
      .log_user = &log};
  ferrite_environment* environment = nullptr;
  EXPECT_SUCCEEDS(ferrite_environment_create(&options, &environment));
  EXPECT_EQ(Open({}, environment).message, "");
  ferrite_environment_release(environment);
  ferrite_session_release(std::exchange(session_, nullptr));
  EXPECT_THAT(log, HasSubstr("provider 'cpu' opened"));
}

TEST_F(CApi, ATensorSurvivesThePbForm) {
  ferrite_blob* bytes = nullptr;
  ferrite_blob* name = nullptr;
  ferrite_value* decoded = nullptr;
  EXPECT_SUCCEEDS(ferrite_value_encode(FERRITE_VALUE_TENSOR,
                                       Borrow(a_data_.data(), {2, 2}, {1, 2}).get(), "t", &bytes));
  EXPECT_SUCCEEDS(ferrite_value_decode(FERRITE_VALUE_TENSOR, ferrite_blob_data(bytes),
                                       ferrite_blob_size(bytes), &decoded, &name));
  EXPECT_THAT(Elements(Own(decoded)), ElementsAre(1, 3, 2, 4));
  EXPECT_STREQ(ferrite_blob_data(name), "t");
  ferrite_blob_release(bytes);
  ferrite_blob_release(name);
}

TEST(CApiErrors, HaveACodeAndAMessage) {
  ferrite_session* session = nullptr;
  EXPECT_EQ(Outcome(ferrite_session_open("no.onnx", nullptr, &session)).code,
            FERRITE_ERROR_NOT_FOUND);
  EXPECT_EQ(Outcome(ferrite_session_open(nullptr, nullptr, &session)).message, "'path' is null");
  EXPECT_EQ(session, nullptr);
}

}  // namespace
