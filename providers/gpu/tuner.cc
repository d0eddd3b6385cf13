#include "providers/gpu/tuner.h"

#include <algorithm>
#include <fstream>
#include <limits>
#include <utility>
#include <vector>

#include "absl/strings/numbers.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "core/base/path.h"
#include "providers/gpu/context.h"

namespace ferrite::gpu {
namespace {

// The first run warms the caches and the clocks, and the least time counts.
constexpr int kRuns = 4;

// Equal for steps that do the same work, wherever their tensors lie.
std::string KeyOf(const std::string& device, const StepDispatches& step,
                  std::span<const int64_t> sizes) {
  std::string key = device;
  for (const Dispatch& dispatch : step.dispatches) {
    absl::StrAppend(&key, "/", absl::Hex(Fingerprint(dispatch.kernel)));
    for (const Shape* numbers : {&dispatch.groups, &dispatch.parameters}) {
      for (const Dim& number : *numbers) absl::StrAppend(&key, ",", number.Evaluate(sizes));
    }
  }
  return key;
}

// In nanoseconds, on tensors of zeros.
StatusOr<uint64_t> Time(Device& device, StepDispatches work, std::span<const int64_t> sizes) {
  std::vector<std::unique_ptr<Buffer>> buffers;
  std::vector<void*> handles;
  for (Dispatch& dispatch : work.dispatches) {
    for (Range& range : dispatch.ranges) {
      if (range.buffer == Range::kScratch) continue;
      const int64_t bytes = std::max<int64_t>(range.bytes.Evaluate(sizes), 1);
      FERRITE_ASSIGN(buffers.emplace_back(), device.tensors.Allocate(bytes));
      const std::vector<std::byte> zeros(bytes);
      FERRITE_TRY(device.transfers.Upload(*buffers.back(), 0, zeros.data(), bytes));
      range = {static_cast<int>(handles.size()), 0, range.bytes};
      handles.push_back(buffers.back().get());
    }
  }
  const Program program(device, {std::move(work)}, sizes.size(), handles.size());
  Context context(program);
  uint64_t least = std::numeric_limits<uint64_t>::max();
  for (int run = 0; run < kRuns; ++run) {
    FERRITE_TRY(context.Submit({.struct_size = sizeof(ferrite_submission),
                                .sizes = sizes.data(),
                                .buffers = handles.data(),
                                .record_timings = 1}));
    FERRITE_TRY(context.Wait().status());
    least = std::min(least, context.nanoseconds().front());
  }
  return least;
}

StatusOr<int> Fastest(Device& device, const Tuner::Compiler& compile, int choices,
                      std::span<const int64_t> sizes) {
  std::vector<uint64_t> times;
  for (int choice = 0; choice < choices; ++choice) {
    FERRITE_ASSIGN(StepDispatches work, compile(choice));
    FERRITE_ASSIGN(times.emplace_back(), Time(device, std::move(work), sizes));
  }
  return static_cast<int>(std::ranges::min_element(times) - times.begin());
}

}  // namespace

Tuner::Tuner(std::string path, std::string device)
    : path_(std::move(path)), device_(std::move(device)) {}

Status Tuner::Tune(Device& device, const Compiler& compile, std::span<const int64_t> sizes,
                   StepDispatches& step) {
  if (step.choices < 2) return OkStatus();
  const std::string key = KeyOf(device_, step, sizes);
  const std::lock_guard lock(mutex_);
  if (!loaded_) FERRITE_TRY(Load());
  if (const auto known = choices_.find(key);
      known == choices_.end() || known->second >= step.choices) {
    FERRITE_ASSIGN(const int choice, Fastest(device, compile, step.choices, sizes));
    FERRITE_TRY(Save(key, choice));
  }
  if (choices_[key] != 0) {
    FERRITE_ASSIGN(step, compile(choices_[key]));
  }
  return OkStatus();
}

// Each line is a key and a choice, and a later one overrides an earlier.
Status Tuner::Load() try {
  std::ifstream file(PathFromUtf8(path_));
  // Otherwise a failed read or allocation would pass for the end of the file.
  file.exceptions(std::ios::badbit);
  int number = 0;
  for (std::string line; std::getline(file, line);) {
    const std::vector<std::string_view> words =
        absl::StrSplit(++number == 1 ? absl::StripPrefix(line, "\xEF\xBB\xBF") : line,
                       absl::ByAnyChar(" \t\r"), absl::SkipEmpty());
    lacks_last_break_ = file.eof();
    if (words.empty()) continue;
    int choice = 0;
    if (words.size() != 2 || words[0].find('/') == std::string_view::npos ||
        !absl::SimpleAtoi(words[1], &choice) || choice < 0) {
      return Invalid("line ", number, " of the tuning file '", path_, "' is not a stored choice");
    }
    choices_[std::string(words[0])] = choice;
  }
  loaded_ = true;
  return OkStatus();
} catch (const std::ios::failure&) {
  return Invalid("cannot read the tuning file '", path_, "'");
}

Status Tuner::Save(const std::string& key, int choice) {
  const std::string line = absl::StrCat(lacks_last_break_ ? "\n" : "", key, " ", choice, "\n");
  std::ofstream file(PathFromUtf8(path_), std::ios::app);
  if (!(file << line << std::flush)) return Invalid("cannot write the tuning file '", path_, "'");
  lacks_last_break_ = false;
  choices_[key] = choice;
  return OkStatus();
}

}  // namespace ferrite::gpu
