#pragma once

#include <cstdint>
#include <memory>

#include "api/abi/ferrite_provider.h"

namespace ferrite {

// A session's threads: the caller, and helpers enlisted from a oneTBB arena.
//
// A run is hundreds of loops of a few microseconds, so handing each to a scheduler would cost more
// than it gains. Helpers instead spin between loops while a Shift lasts, and then go back to the
// pool. The caller never waits for one that has not arrived, and does its tasks itself.
class ThreadTeam {
 public:
  // Keeps helpers spinning from the first loop until it is destroyed. Shifts may overlap.
  class Shift {
   public:
    explicit Shift(ThreadTeam& team);
    Shift(const Shift&) = delete;
    Shift& operator=(const Shift&) = delete;
    ~Shift();

   private:
    ThreadTeam& team_;
  };

  // The processors that this process may use.
  static int DefaultSize();

  explicit ThreadTeam(int size);
  ThreadTeam(const ThreadTeam&) = delete;
  ThreadTeam& operator=(const ThreadTeam&) = delete;
  ~ThreadTeam();

  int size() const { return size_; }
  // The helpers that are spinning, working or on their way.
  int enlisted_count() const;

  // As ferrite_services::parallel_for. May be called from any thread: a loop that finds the team
  // busy with another runs on its caller alone.
  void ParallelFor(int64_t count, ferrite_task task, void* closure);

 private:
  class Board;
  struct Arena;

  void EnlistHelpers();

  int size_;
  std::shared_ptr<Board> board_;  // Shared with helpers, which may outlive the team.
  std::unique_ptr<Arena> arena_;
};

}  // namespace ferrite
