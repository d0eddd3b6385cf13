#pragma once

#include <cstdio>
#include <filesystem>
#include <string>
#include <string_view>

#include "apps/onnx-run/status.h"

// What each operating system does in its own way. Arguments and paths are UTF-8 on all of them.
namespace onnx_run {

// The program, which the system's entry point calls.
int Main(int argc, const char* const* argv);

inline std::filesystem::path ToPath(std::string_view text) {
  return std::u8string(text.begin(), text.end());
}

inline std::string ToText(const std::filesystem::path& path) {
  const std::u8string text = path.u8string();
  return {text.begin(), text.end()};
}

// Like std::fopen.
std::FILE* OpenFile(const std::string& path, const char* mode);

bool StandardErrorIsTerminal();

// From now on, Ctrl-C calls Interrupt(), and LosePatience() if the program lives on for a second.
void WatchForInterrupts();
// Writes `message` to standard error, and ends the process without running or flushing anything.
// Safe in a signal handler.
[[noreturn]] void ExitAtOnce(int status, std::string_view message);

StatusOr<double> PeakResidentMegabytes();

}  // namespace onnx_run
