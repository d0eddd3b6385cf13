#pragma once

#include <functional>
#include <string>
#include <string_view>
#include <unordered_map>
#include <unordered_set>

#include "absl/hash/hash.h"

// Abseil's own tables are corrupt once an allocation inside them has failed, and then crash when
// they are destroyed. These are the standard ones, with Abseil's hash.
namespace ferrite {

template <typename Key>
struct Hasher : absl::Hash<Key> {};

template <>
struct Hasher<std::string> : absl::Hash<std::string_view> {
  using is_transparent = void;
};

template <typename Key, typename Mapped, typename Hash = Hasher<Key>>
using HashMap = std::unordered_map<Key, Mapped, Hash, std::equal_to<>>;

template <typename Key>
using HashSet = std::unordered_set<Key, Hasher<Key>, std::equal_to<>>;

}  // namespace ferrite
