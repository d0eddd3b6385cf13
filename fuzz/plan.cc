// The input is an untrusted plan. Its size and checksum are made right, as a forger would.

#include <cstring>
#include <random>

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

extern "C" size_t LLVMFuzzerMutate(uint8_t* data, size_t size, size_t max_size);

// Mostly changes a few bytes where they lie, since moving any would break the FlatBuffer's offsets.
extern "C" size_t LLVMFuzzerCustomMutator(uint8_t* data, size_t size, size_t max_size,
                                          unsigned seed) {
  std::minstd_rand random(seed);
  const size_t width = size_t{1} << (random() % 4);
  if (size < width || random() % 16 == 0) return LLVMFuzzerMutate(data, size, max_size);
  uint8_t* word = data + (random() % (size / width) * width);
  if (random() % 2 == 0) {
    LLVMFuzzerMutate(word, width, width);
  } else {
    const uint64_t small = (random() % 20) - 2;
    std::memcpy(word, &small, width);
  }
  return size;
}
