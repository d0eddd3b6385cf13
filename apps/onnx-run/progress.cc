#include "apps/onnx-run/progress.h"

#include <algorithm>
#include <chrono>

#include "absl/strings/str_format.h"
#include "apps/onnx-run/messages.h"
#include "apps/onnx-run/system.h"

namespace onnx_run {
namespace {

constexpr std::chrono::milliseconds kUnnoticedWait(300);
constexpr int kBarWidth = 24;

}  // namespace

ProgressBar::~ProgressBar() {
  if (timer_.joinable()) {
    {
      const std::lock_guard lock(mutex_);
      has_ended_ = true;
    }
    ended_.notify_one();
    timer_.join();
  }
  if (is_due_) ClearProgress();
}

ferrite_progress ProgressBar::callback() {
  static const bool is_terminal = StandardErrorIsTerminal();
  if (!is_terminal) return nullptr;
  return [](void* user, const char* stage, double fraction) {
    static_cast<ProgressBar*>(user)->Report(stage, fraction);
  };
}

void ProgressBar::Report(const char* stage, double fraction) {
  const std::lock_guard lock(mutex_);
  stage_ = stage;
  fraction_ = fraction;
  if (is_due_) {
    Show();
  } else if (!timer_.joinable()) {
    timer_ = std::thread(&ProgressBar::ShowWhenDue, this);
  }
}

void ProgressBar::ShowWhenDue() {
  std::unique_lock lock(mutex_);
  is_due_ = !ended_.wait_for(lock, kUnnoticedWait, [this] { return has_ended_; });
  if (is_due_) Show();
}

void ProgressBar::Show() const {
  // A run goes on after its compilation.
  if (fraction_ >= 1) return ClearProgress();
  const std::string bar(static_cast<size_t>(std::max(fraction_, 0.0) * kBarWidth), '#');
  ShowProgress(absl::StrFormat("[%-*s] %3.0f%% %s", kBarWidth, bar, 100 * fraction_, stage_));
}

}  // namespace onnx_run
