#include "apps/onnx-run/messages.h"

#include <algorithm>
#include <atomic>
#include <cstdio>
#include <mutex>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"

namespace onnx_run {
namespace {

constexpr size_t kMaxNamesInMessage = 8;
constexpr size_t kLongestSuggested = 256;
constexpr ptrdiff_t kTellingPrefix = 5;

std::mutex error_stream_mutex;
std::atomic<int> progress_width = 0;

// Windows buffers standard error unless it is a console, and an interrupt flushes nothing.
void Emit(std::string_view text) {
  absl::FPrintF(stderr, "%s", text);
  std::fflush(stderr);
}

// With spaces, since an old Windows console knows no escape codes.
void EraseProgress() {
  if (const int width = progress_width.exchange(0)) Emit(absl::StrFormat("\r%*s\r", width, ""));
}

// A slip is a letter that is added, missing, wrong, or swapped with its neighbour.
size_t CountSlips(const std::string& typed, const std::string& meant) {
  std::vector slips(typed.size() + 1, std::vector<size_t>(meant.size() + 1));
  for (size_t t = 0; t <= typed.size(); ++t) {
    for (size_t m = 0; m <= meant.size(); ++m) {
      size_t& fewest = slips[t][m] = t + m;
      if (t == 0 || m == 0) continue;
      fewest = std::min({slips[t - 1][m] + 1, slips[t][m - 1] + 1,
                         slips[t - 1][m - 1] + (typed[t - 1] != meant[m - 1])});
      if (t > 1 && m > 1 && typed[t - 1] == meant[m - 2] && typed[t - 2] == meant[m - 1]) {
        fewest = std::min(fewest, slips[t - 2][m - 2] + 1);
      }
    }
  }
  return slips.back().back();
}

}  // namespace

void Say(std::string_view message) {
  const std::lock_guard lock(error_stream_mutex);
  EraseProgress();
  Emit(absl::StrCat("onnx-run: ", WithoutControls(message), "\n"));
}

void ShowProgress(std::string_view line) {
  const std::lock_guard lock(error_stream_mutex);
  progress_width = std::max(progress_width.load(), static_cast<int>(line.size()));
  Emit(absl::StrFormat("\r%-*s", progress_width.load(), line));
}

void ClearProgress() {
  const std::lock_guard lock(error_stream_mutex);
  EraseProgress();
}

bool ProgressIsShown() { return progress_width != 0; }

std::string WithoutControls(std::string_view text) {
  std::string shown;
  for (size_t k = 0; k < text.size(); ++k) {
    const std::string_view rest = text.substr(k);
    if (rest.starts_with("\r\n")) continue;
    // The second set of controls is U+0080 to U+009F.
    const bool is_second = rest.size() > 1 && rest[0] == '\xC2' && (rest[1] & 0xE0) == 0x80;
    const auto letter = static_cast<unsigned char>(is_second ? text[++k] : text[k]);
    if (is_second || (absl::ascii_iscntrl(letter) && letter != '\n' && letter != '\t')) {
      absl::StrAppendFormat(&shown, "\\x%02x", letter);
    } else {
      shown += text[k];
    }
  }
  return shown;
}

std::string Shortened(std::span<const std::string> items) {
  const size_t shown = std::min(items.size(), kMaxNamesInMessage);
  return absl::StrCat(
      absl::StrJoin(items.first(shown), ", "),
      shown < items.size() ? absl::StrCat(" and ", items.size() - shown, " more") : "");
}

std::string Suggestion(std::string_view name, std::span<const std::string> known) {
  const std::string typed = absl::AsciiStrToLower(name);
  std::string suggestion;
  size_t fewest = SIZE_MAX;
  for (const std::string& candidate : known) {
    const std::string meant = absl::AsciiStrToLower(candidate);
    const auto [shorter, longer] = std::minmax({typed.size(), meant.size()});
    if (longer > kLongestSuggested) continue;
    const size_t slips = CountSlips(typed, meant);
    const bool is_part =
        shorter >= 3 && (absl::StrContains(meant, typed) || absl::StrContains(typed, meant));
    const bool starts_alike =
        std::ranges::mismatch(typed, meant).in1 - typed.begin() >= kTellingPrefix;
    if (slips < fewest && (3 * slips <= longer || is_part || starts_alike)) {
      fewest = slips;
      suggestion = absl::StrCat("; did you mean '", candidate, "'?");
    }
  }
  return suggestion;
}

}  // namespace onnx_run
