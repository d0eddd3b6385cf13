#pragma once

#include "api/ferrite.h"

// Ctrl-C ends the program at once, unless that could leave a file half written. Then it cancels the
// library's work, and the program ends with the outermost InterruptDelay.
namespace onnx_run {

enum class Patience { kBrief, kUntilDone };

// For the main thread. Neither its constructor nor its destructor need return.
class InterruptDelay {
 public:
  explicit InterruptDelay(Patience patience);
  ~InterruptDelay();
  InterruptDelay(const InterruptDelay&) = delete;
  InterruptDelay& operator=(const InterruptDelay&) = delete;

 private:
  Patience patience_;
};

void HandleInterrupts();
// What an interrupt triggers.
const ferrite_cancel* InterruptCancel();

// The system calls these two, from a signal handler or another thread. After the second, a delay of
// brief patience no longer counts.
void Interrupt(int exit_status);
void LosePatience();

}  // namespace onnx_run
