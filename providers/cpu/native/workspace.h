#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <utility>

#include "providers/cpu/native/native.h"

// How a native step divides its scratch memory and its work.
namespace ferrite::cpu {

inline constexpr int64_t kCacheLine = 64;
inline constexpr int64_t kFloatBytes = sizeof(float);

constexpr int64_t DivideUp(int64_t a, int64_t b) { return (a + b - 1) / b; }
constexpr int64_t RoundUp(int64_t a, int64_t b) { return DivideUp(a, b) * b; }

// The size, a multiple of `unit`, that cuts `total` into the fewest even parts of about `limit`.
constexpr int64_t EvenPart(int64_t total, int64_t limit, int64_t unit = 1) {
  if (total <= 0) return unit;
  return RoundUp(DivideUp(total, DivideUp(total, RoundUp(limit > 0 ? limit : 1, unit))), unit);
}

// Lays arrays out in one loan of scratch memory: add them all, reserve, then look them up.
class Workspace {
 public:
  template <typename T>
  struct Array {
    int64_t offset;
    int64_t worker_bytes;
  };

  // An array for each of `workers`, each starting on a cache line.
  template <typename T>
  Array<T> Add(int64_t count, int workers = 1) {
    const Array<T> array{bytes_, RoundUp(count * static_cast<int64_t>(sizeof(T)), kCacheLine)};
    bytes_ += array.worker_bytes * workers;
    return array;
  }

  Status Reserve(Scratch& scratch) {
    FERRITE_ASSIGN(memory_, scratch.Reserve(static_cast<size_t>(bytes_)));
    return OkStatus();
  }

  template <typename T>
  T* operator()(Array<T> array, int worker = 0) const {
    return reinterpret_cast<T*>(memory_ + array.offset + worker * array.worker_bytes);
  }

 private:
  int64_t bytes_ = 0;
  std::byte* memory_ = nullptr;
};

// Remembers what each worker last put in its own buffer, so that its next task can reuse it.
class Holdings {
 public:
  Holdings(Workspace& workspace, int workers)
      : workspace_(workspace), workers_(workers), held_(workspace.Add<int64_t>(1, workers)) {}

  // Call once the workspace is reserved.
  void Clear() const {
    for (int worker = 0; worker < workers_; ++worker) *workspace_(held_, worker) = -1;
  }
  // Records that `worker` holds `item`, and returns whether that is news.
  bool Take(int worker, int64_t item) const {
    return std::exchange(*workspace_(held_, worker), item) != item;
  }

 private:
  const Workspace& workspace_;
  int workers_;
  Workspace::Array<int64_t> held_;
};

// The threads worth waking for so many multiply-adds. Below about four microseconds of work,
// sharing it out costs more than it saves.
inline int WorkersFor(const Threads& threads, double multiply_adds) {
  return multiply_adds < 200e3 ? 1 : threads.count();
}

// Enough tasks that workers who run at different speeds still end together. The last task leaves
// the others waiting, so longer work has more.
inline int64_t TasksFor(int workers, double multiply_adds) {
  constexpr double kLongTask = 500e3;  // About ten microseconds.
  if (workers == 1) return 1;
  return workers * static_cast<int64_t>(std::clamp(multiply_adds / workers / kLongTask, 4.0, 16.0));
}

// Like Threads::ForEach, where `workers` came from WorkersFor.
inline void RunTasks(const Threads& threads, int workers, int64_t tasks,
                     absl::FunctionRef<void(int64_t, int)> task) {
  if (workers > 1) return threads.ForEach(tasks, task);
  for (int64_t index = 0; index < tasks; ++index) task(index, 0);
}

}  // namespace ferrite::cpu
