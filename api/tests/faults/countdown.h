#pragma once

#include <atomic>
#include <cstdint>

// Picks the event that is to fail.
class Countdown {
 public:
  // With `lasting`, so does every later one.
  void Arm(int64_t events_before, bool lasting) {
    lasting_ = lasting;
    left_ = events_before;
    armed_ = true;
  }
  // Returns whether an event failed.
  bool Disarm() {
    armed_ = false;
    return left_ < 0;
  }

  bool has_struck() const { return armed_ && left_ < 0; }

  bool NextFails() {
    if (!armed_) return false;
    const int64_t left = left_--;
    return left == 0 || (left < 0 && lasting_);
  }

 private:
  std::atomic<bool> armed_ = false;
  std::atomic<bool> lasting_ = false;
  std::atomic<int64_t> left_ = 0;
};
