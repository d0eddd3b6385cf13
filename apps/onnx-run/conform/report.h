#pragma once

#include <functional>
#include <string>
#include <vector>

#include "core/base/status.h"

namespace ferrite::conform {

// What a check returns when it does not apply to the provider.
inline Status Skipped(std::string_view why) { return absl::FailedPreconditionError(why); }

// Runs checks, and prints how they went.
class Report {
 public:
  Report(bool json, bool verbose) : json_(json), verbose_(verbose) {}

  // Returns whether the check passed. If it crashes, the process says which it was, and exits.
  bool Check(const std::string& group, const std::string& name, const std::function<Status()>& run);
  // Returns whether no check failed.
  bool Finish() const;

  bool verbose() const { return verbose_; }

 private:
  struct Result {
    std::string group;
    std::string name;
    std::string verdict;  // "passed", "failed" or "skipped".
    std::string reason;
  };

  // Of every group when `group` is empty.
  size_t Count(std::string_view verdict, std::string_view group = {}) const;
  std::string Totals(std::string_view group = {}) const;

  bool json_;
  bool verbose_;
  std::vector<Result> results_;
};

}  // namespace ferrite::conform
