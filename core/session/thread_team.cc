#include "core/session/thread_team.h"

#include <emmintrin.h>

#include <algorithm>
#include <atomic>
#include <chrono>
#include <exception>
#include <optional>
#include <thread>
#include <vector>

#include "oneapi/tbb/info.h"
#include "oneapi/tbb/task_arena.h"

namespace ferrite {
namespace {

// Two cache lines, because processors fetch them in pairs.
constexpr size_t kApart = 128;
// Longer loops are taken several tasks at a time.
constexpr int64_t kMaxChunksPerShare = 256;
constexpr int kPausesBeforeYielding = 2048;
// A helper that sees no loop for this long, as while a graph compiles, goes back to the pool.
constexpr std::chrono::milliseconds kPatience(2);
// Runs often come one right after another, and waking a helper takes longer than a small one does.
constexpr std::chrono::microseconds kLingering(100);

// One worker's part of a loop: a range of chunks. Its owner takes from the front and others from
// the back, so that a worker tends to touch the same memory in one loop as in the last.
class alignas(kApart) Share {
 public:
  void Assign(int64_t begin, int64_t end) {
    range_.store({static_cast<int32_t>(begin), static_cast<int32_t>(end)},
                 std::memory_order_release);
  }

  std::optional<int64_t> Take(bool front) {
    Range range = range_.load(std::memory_order_relaxed);
    while (range.begin < range.end) {
      const Range rest =
          front ? Range{range.begin + 1, range.end} : Range{range.begin, range.end - 1};
      if (range_.compare_exchange_weak(range, rest, std::memory_order_acquire,
                                       std::memory_order_relaxed)) {
        return front ? range.begin : rest.end;
      }
    }
    return std::nullopt;
  }

 private:
  struct alignas(8) Range {
    int32_t begin;
    int32_t end;
  };

  std::atomic<Range> range_ = Range{0, 0};
};

class Backoff {
 public:
  // Returns true once it has begun to yield.
  bool Wait() {
    if (pauses_ == kPausesBeforeYielding) {
      std::this_thread::yield();
      return true;
    }
    ++pauses_;
    _mm_pause();
    return false;
  }

 private:
  int pauses_ = 0;
};

}  // namespace

// Where loops are posted. Taking a chunk is the only way to join one: a loop cannot end while a
// chunk of it is unfinished, so whoever holds one may read `loop_`. A helper that comes late
// finds nothing to take.
class ThreadTeam::Board {
 public:
  explicit Board(int workers) : shares_(workers), enlisted_(workers) {}

  int workers() const { return static_cast<int>(shares_.size()); }
  bool in_shift() const { return shifts_.load(std::memory_order_relaxed) != 0; }
  void BeginShift() { shifts_.fetch_add(1, std::memory_order_relaxed); }
  void EndShift() { shifts_.fetch_sub(1, std::memory_order_relaxed); }
  bool TryLock() { return !busy_.exchange(true, std::memory_order_acquire); }
  void Unlock() { busy_.store(false, std::memory_order_release); }

  bool enlisted(int worker) const { return enlisted_[worker].load(std::memory_order_acquire); }
  void MarkEnlisted(int worker) { enlisted_[worker].store(true, std::memory_order_relaxed); }

  // The lock is held from here until Finish returns.
  void Post(int64_t count, ferrite_task task, void* closure) {
    const int64_t grain = ((count - 1) / (workers() * kMaxChunksPerShare)) + 1;
    const int64_t chunks = ((count - 1) / grain) + 1;
    loop_ = {task, closure, count, grain};
    const auto start = [&](int worker) { return ((chunks * worker) + workers() - 1) / workers(); };
    for (int worker = 0; worker < workers(); ++worker) {
      shares_[worker].Assign(start(worker), start(worker + 1));
    }
    serial_.store(serial_.load(std::memory_order_relaxed) + 1, std::memory_order_release);
    owed_by_helpers_ += chunks;
  }

  // Works on the posted loop as worker 0, and returns when all of it is done.
  void Finish() {
    for (int step = 0; step < workers(); ++step) owed_by_helpers_ -= RunShare(0, step);
    Backoff backoff;
    while (done_by_helpers_.load(std::memory_order_acquire) != owed_by_helpers_) backoff.Wait();
  }

