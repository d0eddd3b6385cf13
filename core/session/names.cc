#include "core/session/names.h"

#include <algorithm>
#include <numeric>
#include <utility>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/str_join.h"

namespace ferrite {
namespace {

constexpr size_t kMaxListed = 20;
constexpr size_t kMaxCompared = 256;

// The fewest insertions, removals and changes between the two, ignoring case.
size_t EditDistance(std::string_view a, std::string_view b) {
  std::vector<size_t> row(b.size() + 1);
  std::iota(row.begin(), row.end(), size_t{0});
  for (const char letter : a) {
    size_t diagonal = row[0]++;
    for (size_t j = 0; j < b.size(); ++j) {
      const size_t change = diagonal + (absl::ascii_tolower(letter) != absl::ascii_tolower(b[j]));
      diagonal = std::exchange(row[j + 1], std::min({change, row[j] + 1, row[j + 1] + 1}));
    }
  }
  return row.back();
}

// Null when none is near.
const std::string* Nearest(std::string_view name, std::span<const std::string> known) {
  const std::string* nearest = nullptr;
  size_t least = SIZE_MAX;
  for (const std::string& candidate : known) {
    const size_t length = std::max(name.size(), candidate.size());
    if (length > kMaxCompared) continue;
    const size_t distance = EditDistance(name, candidate);
    if (distance < least && 2 * distance <= length) {
      least = distance;
      nearest = &candidate;
    }
  }
  return nearest;
}

}  // namespace

Status UnknownName(std::string_view noun, std::string_view name,
                   std::span<const std::string> known) {
  const std::string start = absl::StrCat("unknown ", noun, " '", name, "'; ");
  if (known.empty()) return Invalid(start, "there are no ", noun, "s");
  const std::string* nearest = Nearest(name, known);
  const size_t listed = std::min(known.size(), kMaxListed);
  return Invalid(
      start, nearest ? absl::StrCat("did you mean '", *nearest, "'? The ") : "the ", noun,
      "s are '", absl::StrJoin(known.first(listed), "', '"), "'",
      listed < known.size() ? absl::StrCat(" and ", known.size() - listed, " more") : "");
}

}  // namespace ferrite
