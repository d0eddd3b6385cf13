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
  // False if the source has changed since this entry was named after it.
  bool IsStillFor(const Source& source) const { return source.Digest().value_or("") == digest_; }
  void Warn(const Status& trouble) const;

 private:
  CacheEntry(std::string digest, std::filesystem::path path, size_t limit,
             std::shared_ptr<const Environment> environment)
      : digest_(std::move(digest)),
        path_(std::move(path)),
        limit_(limit),
        environment_(std::move(environment)) {}

  void Trim() const;

  std::string digest_;
  std::filesystem::path path_;
  size_t limit_;
  std::shared_ptr<const Environment> environment_;
};

}  // namespace ferrite
