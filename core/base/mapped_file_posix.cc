#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <system_error>

#include "absl/cleanup/cleanup.h"
#include "core/base/mapped_file.h"

namespace ferrite {
namespace {

Status CannotRead(const std::string& path, int error) {
  return Status(error == ENOENT ? absl::StatusCode::kNotFound : absl::StatusCode::kInvalidArgument,
                absl::StrCat("cannot read '", path, "': ", std::generic_category().message(error)));
}

}  // namespace

StatusOr<MappedFile> MappedFile::Open(const std::string& path) {
  // Without O_NONBLOCK, opening a named pipe would wait for a writer.
  const int file = open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK);
  if (file < 0) return CannotRead(path, errno);
  const absl::Cleanup close_file = [file] { close(file); };

  struct stat about = {};
  if (fstat(file, &about) != 0) return CannotRead(path, errno);
  if (S_ISDIR(about.st_mode)) return Invalid("cannot read '", path, "': it is a folder");
  if (!S_ISREG(about.st_mode)) return Invalid("cannot read '", path, "': it is not a regular file");

  const auto size = static_cast<size_t>(about.st_size);
  if (size == 0) return MappedFile(nullptr, 0);
  void* start = mmap(nullptr, size, PROT_READ, MAP_PRIVATE, file, 0);
  if (start == MAP_FAILED) return CannotRead(path, errno);
  return MappedFile(static_cast<std::byte*>(start), size);
}

void MappedFile::Unmap::operator()(std::byte* start) const { munmap(start, size); }

}  // namespace ferrite
