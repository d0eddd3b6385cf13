#pragma once

#include <compare>
#include <cstddef>
#include <cstdint>
#include <utility>

namespace ferrite {

// An index into one particular kind of vector. The default value names nothing.
template <typename Tag>
class Id {
 public:
  constexpr Id() = default;
  constexpr explicit Id(size_t index) : index_(static_cast<int32_t>(index)) {}

  constexpr bool valid() const { return index_ >= 0; }
  constexpr size_t index() const { return static_cast<size_t>(index_); }

  friend constexpr auto operator<=>(Id, Id) = default;
  template <typename H>
  friend H AbslHashValue(H state, Id id) {
    return H::combine(std::move(state), id.index_);
  }

 private:
  int32_t index_ = -1;
};

}  // namespace ferrite
