#include "core/import/external_data.h"

#include <algorithm>
#include <system_error>

#include "core/base/checksum.h"
#include "core/base/mapped_file.h"
#include "core/base/path.h"
#include "core/import/file_kind.h"

namespace ferrite::importer {
namespace {

namespace fs = std::filesystem;

// Tensors may share bytes of a file, but each gets a copy.
constexpr size_t kFreelyRepeatedBytes = 64 << 20;
constexpr size_t kMaxRepeats = 16;

bool Contains(const fs::path& folder, const fs::path& file) {
  return std::mismatch(folder.begin(), folder.end(), file.begin(), file.end()).first ==
         folder.end();
}

Status Outside(const std::string& location) {
  return Invalid("external data '", location, "' lies outside the model's folder");
}

}  // namespace

ExternalData ExternalData::InFolder(const std::string& folder) {
  ExternalData data;
  std::error_code error;
  fs::path resolved = ResolveLinks(PathFromUtf8(folder), error);
  if (!error) data.folders_.push_back(std::move(resolved));
  return data;
}

ExternalData ExternalData::Beside(const std::string& model_path) {
  const fs::path model = PathFromUtf8(model_path);
  ExternalData data = InFolder(model.has_parent_path() ? PathToUtf8(model.parent_path()) : ".");
  std::error_code error;
  const fs::path target = ResolveLinks(model, error);
  if (!error) data.folders_.push_back(target.parent_path());
  return data;
}

StatusOr<fs::path> ExternalData::Resolve(const std::string& location) const {
  if (folders_.empty()) {
    return Invalid("its data is in the file '", location,
                   "', but no existing folder was given for external data");
  }
  // ONNX's locations are relative. On Windows, merely opening another could contact a server.
  if (PathFromUtf8(location).has_root_path()) return Outside(location);
  for (const fs::path& base : folders_) {
    std::error_code error;
    const fs::path named = base / PathFromUtf8(location);
    fs::path file = ResolveLinks(named, error);
    const bool exists = !error;
    if (!exists) file = fs::weakly_canonical(named, error);
    if (error) return Invalid("cannot read external data '", location, "': ", error.message());
    if (std::none_of(folders_.begin(), folders_.end(),
                     [&](const fs::path& folder) { return Contains(folder, file); })) {
      return Outside(location);
    }
    if (exists) return file;
  }
  return NotFound("external data '", location, "' is missing from '", PathToUtf8(folders_[0]), "'");
}

Status ExternalData::Visit(const ExternalRange& range, const Use& use) const {
  const auto& [location, offset, size, checksum] = range;
  if (location.empty() || location.find('\0') != std::string::npos) {
    return Invalid("its external data has no valid location");
  }
  FERRITE_ASSIGN(const fs::path path, Resolve(location));
  // Mapping anew for each tensor keeps the pages already copied out of the resident set.
  FERRITE_ASSIGN(const MappedFile file, MappedFile::Open(PathToUtf8(path)));
  const std::span<const std::byte> bytes = file.bytes();
  FERRITE_TRY(CheckDownloaded(bytes, location, "data"));
  if (offset > bytes.size() || size > bytes.size() - offset) {
    return Invalid("external data '", location, "' is truncated: it has ", bytes.size(),
                   " bytes, but ", size, " are needed at offset ", offset);
  }
  FERRITE_TRY(meter_.Reach(bytes_read_, bytes.size()));
  return use(bytes.subspan(offset, size), path, bytes.size());
}

StatusOr<std::shared_ptr<Storage>> ExternalData::Read(const std::string& location, uint64_t offset,
                                                      size_t size) {
  std::shared_ptr<Storage> storage;
  const auto read = [&](std::span<const std::byte> bytes, const fs::path& file,
                        size_t file_size) -> Status {
    if (files_.insert(file).second) file_bytes_ += file_size;
    if (bytes_read_ + size > kFreelyRepeatedBytes + kMaxRepeats * file_bytes_) {
      return Exhausted("the model's tensors take their external data more than the limit of ",
                       kMaxRepeats, " times over");
    }
    FERRITE_ASSIGN(storage, AllocateHost(size));
    const std::span copy(static_cast<std::byte*>(storage->data), size);
    std::ranges::copy(bytes, copy.begin());
    ranges_.push_back({location, offset, size, Checksum(copy)});
    bytes_read_ += size;
    return OkStatus();
  };
  FERRITE_TRY(Visit({location, offset, size}, read));
  return storage;
}

bool ExternalData::StillHas(const ExternalRange& range) const {
  const auto compare = [&](std::span<const std::byte> bytes, const fs::path&, size_t) {
    return Checksum(bytes) == range.checksum ? OkStatus() : Invalid("it has changed");
  };
  return Visit(range, compare).ok();
}

}  // namespace ferrite::importer
