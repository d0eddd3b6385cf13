#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>

namespace ferrite::cpu::guarded {

// Protection comes in whole pages, so a block can touch only one of its two guards at a time.
enum class Side : uint8_t { kStart, kEnd };
inline constexpr Side kSides[] = {Side::kStart, Side::kEnd};

// Where this thread's next blocks lie.
inline thread_local Side current_side = Side::kEnd;

// `size` bytes between inaccessible pages, and right against one of them. Every bit is set, which
// is NaN in each float type. Throws std::bad_alloc.
std::shared_ptr<std::byte> GuardedBlock(size_t size);

}  // namespace ferrite::cpu::guarded
