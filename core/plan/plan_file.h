#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "core/base/hash.h"
#include "core/graph/model.h"

// A plan file, as docs/plans.md lays it out.
namespace ferrite::plan {

// Things that a plan holds once and refers to by position.
template <typename T>
class Numbered {
 public:
  // Adds `item` unless it is here.
  size_t NumberOf(const std::shared_ptr<T>& item) {
    const auto [entry, is_new] = numbers_.try_emplace(item.get(), items_.size());
    if (is_new) items_.push_back(item);
    return entry->second;
  }
  bool Has(const T* item) const { return numbers_.contains(item); }
  const std::vector<std::shared_ptr<T>>& all() const { return items_; }

 private:
  std::vector<std::shared_ptr<T>> items_;
  HashMap<const T*, size_t> numbers_;
};

// What the compiled part shares with the portable one.
struct Tables {
  // Numbers the model's graphs, inner ones first.
  static Tables Of(const Model& model);

  Numbered<Storage> storages;
  Numbered<const Graph> graphs;
};

struct CompiledPart {
  std::string fingerprint;
  std::vector<uint8_t> variants;
  std::vector<std::vector<uint8_t>> blobs;  // One for each device.
};

struct Plan {
  Model model;
  Tables tables;
  CompiledPart compiled;  // Not verified.
};

// Whether `bytes` start as a plan does, or are the start of that.
bool IsPlan(std::span<const std::byte> bytes);

// Verifies all but the compiled part and, unless `check_weights`, the weights' checksums. The
// result's tensors point into `bytes`, which are aligned to 64, and keep `owner` alive.
StatusOr<Plan> ReadPlan(std::span<const std::byte> bytes, const std::shared_ptr<const void>& owner,
                        bool check_weights);

// No compilation may use the plan's weights meanwhile. Refuses to write more than `most_bytes`.
Status WritePlan(Plan plan, const std::filesystem::path& path, uint64_t most_bytes = UINT64_MAX);

}  // namespace ferrite::plan
