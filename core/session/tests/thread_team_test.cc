#include "core/session/thread_team.h"

#include <algorithm>
#include <atomic>
#include <optional>
#include <random>
#include <thread>
#include <vector>

#include "gtest/gtest.h"

namespace ferrite {
namespace {

template <typename Body>
void For(ThreadTeam& team, int64_t count, Body body) {
  team.ParallelFor(
      count,
      [](void* closure, int64_t task, int32_t worker) {
        (*static_cast<Body*>(closure))(task, worker);
      },
      &body);
}

// Whether each task ran once, each on a valid worker that was running no other.
bool RunsSoundly(ThreadTeam& team, int64_t count) {
  std::vector<int> runs(count);
  std::vector<std::atomic<int>> occupants(team.size());
  std::atomic<bool> sound = true;
  For(team, count, [&](int64_t task, int32_t worker) {
    if (occupants.at(worker)++ != 0) sound = false;
    ++runs.at(task);
    --occupants[worker];
  });
  return sound && std::ranges::count(runs, 1) == count;
}

// Each task waits for the other, so this returns only if a helper takes one. Gives their workers.
std::vector<int> MeetAHelper(ThreadTeam& team) {
  std::vector<int> workers(2);
  std::atomic<int> arrived = 0;
  For(team, 2, [&](int64_t task, int32_t worker) {
    workers[task] = worker;
    ++arrived;
    while (arrived != 2) std::this_thread::yield();
  });
  return workers;
}

TEST(ThreadTeam, RunsEveryTaskOnce) {
  for (const int size : {1, 2, 3, 64}) {
    ThreadTeam team(size);
    for (const int64_t count : {0, 1, 2, 3, 63, 511, 512, 513, 100003}) {
      EXPECT_TRUE(RunsSoundly(team, count)) << size << " threads, " << count << " tasks";
    }
  }
}

TEST(ThreadTeam, StaysSoundThroughManyShortLoopsAndShifts) {
  ThreadTeam team(4);
  std::mt19937 random(1);
  for (int run = 0; run < 500; ++run) {
    const ThreadTeam::Shift shift(team);
    for (int loop = 0; loop < 100; ++loop) ASSERT_TRUE(RunsSoundly(team, random() % 20));
  }
}

TEST(ThreadTeam, OverlappingCallersEachGetTheirWholeLoop) {
  ThreadTeam team(4);
  std::vector<std::jthread> callers;
  for (int caller = 0; caller < 4; ++caller) {
    callers.emplace_back([&team, caller] {
      for (int loop = 0; loop < 3000; ++loop) {
        std::optional<ThreadTeam::Shift> shift;
        if (caller % 2 == 0) shift.emplace(team);
        ASSERT_TRUE(RunsSoundly(team, loop % 40));
      }
    });
  }
}

TEST(ThreadTeam, MayBeDestroyedBeforeItsHelpersArrive) {
  for (int round = 0; round < 200; ++round) {
    ThreadTeam team(2);
    ASSERT_TRUE(RunsSoundly(team, 2));
  }
}

class TeamWithAHelper : public testing::Test {
 protected:
  void SetUp() override {
    if (ThreadTeam::DefaultSize() < 2) GTEST_SKIP() << "needs two processors";
  }

  void AwaitDismissal() const {
    while (team_.enlisted_count() != 0) std::this_thread::yield();
  }

  ThreadTeam team_{2};
};

TEST_F(TeamWithAHelper, EachWorkerStartsOnItsOwnShare) {
  EXPECT_EQ(MeetAHelper(team_), std::vector({0, 1}));
}

TEST_F(TeamWithAHelper, TheHelperComesForTheFirstLoopAndLeavesAfterTheShift) {
  for (int run = 0; run < 20; ++run) {
    {
      const ThreadTeam::Shift shift(team_);
      EXPECT_EQ(team_.enlisted_count(), 0);
      EXPECT_EQ(MeetAHelper(team_), std::vector({0, 1}));
    }
    AwaitDismissal();
  }
}

TEST_F(TeamWithAHelper, AHelperThatTiredOfWaitingIsCalledBack) {
  const ThreadTeam::Shift shift(team_);
  MeetAHelper(team_);
  AwaitDismissal();
  EXPECT_EQ(MeetAHelper(team_), std::vector({0, 1}));
}

TEST_F(TeamWithAHelper, OneWorkerTakesWhatTheOtherIsTooBusyFor) {
  constexpr int kCount = 100;
  std::atomic<int> done = 0;
  For(team_, kCount, [&](int64_t task, int32_t) {
    while (task == 0 && done != kCount - 1) std::this_thread::yield();
    ++done;
  });
  EXPECT_EQ(done, kCount);
}

}  // namespace
}  // namespace ferrite
