#include <windows.h>

#include "absl/cleanup/cleanup.h"
#include "core/base/error_windows.h"
#include "core/base/mapped_file.h"
#include "core/base/path.h"

namespace ferrite {
namespace {

Status CannotRead(const std::string& path, DWORD error) {
  const bool missing = error == ERROR_FILE_NOT_FOUND || error == ERROR_PATH_NOT_FOUND;
  return Status(missing ? absl::StatusCode::kNotFound : absl::StatusCode::kInvalidArgument,
                absl::StrCat("cannot read '", path, "': ", WindowsErrorText(error)));
}

}  // namespace

StatusOr<MappedFile> MappedFile::Open(const std::string& path) {
  // Backup semantics let a folder open, so that the message can say what it is.
  const HANDLE file = CreateFileW(PathFromUtf8(path).c_str(), GENERIC_READ,
                                  FILE_SHARE_READ | FILE_SHARE_WRITE | FILE_SHARE_DELETE, nullptr,
                                  OPEN_EXISTING, FILE_FLAG_BACKUP_SEMANTICS, nullptr);
  if (file == INVALID_HANDLE_VALUE) return CannotRead(path, GetLastError());
  const absl::Cleanup close_file = [file] { CloseHandle(file); };

  if (GetFileType(file) != FILE_TYPE_DISK) {
    return Invalid("cannot read '", path, "': it is not a regular file");
  }
  BY_HANDLE_FILE_INFORMATION about = {};
  if (!GetFileInformationByHandle(file, &about)) return CannotRead(path, GetLastError());
  if ((about.dwFileAttributes & FILE_ATTRIBUTE_DIRECTORY) != 0) {
    return Invalid("cannot read '", path, "': it is a folder");
  }

  const size_t size = (size_t{about.nFileSizeHigh} << 32) | about.nFileSizeLow;
  if (size == 0) return MappedFile(nullptr, 0);
  const HANDLE mapping = CreateFileMappingW(file, nullptr, PAGE_READONLY, 0, 0, nullptr);
  if (mapping == nullptr) return CannotRead(path, GetLastError());
  const absl::Cleanup close_mapping = [mapping] { CloseHandle(mapping); };
  void* start = MapViewOfFile(mapping, FILE_MAP_READ, 0, 0, size);
  if (start == nullptr) return CannotRead(path, GetLastError());
  return MappedFile(static_cast<std::byte*>(start), size);
}

void MappedFile::Unmap::operator()(std::byte* start) const { UnmapViewOfFile(start); }

}  // namespace ferrite