  // Joins each loop until there has been none for a while.
  void Help(int worker) {
    uint64_t seen = 0;
    do {
      seen = serial_.load(std::memory_order_acquire);
      for (int step = 0; step < workers(); ++step) {
        const int64_t done = RunShare(worker, step);
        if (done > 0) done_by_helpers_.fetch_add(done, std::memory_order_release);
      }
    } while (AwaitLoopAfter(seen));
    enlisted_[worker].store(false, std::memory_order_release);
  }

 private:
  struct Loop {
    ferrite_task task;
    void* closure;
    int64_t count;
    int64_t grain;
  };

  // Runs what is left of the share `step` places after the worker's own. Returns how many chunks.
  int64_t RunShare(int worker, int step) {
    Share& share = shares_[(worker + step) % workers()];
    int64_t done = 0;
    while (const std::optional<int64_t> chunk = share.Take(step == 0)) {
      const Loop loop = loop_;
      const int64_t begin = *chunk * loop.grain;
      const int64_t end = begin + std::min(loop.grain, loop.count - begin);
      for (int64_t index = begin; index < end; ++index) loop.task(loop.closure, index, worker);
      ++done;
    }
    return done;
  }

  bool AwaitLoopAfter(uint64_t seen) const {
    using Clock = std::chrono::steady_clock;
    std::optional<Clock::time_point> since;
    Backoff backoff;
    while (serial_.load(std::memory_order_relaxed) == seen) {
      if (!backoff.Wait() && in_shift()) continue;
      if (!since) since = Clock::now();
      if (Clock::now() - *since > (in_shift() ? kPatience : kLingering)) return false;
    }
    return true;
  }

  std::vector<Share> shares_;
  std::vector<std::atomic<bool>> enlisted_;
  alignas(kApart) std::atomic<int> shifts_ = 0;
  alignas(kApart) std::atomic<uint64_t> serial_ = 0;
  Loop loop_ = {};
  alignas(kApart) std::atomic<int64_t> done_by_helpers_ = 0;
  alignas(kApart) std::atomic<bool> busy_ = false;
  int64_t owed_by_helpers_ = 0;
};

struct ThreadTeam::Arena {
  tbb::task_arena tasks;
};

ThreadTeam::Shift::Shift(ThreadTeam& team) : team_(team) { team_.board_->BeginShift(); }
ThreadTeam::Shift::~Shift() { team_.board_->EndShift(); }

int ThreadTeam::DefaultSize() { return tbb::info::default_concurrency(); }

// The pool has one thread for each processor, and prints a warning when it is asked for more.
ThreadTeam::ThreadTeam(int size)
    : size_(size),
      board_(std::make_shared<Board>(std::min(size, DefaultSize()))),
      arena_(new Arena{tbb::task_arena(board_->workers())}) {}

ThreadTeam::~ThreadTeam() = default;

int ThreadTeam::enlisted_count() const {
  int count = 0;
  for (int worker = 1; worker < board_->workers(); ++worker) count += board_->enlisted(worker);
  return count;
}

void ThreadTeam::ParallelFor(int64_t count, ferrite_task task, void* closure) {
  if (count <= 1 || board_->workers() == 1 || !board_->TryLock()) {
    for (int64_t index = 0; index < count; ++index) task(closure, index, 0);
    return;
  }
  // Helpers read the count of shifts as they spin, so it is written only outside a run.
  std::optional<Shift> shift;
  if (!board_->in_shift()) shift.emplace(*this);
  // Posting comes first, so that a new helper cannot give up before there is anything to find.
  board_->Post(count, task, closure);
  EnlistHelpers();
  board_->Finish();
  board_->Unlock();
}

void ThreadTeam::EnlistHelpers() {
  for (int worker = 1; worker < board_->workers(); ++worker) {
    if (board_->enlisted(worker)) continue;
    board_->MarkEnlisted(worker);
    try {
      arena_->tasks.enqueue([board = board_, worker] { board->Help(worker); });
    } catch (const std::exception&) {
      // No thread could be started. To the others, this is a helper that never arrives.
    }
  }
}

}  // namespace ferrite
