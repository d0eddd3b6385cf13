#pragma once

#include <condition_variable>
#include <mutex>
#include <string>
#include <thread>

#include "api/ferrite.h"

namespace onnx_run {

// A bar for one call of the library, which a terminal shows if the call takes long.
class ProgressBar {
 public:
  explicit ProgressBar(bool shows_at_once = false) : is_due_(shows_at_once) {}
  ~ProgressBar();

  // Takes this object as its `user`. Null when standard error is not a terminal.
  static ferrite_progress callback();

 private:
  void Report(const char* stage, double fraction);
  void ShowWhenDue();
  void Show() const;

  std::mutex mutex_;
  std::condition_variable ended_;
  bool has_ended_ = false;
  bool is_due_;
  std::string stage_;
  double fraction_ = 0;
  std::thread timer_;  // The library may report nothing for as long as one step takes.
};

}  // namespace onnx_run
