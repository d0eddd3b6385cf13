#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string>

#include "core/tensor/tensor.h"

// ONNX's files hold elements of fewer than eight bits as one stream of bits, least significant
// first. In memory each has a byte of its own.
namespace ferrite::importer {

size_t PackedSize(size_t count, int bits);
// `packed` has PackedSize(codes.size(), bits) bytes.
void UnpackCodes(const uint8_t* packed, int bits, std::span<uint8_t> codes);

// The elements of a dense tensor, as a file holds them.
std::string RawData(const Tensor& dense);

}  // namespace ferrite::importer
