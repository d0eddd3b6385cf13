// The input is an untrusted plan. Its size and checksum are made right, as a forger would.

#include <cstring>

#include "core/base/checksum.h"
#include "core/plan/header.h"
#include "fuzz/exercise.h"

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  std::vector<uint8_t> bytes(data, data + size);
  if (ferrite::plan::Header header; size >= sizeof(header)) {
    std::memcpy(&header, data, sizeof(header));
    const auto rest = std::as_bytes(std::span(bytes)).subspan(sizeof(header));
    header.file_bytes = size;
    header.metadata_checksum =
        ferrite::Checksum(rest.first(std::min(rest.size(), header.metadata_bytes)));
    std::memcpy(bytes.data(), &header, sizeof(header));
  }
  fuzz::ExerciseFile(bytes);
  return 0;
}
