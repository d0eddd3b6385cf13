#include <cstdio>
#include <new>

#include "apps/onnx-run/commands.h"
#include "apps/onnx-run/conform/conform.h"
#include "apps/onnx-run/results.h"
#include "apps/onnx-run/system.h"

namespace onnx_run {
namespace {

Status Providers(const Arguments& arguments) {
  LET(listing, ListProviders(arguments));
  PrintProviders(listing, arguments.json);
  return OkStatus();
}

ExitStatus Conclude(const Status& status) {
  if (status.ok()) return ExitStatus::kSuccess;
  Say(status.message());
  return ExitStatus::kFailure;
}

ExitStatus Execute(const Arguments& arguments) {
  switch (arguments.command) {
    case Command::kRun:
      return Conclude(Run(arguments));
    case Command::kBench:
      return Conclude(Bench(arguments));
    case Command::kCompile:
      return Conclude(Compile(arguments));
    case Command::kTest:
      return Test(arguments) ? ExitStatus::kSuccess : ExitStatus::kFailure;
    case Command::kInspect:
      return Conclude(Inspect(arguments));
    case Command::kProviders:
      return Conclude(Providers(arguments));
    case Command::kConform:
      return ferrite::conform::Run(
                 {arguments.options, arguments.provider_folders, arguments.json, arguments.verbose})
                 ? ExitStatus::kSuccess
                 : ExitStatus::kFailure;
  }
  return ExitStatus::kUsage;
}

ExitStatus ParseAndExecute(int argc, const char* const* argv) try {
  const auto parsed = ParseCommandLine(argc, argv);
  if (const auto* status = std::get_if<ExitStatus>(&parsed)) return *status;
  const ExitStatus status = Execute(std::get<Arguments>(parsed));
  if (std::fflush(stdout) == 0 && !std::ferror(stdout)) return status;
  return Conclude(Failure("cannot write to standard output"));
} catch (const std::bad_alloc&) {
  return Conclude(Failure("out of memory"));
}

}  // namespace

int Main(int argc, const char* const* argv) {
  return static_cast<int>(ParseAndExecute(argc, argv));
}

}  // namespace onnx_run
