#pragma once

#include <filesystem>
#include <memory>
#include <optional>
#include <string>

#include "core/session/environment.h"
#include "core/session/source.h"

namespace ferrite {

// One model's file in the folder of the option `cache_dir`. Processes may share the folder: a file
// appears whole or not at all, and is never written again. Trouble with it only costs time, and is
// logged.
class CacheEntry {
 public:
  // `fingerprint` is that of the compiled part.
  static StatusOr<CacheEntry> For(const Source& source, const std::string& fingerprint,
                                  const SessionOptions& options,
                                  std::shared_ptr<const Environment> environment);

  // Nothing if the file is missing, damaged, or was made from other external data.
  std::optional<plan::Plan> Read(const Source& source, SessionOptions options) const;
  // Also removes the files that were used longest ago, until the folder is within its limit.
  Status Write(plan::Plan plan) const;
  void Warn(const Status& trouble) const;

 private:
  CacheEntry(std::filesystem::path path, size_t limit,
             std::shared_ptr<const Environment> environment)
      : path_(std::move(path)), limit_(limit), environment_(std::move(environment)) {}

  void Trim() const;

  std::filesystem::path path_;
  size_t limit_;
  std::shared_ptr<const Environment> environment_;
};

}  // namespace ferrite
