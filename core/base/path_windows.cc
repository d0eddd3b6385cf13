#include <windows.h>

#include "absl/cleanup/cleanup.h"
#include "core/base/path.h"

namespace ferrite {

std::filesystem::path ResolveLinks(const std::filesystem::path& path, std::error_code& error) {
  const auto fail = [&] {
    const std::error_condition cause =
        std::system_category().default_error_condition(static_cast<int>(GetLastError()));
    error.assign(cause.value(), cause.category());
    return std::filesystem::path();
  };
  const HANDLE file =
      CreateFileW(path.c_str(), 0, FILE_SHARE_READ | FILE_SHARE_WRITE | FILE_SHARE_DELETE, nullptr,
                  OPEN_EXISTING, FILE_FLAG_BACKUP_SEMANTICS, nullptr);
  if (file == INVALID_HANDLE_VALUE) return fail();
  const absl::Cleanup close_file = [file] { CloseHandle(file); };

  constexpr DWORD kLongestPath = 32768;
  std::wstring name(kLongestPath, L'\0');
  name.resize(GetFinalPathNameByHandleW(file, name.data(), kLongestPath, VOLUME_NAME_DOS));
  if (name.empty()) return fail();
  error.clear();
  // With its \\?\ prefix, a path could not be extended by one that has slashes or dots.
  constexpr std::wstring_view kShare = LR"(\\?\UNC\)";
  constexpr std::wstring_view kDrive = LR"(\\?\)";
  if (name.starts_with(kShare)) return LR"(\\)" + name.substr(kShare.size());
  return name.starts_with(kDrive) ? name.substr(kDrive.size()) : name;
}

std::vector<std::string> NamesIn(const std::filesystem::path& folder) {
  std::vector<std::string> names;
  WIN32_FIND_DATAW entry;
  const HANDLE listing = FindFirstFileW((folder / "*").c_str(), &entry);
  if (listing == INVALID_HANDLE_VALUE) return names;
  const absl::Cleanup close_listing = [listing] { FindClose(listing); };
  do {
    names.push_back(PathToUtf8(entry.cFileName));
  } while (FindNextFileW(listing, &entry));
  return names;
}

}  // namespace ferrite
