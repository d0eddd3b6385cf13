#include "core/base/write_whole.h"

#include <cerrno>
#include <fstream>
#include <random>

#include "absl/cleanup/cleanup.h"
#include "core/base/path.h"

namespace ferrite {

Status WriteWhole(const std::filesystem::path& path,
                  const std::function<void(std::ostream&)>& write) {
  namespace fs = std::filesystem;
  std::error_code error;
  if (path.has_parent_path()) fs::create_directories(path.parent_path(), error);
  const fs::path partial = fs::path(path) +=
      absl::StrCat(".", absl::Hex(std::random_device()()), std::string(kPartialExtension));
  const absl::Cleanup remove_partial = [&] {
    std::error_code ignored;
    fs::remove(partial, ignored);
  };
  if (!error) {
    std::ofstream file(partial, std::ios::binary);
    if (file) write(file);
    file.close();
    if (!file) error.assign(errno != 0 ? errno : EIO, std::generic_category());
  }
  if (!error) fs::rename(partial, path, error);
  return error ? Invalid("cannot write '", PathToUtf8(path), "': ", error.message()) : OkStatus();
}

}  // namespace ferrite
