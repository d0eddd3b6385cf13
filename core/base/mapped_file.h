#pragma once

#include <cstddef>
#include <memory>
#include <span>
#include <string>

#include "core/base/status.h"

namespace ferrite {

// A whole file, mapped for reading. The file must not shrink while it is mapped.
class MappedFile {
 public:
  // `path` is UTF-8. A failure names the path and the cause.
  static StatusOr<MappedFile> Open(const std::string& path);

  // Valid until this object, or the one it was moved into, is destroyed.
  std::span<const std::byte> bytes() const {
    return {start_.get(), start_ ? start_.get_deleter().size : 0};
  }

 private:
  struct Unmap {
    size_t size;
    void operator()(std::byte* start) const;
  };

  MappedFile(std::byte* start, size_t size) : start_(start, Unmap{size}) {}

  std::unique_ptr<std::byte, Unmap> start_;
};

}  // namespace ferrite
