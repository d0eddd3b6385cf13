#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <functional>
#include <set>
#include <string>
#include <vector>

#include "core/base/progress.h"
#include "core/base/status.h"
#include "core/graph/model.h"

namespace ferrite::importer {

// The files that a model may keep its weights in.
class ExternalData {
 public:
  // Refuses every file.
  ExternalData() = default;
  static ExternalData InFolder(const std::string& folder);
  // Also allows the folder of the file that `model_path` links to, as a download cache needs.
  static ExternalData Beside(const std::string& model_path);

  // Each read then tells how much has been taken, against the size of its file.
  void ReportTo(ProgressMeter meter) { meter_ = meter; }

  // Copies `size` bytes. `location` is relative to the model's folder.
  StatusOr<std::shared_ptr<Storage>> Read(const std::string& location, uint64_t offset,
                                          size_t size);
  // All that has been read.
  const std::vector<ExternalRange>& ranges() const { return ranges_; }
  // Whether reading `range` again would give the same bytes.
  bool StillHas(const ExternalRange& range) const;

 private:
  using Use = std::function<Status(std::span<const std::byte> bytes,
                                   const std::filesystem::path& file, size_t file_size)>;
  // Calls `use` with the bytes, while they are mapped.
  Status Visit(const ExternalRange& range, const Use& use) const;
  StatusOr<std::filesystem::path> Resolve(const std::string& location) const;

  std::vector<std::filesystem::path> folders_;  // With links resolved.
  std::vector<ExternalRange> ranges_;
  ProgressMeter meter_;
  size_t bytes_read_ = 0;
  std::set<std::filesystem::path> files_;  // Those read from,
  size_t file_bytes_ = 0;                  // and their sizes together.
};

}  // namespace ferrite::importer
