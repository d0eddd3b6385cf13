// What holds on an application's device in every graphics API.

#include <bit>
#include <chrono>
#include <cstdio>
#include <future>

#include "api/ferrite.hpp"
#include "api/tests/interop/fixture.h"

namespace {

using ::testing::ElementsAre;

// Long enough for a compiled run that did not wait to finish. A right one passes however slow.
constexpr std::chrono::milliseconds kHeadStart{300};

Floats Downloaded(const Value& matrix) {
  ferrite_value* copy = nullptr;
  EXPECT_SUCCEEDS(ferrite_tensor_download(matrix.get(), &copy));
  return Elements(Own(copy));
}

TEST_F(Interop, KernelsUseTheApplicationsBuffersWhereTheyLie) {
  ASSERT_EQ(OpenSquare().message, "");
  const Value x = Import(256, {1, 3});
  const Value y = Import(1024, {1, 3});
  EXPECT_STREQ(ferrite_tensor_provider(x.get()), application_->provider());
  Write(1020, {9, 9, 9, 9, 9, 9});
  Write(256, {1, 2, 3});
  ASSERT_EQ(Run({x}, {y}).message, "");
  EXPECT_THAT(Read(1020, 6), ElementsAre(9, -1, -4, -9, 9, 9));

  const ferrite_counters before = Counters();
  Write(256, {4, 5, 6});
  ASSERT_EQ(Run({x}, {y}).message, "");
  EXPECT_THAT(Read(1024, 3), ElementsAre(-16, -25, -36));
  EXPECT_EQ(BytesThroughHost(), 0);
  // A copy on the device would be another submission.
  EXPECT_EQ(Counters().device_submissions, before.device_submissions + 1);
  EXPECT_EQ(Counters().device_recordings, before.device_recordings);
  EXPECT_EQ(Counters().device_allocations, before.device_allocations);
}

// The parameter is the operator that falls back to the CPU, if any.
class Ordered : public Interop, public testing::WithParamInterface<const char*> {};

TEST_P(Ordered, TheInputIsReadOnlyAfterWorkThatIsSubmittedDuringTheRun) {
  const std::string key = std::string("exclude.") + application_->provider();
  const bool falls_back = GetParam() != nullptr;
  if (falls_back) entries_.push_back({key.c_str(), GetParam()});
  ASSERT_EQ(OpenSquare().message, "");
  const Value x = Import(0, {1, 2});
  const Value y = Import(256, {1, 2});
  Write(0, {1, 1});
  ASSERT_EQ(Run({x}, {y}).message, "");

  for (const Application::Point signal : {Application::Point{kDone, 1}, {kReady, 21}}) {
    const uint64_t ready = signal.timeline == kDone ? 10 : 20;
    const auto fresh = static_cast<float>(ready);
    run_.application_sync = application_->Sync({kReady, ready}, signal);
    std::future<Outcome> run = std::async(std::launch::async, [&] { return Run({x}, {y}); });
    EXPECT_EQ(run.wait_for(kHeadStart), std::future_status::timeout);
    EXPECT_LT(application_->ValueOf(signal.timeline), signal.value);
    // This goes to the queue that the run uses, which the run must therefore have left free.
    application_->Write(0, {fresh, 3}, {kReady, ready});
    EXPECT_EQ(run.get().message, "");
    EXPECT_EQ(application_->ValueOf(signal.timeline), signal.value);
    EXPECT_THAT(Read(256, 2), ElementsAre(-fresh * fresh, -9));
  }
  EXPECT_EQ(BytesThroughHost() > 0, falls_back);
}

INSTANTIATE_TEST_SUITE_P(Fallback, Ordered, testing::Values(nullptr, "Mul", "Neg", "Mul,Neg"));

TEST_F(Interop, ARunThatFailsStillSignalsAndTheNextOneWorks) {
  ASSERT_EQ(Open({"x", "i"}, {{"Gather", {"x", "i"}, "y"}}, {"y"}).message, "");
  const Value x = Import(0, {3});
  const Value i = Import(256, {1}, FERRITE_INT32);
  const Value y = Import(512, {1});
  Write(0, {5, 6, 7});
  uint64_t turn = 0;
  const auto run = [&](int32_t index, const std::vector<Value>& inputs, const Value& output) {
    application_->Write(256, {std::bit_cast<float>(index)}, {kReady, ++turn});
    run_.application_sync = application_->Sync({kReady, turn}, {kDone, turn});
    Outcome outcome = Run(inputs, {output});
    EXPECT_EQ(application_->ValueOf(kDone), turn) << outcome.message;
    return outcome;
  };
  ExpectError(run(3, {x, i}, y), FERRITE_ERROR_INVALID, "index 3 is outside");
  ExpectError(run(0, {x}, y), FERRITE_ERROR_INVALID, "input 'i' is missing");
  ExpectError(run(0, {x, i}, Import(512, {2})), FERRITE_ERROR_INVALID,
              "the result is float32[1], but the bound tensor is float32[2]");
  run_.deadline_seconds = -1;
  ExpectError(run(0, {x, i}, y), FERRITE_ERROR_INVALID, "deadline_seconds");
  run_.deadline_seconds = 0;
  EXPECT_EQ(run(2, {x, i}, y).message, "");
  EXPECT_THAT(Read(512, 1), ElementsAre(7));
}

TEST_F(Interop, CancellationAndTheDeadlineEndAWaitThatIsNeverAnswered) {
  ASSERT_EQ(OpenSquare().message, "");
  const Value x = Import(0, {2});
  const Value y = Import(256, {2});
  Write(256, {8, 8});
  run_.application_sync = application_->Sync({kReady, 1}, {kDone, 1});
  run_.deadline_seconds = 0.02;
  EXPECT_EQ(Run({x}, {y}).code, FERRITE_ERROR_DEADLINE);
  EXPECT_EQ(application_->ValueOf(kDone), 1);

  ferrite_cancel* cancel = nullptr;
  EXPECT_SUCCEEDS(ferrite_cancel_create(&cancel));
  run_ = {.struct_size = sizeof(run_),
          .cancel = cancel,
          .application_sync = application_->Sync({kReady, 1}, {kDone, 2})};
  std::future<Outcome> run = std::async(std::launch::async, [&] { return Run({x}, {y}); });
  EXPECT_EQ(run.wait_for(kHeadStart), std::future_status::timeout);
  ferrite_cancel_trigger(cancel);
  EXPECT_EQ(run.get().code, FERRITE_ERROR_CANCELLED);
  EXPECT_EQ(application_->ValueOf(kDone), 2);
  EXPECT_THAT(Read(256, 2), ElementsAre(8, 8));

  // On one timeline the signal may not overtake the application's.
  run_.application_sync = application_->Sync({kReady, 1}, {kReady, 2});
  run = std::async(std::launch::async, [&] { return Run({x}, {y}); });
  EXPECT_EQ(run.wait_for(kHeadStart), std::future_status::timeout);
  application_->Write(0, {1, 1}, {kReady, 1});
  EXPECT_EQ(run.get().code, FERRITE_ERROR_CANCELLED);
  EXPECT_EQ(application_->ValueOf(kReady), 2);
  ferrite_cancel_release(cancel);
}

TEST_F(Interop, AnOutputMayOverlapAnInput) {
  ASSERT_EQ(Open({"x"}, {{"Transpose", {"x"}, "y"}}, {"y"}).message, "");
  // More than one workgroup, so that writing in place would go wrong.
  constexpr int kSide = 24;
  Floats values(size_t{kSide} * kSide);
  Floats transposed(values.size());
  for (int k = 0; k < kSide * kSide; ++k) {
    values[k] = transposed[k % kSide * kSide + k / kSide] = static_cast<float>(k);
  }
  const Value x = Import(0, {kSide, kSide});
  for (const size_t offset : {0, 256}) {
    Write(0, values);
    ASSERT_EQ(Run({x}, {offset == 0 ? x : Import(offset, {kSide, kSide})}).message, "");
    EXPECT_EQ(Read(offset, values.size()), transposed);
  }
  EXPECT_EQ(BytesThroughHost(), 0);
}

TEST_F(Interop, TwoInputsCanSwapPlaces) {
  ASSERT_EQ(Open({"a", "b"}, {}, {"b", "a"}).message, "");
  const Value a = Import(0, {2});
  const Value b = Import(256, {2});
  Write(0, {1, 2});
  Write(256, {3, 4});
  ASSERT_EQ(Run({a, b}, {a, b}).message, "");
  EXPECT_THAT(Read(0, 2), ElementsAre(3, 4));
  EXPECT_THAT(Read(256, 2), ElementsAre(1, 2));
  EXPECT_EQ(BytesThroughHost(), 0);
}

TEST_F(Interop, AKeptResultDoesNotChangeWithTheApplicationsBuffer) {
  ASSERT_EQ(Open({"x"}, {}, {"x"}).message, "");
  const Value x = Import(0, {1, 2});
  Write(0, {1, 2});
  const uint8_t keep = 1;
  run_.keep_on_device = &keep;
  ASSERT_EQ(Run({x}, {nullptr}).message, "");
  ferrite_value* uploaded = nullptr;
  EXPECT_SUCCEEDS(ferrite_session_upload(session_.get(), x.get(), &uploaded));
  EXPECT_EQ(BytesThroughHost(), 0);
  Write(0, {3, 4});
  EXPECT_THAT(Downloaded(results_[0]), ElementsAre(1, 2));
  EXPECT_THAT(Downloaded(Own(uploaded)), ElementsAre(1, 2));
  EXPECT_THAT(Downloaded(x), ElementsAre(3, 4));
}

TEST_F(Interop, HostAndImportedTensorsMixAndNoStaleCopyIsRead) {
  entries_.push_back({"mask_features", "all"});  // Stages every transfer.
  ASSERT_EQ(OpenSquare().message, "");
  const Value shared = Import(0, {1, 2});
  for (const float value : {2.0F, 3.0F}) {
    Floats host = {value, 1};
    ASSERT_EQ(Run({Borrow(host.data(), {1, 2})}, {shared}).message, "");
    EXPECT_THAT(Downloaded(shared), ElementsAre(-value * value, -1));
    Write(0, {value, 5});
    EXPECT_THAT(Downloaded(shared), ElementsAre(value, 5));
    ASSERT_EQ(Run({shared}, {nullptr}).message, "");
    EXPECT_THAT(Elements(results_[0]), ElementsAre(-value * value, -25));
  }
}

TEST_F(Interop, OutputsFromBeforeAndAfterASizeThatComesFromDataArrive) {
  const std::vector<Node> nodes = {
      {"Neg", {"x"}, "early"}, {"NonZero", {"x"}, "at"}, {"Gather", {"early", "at"}, "late"}};
  ASSERT_EQ(Open({"x"}, nodes, {"early", "late"}).message, "");
  Write(0, {1, 0, 3});
  ASSERT_EQ(Run({Import(0, {3})}, {Import(256, {3}), Import(512, {1, 2})}).message, "");
  EXPECT_THAT(Read(256, 3), ElementsAre(-1, 0, -3));
  EXPECT_THAT(Read(512, 2), ElementsAre(-1, -3));
}

TEST_F(Interop, AnEmptyTensorNeedsNoRoom) {
  ASSERT_EQ(OpenSquare().message, "");
  EXPECT_EQ(Run({Import(Application::kBufferBytes, {0, 2})}, {Import(0, {0, 2})}).message, "");
}

TEST_F(Interop, TheWrapperPassesAllThreeStructsOn) {
  const std::string path = testing::TempDir() + application_->provider() + "_square.fplan";
  ASSERT_EQ(OpenSquare().message, "");
  EXPECT_SUCCEEDS(ferrite_session_save(session_.get(), path.c_str()));
  const ferrite::Session session(
      path, {.entries = {{"provider", application_->provider()}}, .application_device = device_});
  std::remove(path.c_str());
  const ferrite::Value x = session.ImportBuffer(application_->Buffer(0), FERRITE_FLOAT32, {2});
  application_->Write(0, {2, 3}, {kReady, 1});
  ferrite::NamedValues outputs = {{"y", x}};
  session.RunInto({{"x", x}}, outputs,
                  {.application_sync = application_->Sync({kReady, 1}, {kDone, 1})});
  EXPECT_EQ(application_->ValueOf(kDone), 1);
  EXPECT_THAT(Read(0, 2), ElementsAre(-4, -9));
}

TEST_F(Interop, ABadPlaceInABufferIsRefused) {
  ASSERT_EQ(OpenSquare().message, "");
  const auto refused = [&](const void* buffer, const Ints& shape, const char* text) {
    ExpectError(TryImport(buffer, shape), FERRITE_ERROR_INVALID, text);
  };
  refused(application_->Buffer(4), {1}, "the offset 4 is not a multiple of");
  refused(application_->Buffer(3840), {65}, "needs 272 bytes at offset 3840");
  refused(application_->Buffer(SIZE_MAX - 255), {64}, "and the buffer has 4096");
  refused(application_->Buffer(0), {-1}, "negative size");
  refused(nullptr, {1}, "'buffer' is null");
  refused(device_, {1}, ".buffer', got '");
  const size_t zeros[8] = {};
  refused(zeros, {1}, "struct_size");
  ExpectError(TryImport(application_->Buffer(0), {1}, FERRITE_STRING), FERRITE_ERROR_INVALID,
              "strings");
}

TEST_F(Interop, BadBindingsAndSignalsAreRefused) {
  ASSERT_EQ(OpenSquare().message, "");
  const Value foreign = Import(0, {2});
  ASSERT_EQ(Open({"x"}, {{"Neg", {"x"}, "y"}, {"Abs", {"x"}, "z"}}, {"y", "z"}).message, "");
  const Value x = Import(0, {128});
  const Value y = Import(1024, {128});
  ExpectError(Run({x}, {y, Import(1280, {128})}), FERRITE_ERROR_INVALID,
              "outputs 'y' and 'z' are bound to the same bytes");
  ExpectError(Run({foreign}, {y, nullptr}), FERRITE_ERROR_INVALID, "another session");
  ExpectError(Run({x}, {foreign, nullptr}), FERRITE_ERROR_INVALID, "another session");

  run_.application_sync = application_->Sync({kReady, 2}, {kReady, 2});
  ExpectError(Run({x}, {y, nullptr}), FERRITE_ERROR_INVALID, "must be above wait_value 2");
  run_.application_sync = application_->Sync({}, {kDone, 0});
  ExpectError(Run({x}, {y, nullptr}), FERRITE_ERROR_INVALID, "has already reached");
  EXPECT_EQ(application_->ValueOf(kReady), 0);
}

TEST_F(Interop, OnlyASessionOnTheApplicationsDeviceTakesItsBuffersAndTimelines) {
  entries_.clear();
  ExpectError(OpenSquare(), FERRITE_ERROR_UNSUPPORTED,
              "provider 'cpu' cannot run on the application's device");
  entries_ = {{"provider", "auto"}};
  ExpectError(OpenSquare(), FERRITE_ERROR_INVALID, "must be a plain name");
  entries_ = {{"provider", application_->provider()}};
  device_ = nullptr;
  ASSERT_EQ(OpenSquare().message, "");
  ExpectError(TryImport(application_->Buffer(0), {1}), FERRITE_ERROR_INVALID, "application_device");
  run_.application_sync = application_->Sync({}, {kDone, 1});
  float x = 1;
  ExpectError(Run({Borrow(&x, {1})}, {nullptr}), FERRITE_ERROR_INVALID, "application_device");
}

}  // namespace
