#include "core/session/options.h"

#include <algorithm>
#include <string_view>

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "core/base/system.h"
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

Status ParseBytes(std::string_view digits, size_t& bytes) {
  const size_t unit = digits.empty()
                          ? std::string_view::npos
                          : std::string_view("KMG").find(absl::ascii_toupper(digits.back()));
  const size_t shift = unit == std::string_view::npos ? 0 : 10 * (unit + 1);
  if (shift != 0) digits.remove_suffix(1);
  size_t count = 0;
  if (!absl::SimpleAtoi(digits, &count) || count == 0 || count > (SIZE_MAX >> shift)) {
    return Invalid("a positive number of bytes, such as 1048576, 512M or 2G");
  }
  bytes = count << shift;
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

// Names are checked once the model is known. That of a node may hold commas of its own.
Status AddNames(const Setting& setting, std::set<std::string>& names) {
  if (setting.value.empty()) return Invalid("operators or nodes, such as Conv,Relu");
  names.emplace(setting.value);
  return OkStatus();
}

Status OneOf(const Setting& setting, std::initializer_list<std::string_view> choices) {
  if (std::ranges::count(choices, setting.value) != 0) return OkStatus();
  return Invalid(absl::StrJoin(choices, " or "));
}

Status SetConvAlgorithm(const Setting& setting) {
  using enum passes::ConvAlgorithm;
  FERRITE_TRY(OneOf(setting, {"auto", "direct", "winograd"}));
  setting.options.numerics.conv_algorithm = setting.value == "auto"     ? kAuto
                                            : setting.value == "direct" ? kDirect
                                                                        : kWinograd;
  return OkStatus();
}

Status SetPrecision(const Setting& setting) {
  using enum passes::Precision;
  FERRITE_TRY(OneOf(setting, {"float32", "float16"}));
  setting.options.numerics.precision = setting.value == "float16" ? kFloat16 : kFloat32;
  return OkStatus();
}

// Whether an option can change what is compiled. Sizes and devices are compared in their own ways.
enum class Compiling : uint8_t { kAffected, kUnaffected };
using enum Compiling;

struct Key {
  std::string_view name;
  Status (*set)(const Setting&);
  Compiling compiling = kAffected;
};

template <bool SessionOptions::*kField>
Status SetSwitch(const Setting& setting) {
  return ParseSwitch(setting.value, setting.options.*kField);
}

constexpr Key kKeys[] = {
    {"threads", SetThreads, kUnaffected},
    {"provider", AddProvider, kUnaffected},
    {"no_fallback", SetSwitch<&SessionOptions::no_fallback>, kUnaffected},
    {"optimise", SetSwitch<&SessionOptions::optimise>},
    {"conv_algorithm", SetConvAlgorithm},
    {"precision", SetPrecision},
    {"memory_budget",
     [](const Setting& s) { return ParseBytes(s.value, s.options.memory_budget.emplace()); },
     kUnaffected},
    {"seed", SetSeed, kUnaffected},
    {"cache_dir",
     [](const Setting& s) {
       s.options.cache_dir = s.value;
       return OkStatus();
     },
     kUnaffected},
    {"cache_limit", [](const Setting& s) { return ParseBytes(s.value, s.options.cache_limit); },
     kUnaffected},
    {"trust_plan", SetSwitch<&SessionOptions::trust_plan>, kUnaffected},
    {"verify_plan", SetSwitch<&SessionOptions::verify_plan>, kUnaffected},
    {"copy_plan", SetSwitch<&SessionOptions::copy_plan>, kUnaffected},
    // The CPU provider reads and checks this one.
    {"max_isa", [](const Setting&) { return OkStatus(); }},
    // GPU providers read these, down to `cooperative_matrix`.
    {"shader_cache", [](const Setting&) { return OkStatus(); }, kUnaffected},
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
    // For a provider that Ferrite does not know, which checks them itself.
    {"plugin.NAME", [](const Setting&) { return OkStatus(); }},
    {"weigh_copies", SetSwitch<&SessionOptions::weigh_copies>},
    {"exclude.NAME",
     [](const Setting& s) { return AddNames(s, s.options.wishes[s.subject].excluded); }},
    {"pin.NAME", [](const Setting& s) { return AddNames(s, s.options.wishes[s.subject].pinned); }},
    {"extra_output",
     [](const Setting& s) {
       s.options.extra_outputs.emplace_back(s.value);
       return OkStatus();
     }},
    {"all_outputs", SetSwitch<&SessionOptions::all_outputs>},
    {"dim.NAME", SetDim, kUnaffected},
    {"shape.NAME", SetShape, kUnaffected},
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
      if (candidate.compiling == kAffected) compiling_texts[key].push_back(value);
      return OkStatus();
    }
    known.emplace_back(candidate.name);
  }
  return UnknownName("option", key, known);
}

std::string SessionOptions::CompilingText() const {
  std::string text;
  for (const auto& [key, values] : compiling_texts) {
    for (const std::string& value : values) absl::StrAppend(&text, key, "=", value, "\n");
  }
  for (const auto& [name, unused] : custom_operators) absl::StrAppend(&text, "custom ", name, "\n");
  return text;
}

size_t SessionOptions::Budget() const {
  return memory_budget ? *memory_budget : UsableMemoryBytes();
}

}  // namespace ferrite
