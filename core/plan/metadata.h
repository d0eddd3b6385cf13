#pragma once

#include <cstddef>
#include <cstdint>
#include <cstring>
#include <span>
#include <string>
#include <type_traits>
#include <vector>

#include "core/plan/plan_generated.h"

// A FlatBuffer may refer to one table, list or string any number of times, so that reading a small
// one takes any amount of time and memory. The writer shares only short strings, and what is here
// keeps the reader's work in proportion to the size of the metadata.
namespace ferrite::plan {

inline constexpr size_t kLongestSharedString = 64;

// Whether `metadata` is a stored::Plan with no more tables and listed strings than it has room for.
bool VerifyMetadata(std::span<const uint8_t> metadata);

// Copies the strings and lists of verified metadata. A list that is absent is empty. So is all that
// comes after more than the writer could have put there.
class MetadataCopier {
 public:
  explicit MetadataCopier(size_t metadata_bytes)
      : allowance_(metadata_bytes / sizeof(flatbuffers::uoffset_t) * kLongestSharedString) {}

  bool overdrawn() const { return copied_ > allowance_; }

  std::string Text(const flatbuffers::String* text);
  std::vector<std::string> Texts(
      const flatbuffers::Vector<flatbuffers::Offset<flatbuffers::String>>* texts);

  // Of numbers or of structs.
  template <typename Stored, typename T = std::remove_const_t<std::remove_pointer_t<Stored>>>
  std::vector<T> List(const flatbuffers::Vector<Stored>* list) {
    if (list == nullptr || list->size() == 0 || !Take(list->size() * sizeof(T))) return {};
    std::vector<T> copy(list->size());
    // The verifier does not check the alignment of a list's elements.
    std::memcpy(static_cast<void*>(copy.data()), list->Data(), copy.size() * sizeof(T));
    return copy;
  }

 private:
  bool Take(size_t bytes) {
    copied_ += bytes;
    return !overdrawn();
  }

  size_t allowance_;
  size_t copied_ = 0;
};

}  // namespace ferrite::plan
