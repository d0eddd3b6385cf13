#include "core/base/error_windows.h"

#include <windows.h>

#include <iterator>

#include "absl/strings/str_cat.h"
#include "core/base/path.h"

namespace ferrite {

// std::system_category would give the user's language in the user's code page.
std::string WindowsErrorText(uint32_t error) {
  constexpr DWORD kOneLine =
      FORMAT_MESSAGE_FROM_SYSTEM | FORMAT_MESSAGE_IGNORE_INSERTS | FORMAT_MESSAGE_MAX_WIDTH_MASK;
  wchar_t buffer[512];
  const DWORD size =
      FormatMessageW(kOneLine, nullptr, error, 0, buffer, DWORD{std::size(buffer)}, nullptr);
  std::wstring_view text(buffer, size);
  text = text.substr(0, text.find_last_not_of(L". \r\n") + 1);
  return absl::StrCat(PathToUtf8(text), " (Windows error ", error, ")");
}

}  // namespace ferrite
