#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "core/base/status.h"

namespace ferrite {

struct ProviderChoice {
  std::string name_or_path;  // Or "auto".
  uint32_t device = 0;
};

struct SessionOptions {
  // Sets one option from its text. docs/c-api.md lists the keys; any other is an error.
  Status Set(const std::string& key, const std::string& value);

  int threads = 0;                        // 0 means one for each processor.
  std::vector<ProviderChoice> providers;  // In priority order. None means the CPU.
  bool no_fallback = false;
  bool optimise = true;
  std::optional<size_t> memory_budget;
  std::optional<uint64_t> seed;
  std::map<std::string, int64_t> dims;                    // By the dimension's name.
  std::map<std::string, std::vector<int64_t>> shapes;     // By the input's name.
  std::map<std::string, std::set<std::string>> excluded;  // Operators, by the provider's name.
  std::map<std::string, std::string> texts;  // Everything as it was set, for providers.
};

// The machine's memory, or the process's limit if that is lower.
size_t DefaultMemoryBudget();

}  // namespace ferrite
