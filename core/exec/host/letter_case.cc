#include "core/exec/host/letter_case.h"

#include <algorithm>
#include <bit>
#include <span>

#include "core/exec/host/letter_case_runs.h"

namespace ferrite::exec {
namespace {

constexpr int32_t kNoCharacter = -1;

int EncodedLength(int32_t character) {
  return 1 + (character >= 0x80) + (character >= 0x800) + (character >= 0x10000);
}

// The character that `text` starts with.
int32_t Decode(std::string_view text) {
  const auto lead = static_cast<uint8_t>(text.front());
  const int length = std::countl_one(lead);
  if (length == 0) return lead;
  if (length == 1 || length > std::ssize(text) || length > 4) return kNoCharacter;
  int32_t character = lead & (0x7F >> length);
  for (const char next : text.substr(1, length - 1)) {
    if ((next & 0xC0) != 0x80) return kNoCharacter;
    character = (character << 6) | (next & 0x3F);
  }
  return EncodedLength(character) == length ? character : kNoCharacter;
}

void Encode(int32_t character, std::string& text) {
  const int length = EncodedLength(character);
  int marker = length == 1 ? 0 : 0xFF00 >> length;
  for (int shift = 6 * (length - 1); shift >= 0; shift -= 6) {
    text += static_cast<char>(marker | (character >> shift));
    character &= (1 << shift) - 1;
    marker = 0x80;
  }
}

std::string Change(std::string_view text, std::span<const CaseRun> runs) {
  std::string changed;
  while (!text.empty()) {
    const int32_t character = Decode(text);
    const auto run = std::ranges::lower_bound(runs, character, {}, &CaseRun::last);
    const int length = EncodedLength(character);
    if (run != runs.end() && character >= run->first && (character - run->first) % run->step == 0) {
      Encode(character + run->shift, changed);
    } else {
      changed += text.substr(0, length);
    }
    text.remove_prefix(length);
  }
  return changed;
}

}  // namespace

std::string ToLower(std::string_view text) { return Change(text, kToLower); }
std::string ToUpper(std::string_view text) { return Change(text, kToUpper); }

}  // namespace ferrite::exec
