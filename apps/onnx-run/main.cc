#include <algorithm>
#include <cstdio>
#include <new>

#include "absl/strings/match.h"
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

StatusOr<bool> Passed(const Status& status) {
  RETURN_IF_FAILED(status);
  return true;
}

// False when the command has printed why it did not pass.
StatusOr<bool> Execute(const Arguments& arguments) {
  switch (arguments.command) {
    case Command::kRun:
      return Passed(Run(arguments));
    case Command::kBench:
      return Passed(Bench(arguments));
    case Command::kCompare:
      return CompareProviders(arguments);
    case Command::kCompile:
      return Passed(Compile(arguments));
    case Command::kTest:
      return Test(arguments);
    case Command::kInspect:
      return Passed(Inspect(arguments));
    case Command::kProviders:
      return Passed(Providers(arguments));
    case Command::kConform:
      return ferrite::conform::Run(
          {arguments.options, arguments.provider_folders, arguments.json, arguments.verbose});
  }
  return false;
}

// Listing the providers starts every driver, so this does so only for one that is missing.
std::string ProviderSuggestion(std::string_view error, const Arguments& arguments) {
  for (const std::string& choice : ValuesOf(arguments.options, "provider")) {
    const std::string name = choice.substr(0, choice.find(':'));
    const bool is_path = name.find_first_of("./\\") != name.npos;
    if (is_path || !absl::StrContains(error, absl::StrCat("'", name, "' is missing"))) continue;
    const StatusOr<std::string> listing = ListProviders(arguments);
    if (!listing.ok()) break;
    std::vector<std::string> known = ProviderNames(*listing);
    known.emplace_back("auto");
    if (std::ranges::count(known, name) == 0) return Suggestion(name, known);
  }
  return "";
}

ExitStatus Fail(std::string_view message) {
  Say(message);
  return ExitStatus::kFailure;
}

ExitStatus ParseAndExecute(int argc, const char* const* argv) try {
  const auto parsed = ParseCommandLine(argc, argv);
  if (const auto* status = std::get_if<ExitStatus>(&parsed)) return *status;
  const auto& arguments = std::get<Arguments>(parsed);
  const StatusOr<bool> passed = Execute(arguments);
  if (!passed.ok()) {
    const std::string_view error = passed.status().message();
    return Fail(absl::StrCat(error, ProviderSuggestion(error, arguments)));
  }
  if (std::fflush(stdout) != 0 || std::ferror(stdout))
    return Fail("cannot write to standard output");
  return *passed ? ExitStatus::kSuccess : ExitStatus::kFailure;
} catch (const std::bad_alloc&) {
  return Fail("out of memory");
}

}  // namespace

int Main(int argc, const char* const* argv) {
  HandleInterrupts();
  return static_cast<int>(ParseAndExecute(argc, argv));
}

}  // namespace onnx_run
