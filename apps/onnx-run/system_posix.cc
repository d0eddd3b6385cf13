#include <signal.h>
#include <unistd.h>

#include <cstdlib>

#include "apps/onnx-run/files.h"
#include "apps/onnx-run/interrupt.h"
#include "apps/onnx-run/system.h"

namespace onnx_run {
namespace {

void OnSignal(int number) {
  if (number == SIGALRM) return LosePatience();
  Interrupt(128 + number);
  alarm(1);
}

}  // namespace

std::FILE* OpenFile(const std::string& path, const char* mode) {
  return std::fopen(path.c_str(), mode);
}

bool StandardErrorIsTerminal() { return isatty(STDERR_FILENO) != 0; }

// Without SA_RESTART, so that a write which waits for a pipe's reader gives up.
void WatchForInterrupts() {
  struct sigaction action = {};
  action.sa_handler = OnSignal;
  sigfillset(&action.sa_mask);
  for (const int number : {SIGINT, SIGTERM, SIGALRM}) sigaction(number, &action, nullptr);
}

void ExitAtOnce(int status, std::string_view message) {
  [[maybe_unused]] const ssize_t written = write(STDERR_FILENO, message.data(), message.size());
  _exit(status);
}

// getrusage would give the parent's peak when that is higher.
StatusOr<double> PeakResidentMegabytes() {
  constexpr std::string_view kKey = "VmHWM:";
  LET(status, ReadFile("/proc/self/status"));
  const size_t at = status.find(kKey);
  if (at == std::string::npos) return Failure("the system does not report ", kKey);
  return std::strtod(&status[at + kKey.size()], nullptr) / 1024;
}

}  // namespace onnx_run

int main(int argc, char** argv) { return onnx_run::Main(argc, argv); }
