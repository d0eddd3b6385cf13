#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "core/base/status.h"
#include "core/exec/custom_operator.h"
#include "core/partition/partition.h"
#include "core/passes/numerics.h"

namespace ferrite {

struct ProviderChoice {
  std::string name_or_path;  // Or "auto".
  uint32_t device = 0;
};

struct SessionOptions {
  // Sets one option from its text. docs/c-api.md lists the keys; any other is an error.
  Status Set(const std::string& key, const std::string& value);
  // Equal for options that lead to the same compiled code on the same devices.
  std::string CompilingText() const;

  // `memory_budget`, or else the machine's memory, or the process's limit if that is lower.
  size_t Budget() const;

  int threads = 0;                        // 0 means one for each processor.
  std::vector<ProviderChoice> providers;  // In priority order. None means the CPU.
  // For the first provider to run on, or null. Valid only while the session is being opened.
  const void* application_device = nullptr;
  bool no_fallback = false;
  bool optimise = true;
  passes::Numerics numerics;
  std::optional<size_t> memory_budget;
  std::optional<uint64_t> seed;
  std::map<std::string, int64_t> dims;                 // By the dimension's name.
  std::map<std::string, std::vector<int64_t>> shapes;  // By the input's name.
  std::map<std::string, partition::Wishes> wishes;     // By the provider's name.
  bool weigh_copies = true;
  std::vector<std::string> extra_outputs;
  bool all_outputs = false;
  exec::CustomOperators custom_operators;
  std::string cache_dir;
  size_t cache_limit = size_t{4} << 30;
  bool trust_plan = false;
  bool verify_plan = false;
  bool copy_plan = false;
  std::map<std::string, std::string> texts;  // Everything as it was set, for providers.
  std::map<std::string, std::vector<std::string>> compiling_texts;
};

}  // namespace ferrite
