#include "apps/onnx-run/inputs/literal.h"

#include <algorithm>
#include <cmath>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "apps/onnx-run/files.h"

namespace onnx_run {
namespace {

std::optional<std::string> NumberAsJson(std::string_view text) {
  const std::string word = absl::AsciiStrToLower(absl::StripAsciiWhitespace(text));
  if (word == "true" || word == "false") return word;
  if (int64_t whole = 0; absl::SimpleAtoi(word, &whole)) return absl::StrCat(whole);
  if (uint64_t whole = 0; absl::SimpleAtoi(word, &whole)) return absl::StrCat(whole);
  double number = 0;
  if (!absl::SimpleAtod(word, &number)) return std::nullopt;
  if (std::isfinite(number)) return absl::StrFormat("%.17e", number);
  if (std::isnan(number)) return "NaN";
  // One that is merely too large stays as it is, to be refused.
  if (!absl::StrContains(word, "inf")) return word;
  return number > 0 ? "Infinity" : "-Infinity";
}

std::optional<std::string> NumbersAsJson(std::string_view text) {
  std::vector<std::string> numbers;
  for (const std::string_view word : absl::StrSplit(text, ',')) {
    const std::optional<std::string> number = NumberAsJson(word);
    if (!number) return std::nullopt;
    numbers.push_back(*number);
  }
  return numbers.size() == 1 ? numbers[0] : absl::StrCat("[", absl::StrJoin(numbers, ","), "]");
}

std::string StringAsJson(std::string_view text) {
  std::string json = "\"";
  for (const char letter : text) {
    const bool is_special = letter == '"' || letter == '\\' || absl::ascii_iscntrl(letter);
    json += is_special ? absl::StrFormat("\\u%04x", letter) : std::string(1, letter);
  }
  return json + "\"";
}

bool HasDataSuffix(std::string_view text) {
  constexpr std::string_view kSuffixes[] = {".npy", ".npz", ".pb",  ".json",
                                            ".png", ".jpg", ".jpeg"};
  return std::ranges::any_of(
      kSuffixes, [&](std::string_view suffix) { return absl::EndsWithIgnoreCase(text, suffix); });
}

}  // namespace

std::optional<std::string> LiteralAsJson(const std::string& text, bool takes_text) {
  if (auto numbers = takes_text ? std::nullopt : NumbersAsJson(text)) return numbers;
  if (text == "-" || IsFile(text) || HasDataSuffix(text)) return std::nullopt;
  if (text.find_first_of("[{\"") == 0) return text;
  if (takes_text) return StringAsJson(text);
  return text == "null" ? std::optional(text) : std::nullopt;
}

}  // namespace onnx_run
