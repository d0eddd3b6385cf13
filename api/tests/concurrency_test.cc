#include <atomic>
#include <chrono>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <random>
#include <thread>

#include "api/tests/heap.h"
#include "api/tests/wrapper_support.h"

namespace ferrite {
namespace {

constexpr int64_t kColumns = 48;

int Rounds(int quick, int full) {
  return std::getenv("FERRITE_FULL_TESTS") != nullptr ? full : quick;
}

// sums = the rows of Relu(x @ 2I), summed; places = where those are not zero.
Graph RowSums() {
  std::vector<float> weights(kColumns * kColumns);
  for (int64_t k = 0; k < kColumns; ++k) weights[(k * kColumns) + k] = 2;
  Graph graph(21);
  graph.AddInput("x", FERRITE_FLOAT32, {-1, -1, kColumns})
      .AddConstant("w", Value::Copy(weights, {kColumns, kColumns}))
      .AddConstant("axes", Value::Copy<int64_t>({2}, {1}))
      .AddNode("MatMul", {"x", "w"}, {"product"})
      .AddNode("Relu", {"product"}, {"positive"})
      .AddNode("ReduceSum", {"positive", "axes"}, {"sums"})
      .AddNode("NonZero", {"sums"}, {"places"})
      .AddOutput("sums")
      .AddOutput("places");
  return graph;
}

bool IsRightOnARandomShape(const Session& session, std::minstd_rand& random) {
  const auto batch = static_cast<int64_t>(random() % 4);
  const auto rows = static_cast<int64_t>(1 + (random() % 40));
  std::vector<float> x(batch * rows * kColumns);
  std::vector<float> sums(batch * rows);
  for (size_t row = 0; row < sums.size(); ++row) {
    const float value = x[(row * kColumns) + (random() % kColumns)] =
        static_cast<float>(random() % 9) - 4;
    sums[row] = 2 * std::max(value, 0.0F);
  }
  const std::vector<Value> results =
      session.Run({{"x", Value::Borrow(x.data(), {batch, rows, kColumns})}});
  return results[0].ToVector<float>() == sums &&
         results[1].shape()[1] == std::ssize(sums) - std::ranges::count(sums, 0);
}

// Returns how many calls were false. Each thread has a generator of its own.
int CountWrong(int threads, int calls, const std::function<bool(std::minstd_rand&)>& call) {
  static std::atomic<uint32_t> seed = 1;
  std::atomic<int> wrong = 0;
  std::vector<std::jthread> all;
  for (int k = 0; k < threads; ++k) {
    all.emplace_back([&, random = std::minstd_rand(seed++)]() mutable {
      for (int done = 0; done < calls / threads; ++done) wrong += call(random) ? 0 : 1;
    });
  }
  all.clear();
  return wrong;
}

TEST(Concurrency, EightThreadsShareASessionAndItsMemoryStaysFlat) {
  const Session session(RowSums(), {{{"threads", "2"}}});
  const auto run = [&](std::minstd_rand& random) { return IsRightOnARandomShape(session, random); };
  EXPECT_EQ(CountWrong(8, 2000, run), 0);
  session.Trim();
  const int64_t trimmed = HeapBytes();
  EXPECT_EQ(CountWrong(8, Rounds(4000, 100'000), run), 0);
  // What stays is buffers and contexts, for as many runs as overlapped.
  EXPECT_LT(HeapBytes() - trimmed, 2 << 20);
  session.Trim();
  EXPECT_LT(HeapBytes() - trimmed, 32 << 10);
}

TEST(Concurrency, RunsGoOnWhileTheSessionIsTrimmedSavedAndCompiled) {
  const Session session(RowSums(), {{{"threads", "2"}}});
  const std::string path = testing::TempDir() + "ferrite-concurrent.fplan";
  const auto anything = [&](std::minstd_rand& random) {
    const auto choice = random() % 16;
    if (choice == 0) session.Trim();
    if (choice == 1) session.Save(path);
    if (choice == 2) session.Prepare({{1, 5, kColumns}});
    return IsRightOnARandomShape(session, random);
  };
  EXPECT_EQ(CountWrong(4, 400, anything), 0);
  std::minstd_rand random;
  EXPECT_TRUE(IsRightOnARandomShape(Session(path, {{{"trust_plan", "1"}}}), random));
  std::filesystem::remove(path);
}

int64_t Descriptors() {
  return std::distance(std::filesystem::directory_iterator("/proc/self/fd"), {});
}

int64_t ExecutableMappings() {
  std::ifstream maps("/proc/self/maps");
  int64_t count = 0;
  for (std::string line; std::getline(maps, line);) count += line.find(" r-x") != line.npos;
  return count;
}

TEST(Concurrency, SessionsComeAndGoOnManyThreadsAndLeakNothing) {
  // The smallest block in each of a thousand cycles would be twice this.
  constexpr int64_t kSlack = 16 << 10;
  const Graph graph = RowSums();
  const auto cycle = [&](std::minstd_rand& random) {
    return IsRightOnARandomShape(Session(graph, {{{"threads", "2"}}}), random);
  };
  EXPECT_EQ(CountWrong(4, 40, cycle), 0);
  const int64_t bytes = HeapBytes();
  const int64_t descriptors = Descriptors();
  const int64_t mappings = ExecutableMappings();
  EXPECT_EQ(CountWrong(4, Rounds(100, 1000), cycle), 0);
  // The pool frees a session's arena once its helpers have left.
  for (int wait = 0; wait < 500 && HeapBytes() - bytes >= kSlack; ++wait)
    std::this_thread::sleep_for(std::chrono::milliseconds(10));
  EXPECT_LT(HeapBytes() - bytes, kSlack);
  EXPECT_EQ(Descriptors(), descriptors);
  EXPECT_EQ(ExecutableMappings(), mappings);
}

TEST(Concurrency, ARunOutlivesTheLastReferencesToItsSessionAndItsCancel) {
  struct Held {
    ferrite_session* session = nullptr;
    ferrite_cancel* cancel = nullptr;
  } held;
  const auto let_go = [](void* user, const ferrite_custom_call* call) -> ferrite_error* {
    ferrite_session_release(static_cast<Held*>(user)->session);
    ferrite_cancel_release(static_cast<Held*>(user)->cancel);
    ferrite_value_retain(call->outputs[0] = call->inputs[0]);
    return nullptr;
  };
  Graph graph(21);
  graph.AddInput("x", FERRITE_FLOAT32, {1, 2})
      .AddNode("com.example.LetGo", {"x"}, {"same"})
      .AddNode("Neg", {"same"}, {"y"})
      .AddOutput("y");
  const ferrite_custom_operator custom = {"com.example.LetGo", let_go, &held};
  const ferrite_session_options options = {
      .struct_size = sizeof(options), .custom_operators = &custom, .custom_operator_count = 1};
  Check(ferrite_session_open_graph(graph.get(), &options, &held.session));
  Check(ferrite_cancel_create(&held.cancel));

  const ferrite_run_options run = {sizeof(run), held.cancel};
  const Value x = Row(1, -2);
  ferrite_value* input = x.get();
  ferrite_value* y = nullptr;
  Check(ferrite_session_run(held.session, &run, nullptr, &input, 1, nullptr, &y, 1));
  EXPECT_THAT(Value::Adopt(y).ToVector<float>(), testing::ElementsAre(-1, 2));
}

// Exits while other threads load, compile and run. It gives them time to meet whatever the static
// destructors have left.
[[noreturn]] void ExitAmidWork() {
  static std::atomic<int> cycles = 0;
  std::atexit([] {
    for (const int until = cycles + 8; cycles < until;) std::this_thread::yield();
  });
  for (int k = 0; k < 2; ++k) {
    std::thread([] {
      for (std::minstd_rand random;; ++cycles) {
        if (!IsRightOnARandomShape(Session(RowSums(), {{{"threads", "2"}}}), random)) std::abort();
      }
    }).detach();
  }
  while (cycles < 4) std::this_thread::yield();
  std::exit(0);
}

TEST(ConcurrencyDeathTest, AProcessMayExitDuringLoadsAndRuns) {
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  EXPECT_EXIT(ExitAmidWork(), testing::ExitedWithCode(0), "^(Running main.*)?$");
}

}  // namespace
}  // namespace ferrite
