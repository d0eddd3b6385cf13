#include "apps/onnx-run/conform/report.h"

#include <algorithm>
#include <csignal>
#include <cstdio>
#include <cstdlib>

#include "nlohmann/json.hpp"

namespace ferrite::conform {
namespace {

// While it lives, a crash is reported as `message` and a failure.
class CrashNotice {
 public:
  explicit CrashNotice(std::string message) {
    message_ = std::move(message);
    for (size_t k = 0; k < std::size(kSignals); ++k) before_[k] = std::signal(kSignals[k], Handle);
  }
  CrashNotice(const CrashNotice&) = delete;
  CrashNotice& operator=(const CrashNotice&) = delete;
  ~CrashNotice() {
    for (size_t k = 0; k < std::size(kSignals); ++k) std::signal(kSignals[k], before_[k]);
  }

 private:
  static constexpr int kSignals[] = {SIGABRT, SIGFPE, SIGILL, SIGSEGV};

  static void Handle(int) {
    std::fputs(message_.c_str(), stderr);
    std::_Exit(EXIT_FAILURE);
  }

  static inline std::string message_;  // A handler takes no closure.
  void (*before_[std::size(kSignals)])(int);
};

}  // namespace

bool Report::Check(const std::string& group, const std::string& name,
                   const std::function<Status()>& run) {
  const CrashNotice notice(
      absl::StrCat("onnx-run: the provider crashed in ", group, ": ", name, "\n"));
  const Status status = run();
  const bool failed = !status.ok() && !absl::IsFailedPrecondition(status);
  const char* verdict = status.ok() ? "passed" : failed ? "failed" : "skipped";
  results_.push_back({group, name, verdict, std::string(status.message())});
  if (failed || verbose_) {
    std::FILE* stream = json_ ? stderr : stdout;
    std::fprintf(stream, "%-7s %s: %s%s%s\n", failed ? "FAILED" : verdict, group.c_str(),
                 name.c_str(), status.ok() ? "" : ": ", results_.back().reason.c_str());
    std::fflush(stream);
  }
  return status.ok();
}

size_t Report::Count(std::string_view verdict, std::string_view group) const {
  return std::ranges::count_if(results_, [&](const Result& result) {
    return result.verdict == verdict && (group.empty() || result.group == group);
  });
}

std::string Report::Totals(std::string_view group) const {
  return absl::StrCat(Count("passed", group), " passed, ", Count("failed", group), " failed, ",
                      Count("skipped", group), " skipped");
}

bool Report::Finish() const {
  if (json_) {
    using Json = nlohmann::ordered_json;
    Json all = {
        {"passed", Count("passed")}, {"failed", Count("failed")}, {"skipped", Count("skipped")}};
    for (const auto& [group, name, verdict, reason] : results_) {
      all["checks"].push_back(
          {{"group", group}, {"name", name}, {"result", verdict}, {"reason", reason}});
    }
    std::puts(all.dump(2, ' ', false, Json::error_handler_t::replace).c_str());
  } else {
    for (size_t k = 0; k < results_.size(); ++k) {
      const std::string& group = results_[k].group;
      if (k > 0 && group == results_[k - 1].group) continue;
      std::printf("%-10s %s\n", group.c_str(), Totals(group).c_str());
    }
    std::puts(Totals().c_str());
  }
  return Count("failed") == 0;
}

}  // namespace ferrite::conform
