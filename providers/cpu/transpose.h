#pragma once

#include <cstddef>
#include <cstdint>

namespace ferrite::cpu {

// Sets to[row * pitch + column] to from[column * stride + row], for elements of 1, 2, 4 or 8 bytes.
void Transpose(const std::byte* from, int64_t stride, std::byte* to, int64_t pitch, int64_t rows,
               int64_t columns, int64_t element_size);

}  // namespace ferrite::cpu
