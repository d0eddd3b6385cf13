#include "apps/onnx-run/interrupt.h"

#include <atomic>

#include "apps/onnx-run/messages.h"
#include "apps/onnx-run/system.h"

namespace onnx_run {
namespace {

// A handler writes the status and then reads the counts, and a delay does the opposite, so at least
// one of them sees the other.
std::atomic<int> interrupt_status = 0;
std::atomic<int> delays = 0;
std::atomic<int> delays_until_done = 0;
ferrite_cancel* interrupt_cancel = nullptr;  // A handler may use it until the process ends.

void ExitIfInterrupted() {
  if (interrupt_status == 0) return;
  ExitAtOnce(interrupt_status,
             ProgressIsShown() ? "\nonnx-run: interrupted\n" : "onnx-run: interrupted\n");
}

}  // namespace

InterruptDelay::InterruptDelay(Patience patience) : patience_(patience) {
  const bool is_first_patient = patience_ == Patience::kUntilDone && delays_until_done++ == 0;
  if (delays++ == 0 || is_first_patient) ExitIfInterrupted();
}

InterruptDelay::~InterruptDelay() {
  if (patience_ == Patience::kUntilDone) --delays_until_done;
  if (--delays == 0) ExitIfInterrupted();
}

void HandleInterrupts() {
  ferrite_error_release(ferrite_cancel_create(&interrupt_cancel));
  WatchForInterrupts();
}

const ferrite_cancel* InterruptCancel() { return interrupt_cancel; }

void Interrupt(int exit_status) {
  interrupt_status = exit_status;
  if (delays == 0) ExitIfInterrupted();
  ferrite_cancel_trigger(interrupt_cancel);
}

void LosePatience() {
  if (delays_until_done == 0) ExitIfInterrupted();
}

}  // namespace onnx_run
