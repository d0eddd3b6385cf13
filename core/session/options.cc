#include "core/session/options.h"

#include <algorithm>
#include <string_view>

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "core/base/system.h"
#include "core/ops/registry.h"
#include "core/session/names.h"

namespace ferrite {
namespace {

constexpr int kMaxThreads = 1024;

Status ParseSwitch(std::string_view text, bool& value) {
  return absl::SimpleAtob(text, &value) ? OkStatus() : Invalid("0 or 1");
}

bool ParseSize(std::string_view text, int64_t& size) {
  return absl::SimpleAtoi(text, &size) && size >= 0;
}

// Each setter fails with what it expected.
struct Setting {
  SessionOptions& options;
  std::string subject;  // What follows the dot in "dim.batch".
  std::string_view value;
};

Status SetThreads(const Setting& setting) {
  int64_t threads = 0;
  if (!ParseSize(setting.value, threads) || threads > kMaxThreads) {
    return Invalid("a number from 1 to ", kMaxThreads, ", or 0 for every processor");
  }
  setting.options.threads = static_cast<int>(threads);
  return OkStatus();
}

Status AddProvider(const Setting& setting) {
  std::string_view name = setting.value;
  uint32_t device = 0;
  // A path may hold colons of its own.
  const size_t colon = name.rfind(':');
  if (colon != std::string_view::npos && absl::SimpleAtoi(name.substr(colon + 1), &device)) {
    name = name.substr(0, colon);
  } else {
    device = 0;
  }
  if (name.empty()) return Invalid("NAME_OR_PATH[:DEVICE]");
  setting.options.providers.push_back({std::string(name), device});
  return OkStatus();
}

Status SetMemoryBudget(const Setting& setting) {
  std::string_view digits = setting.value;
  const size_t unit = digits.empty()
                          ? std::string_view::npos
                          : std::string_view("KMG").find(absl::ascii_toupper(digits.back()));
  const size_t shift = unit == std::string_view::npos ? 0 : 10 * (unit + 1);
  if (shift != 0) digits.remove_suffix(1);
  size_t count = 0;
  if (!absl::SimpleAtoi(digits, &count) || count == 0 || count > (SIZE_MAX >> shift)) {
    return Invalid("a positive number of bytes, such as 1048576, 512M or 2G");
  }
  setting.options.memory_budget = count << shift;
  return OkStatus();
}

Status SetSeed(const Setting& setting) {
  uint64_t seed = 0;
  if (!absl::SimpleAtoi(setting.value, &seed)) return Invalid("a number that is not negative");
  setting.options.seed = seed;
  return OkStatus();
}

Status SetDim(const Setting& setting) {
  int64_t size = 0;
  if (!ParseSize(setting.value, size)) return Invalid("a size, such as 4");
  setting.options.dims[setting.subject] = size;
  return OkStatus();
}

Status SetShape(const Setting& setting) {
  std::vector<int64_t> shape;
  if (!setting.value.empty()) {
    for (const std::string_view size : absl::StrSplit(setting.value, absl::ByAnyChar("x,"))) {
      if (!ParseSize(size, shape.emplace_back())) return Invalid("sizes, such as 1x3x224x224");
    }
  }
  setting.options.shapes[setting.subject] = shape;
  return OkStatus();
}

Status SetExcluded(const Setting& setting) {
  std::set<std::string> names = absl::StrSplit(setting.value, ',');
  if (!std::ranges::all_of(names, ops::FindOperator)) {
    return Invalid("operators as 'inspect' names them, such as Conv,Relu");
  }
  setting.options.excluded[setting.subject] = std::move(names);
  return OkStatus();
}

Status OneOf(const Setting& setting, std::initializer_list<std::string_view> choices) {
  if (std::ranges::count(choices, setting.value) != 0) return OkStatus();
  return Invalid(absl::StrJoin(choices, " or "));
}

struct Key {
  std::string_view name;
  Status (*set)(const Setting&);
};

constexpr Key kKeys[] = {
    {"threads", SetThreads},
    {"provider", AddProvider},
    {"no_fallback", [](const Setting& s) { return ParseSwitch(s.value, s.options.no_fallback); }},
    {"optimise", [](const Setting& s) { return ParseSwitch(s.value, s.options.optimise); }},
    {"memory_budget", SetMemoryBudget},
    {"seed", SetSeed},
    // The CPU provider reads and checks this one.
    {"max_isa", [](const Setting&) { return OkStatus(); }},
    // GPU providers read these, down to `cooperative_matrix`.
    {"shader_cache", [](const Setting&) { return OkStatus(); }},
    {"optimise_shaders",
     [](const Setting& s) {
       return OneOf(s, {"0", "1"});
     }},
    {"device_class",
     [](const Setting& s) {
       return OneOf(s, {"auto", "software", "integrated", "discrete"});
     }},
    {"tuning_file", [](const Setting&) { return OkStatus(); }},
    {"mask_features",
     [](const Setting& s) {
       return OneOf(s, {"all", "none"});
     }},
    {"cooperative_matrix",
     [](const Setting& s) {
       return OneOf(s, {"auto", "on", "off"});
     }},
    {"exclude.NAME", SetExcluded},
    {"dim.NAME", SetDim},
    {"shape.NAME", SetShape},
};

}  // namespace

Status SessionOptions::Set(const std::string& key, const std::string& value) {
  const size_t dot = key.find('.');
  const bool has_subject = dot != std::string::npos;
  const std::string pattern = has_subject ? key.substr(0, dot) + ".NAME" : key;
  std::vector<std::string> known;
  for (const Key& candidate : kKeys) {
    if (candidate.name == pattern) {
      const Status status = candidate.set({*this, has_subject ? key.substr(dot + 1) : "", value});
      if (!status.ok()) {
        return Invalid("option '", key, "': expected ", status.message(), ", got '", value, "'");
      }
      texts[key] = value;
      return OkStatus();
    }
    known.emplace_back(candidate.name);
  }
  return UnknownName("option", key, known);
}

size_t DefaultMemoryBudget() { return UsableMemoryBytes(); }

}  // namespace ferrite
