#include <algorithm>
#include <cstdio>
#include <new>

#include "apps/onnx-run/commands/commands.h"
#include "apps/onnx-run/conform/conform.h"
#include "apps/onnx-run/messages.h"
#include "apps/onnx-run/results/results.h"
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

ExitStatus Conclude(const StatusOr<bool>& passed) {
  if (!passed.ok()) return Conclude(passed.status());
  return *passed ? ExitStatus::kSuccess : ExitStatus::kFailure;
}

// The library's error lists the providers, and this picks the one that was probably meant.
void SuggestProviders(const Arguments& arguments) {
  const std::vector<std::string> choices = ValuesOf(arguments.options, "provider");
  if (choices.empty()) return;
  const StatusOr<std::string> listing = ListProviders(arguments);
  if (!listing.ok()) return;
  std::vector<std::string> known = ProviderNames(*listing);
  known.emplace_back("auto");
  for (const std::string& choice : choices) {
    const std::string name = choice.substr(0, choice.find(':'));
    if (name.find_first_of("./\\") != name.npos || std::ranges::count(known, name) != 0) continue;
    const std::string suggestion = Suggestion(name, known);
    if (!suggestion.empty()) Say(absl::StrCat("unknown provider '", name, "'", suggestion));
  }
}

ExitStatus Execute(const Arguments& arguments) {
  switch (arguments.command) {
    case Command::kRun:
      return Conclude(Run(arguments));
    case Command::kBench:
      return Conclude(Bench(arguments));
    case Command::kCompare:
      return Conclude(CompareProviders(arguments));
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
  const auto& arguments = std::get<Arguments>(parsed);
  const ExitStatus status = Execute(arguments);
  if (status == ExitStatus::kFailure) SuggestProviders(arguments);
  if (std::fflush(stdout) == 0 && !std::ferror(stdout)) return status;
  return Conclude(Failure("cannot write to standard output"));
} catch (const std::bad_alloc&) {
  return Conclude(Failure("out of memory"));
}

}  // namespace

int Main(int argc, const char* const* argv) {
  HandleInterrupts();
  return static_cast<int>(ParseAndExecute(argc, argv));
}

}  // namespace onnx_run
