#pragma once

#include <cstdint>

namespace ferrite::passes {

enum class ConvAlgorithm : uint8_t { kAuto, kDirect, kWinograd };

// What a model's float32 tensors are stored in, where their range allows.
enum class Precision : uint8_t { kFloat32, kFloat16 };

// The session options that change arithmetic.
struct Numerics {
  ConvAlgorithm conv_algorithm = ConvAlgorithm::kAuto;
  Precision precision = Precision::kFloat32;
};

}  // namespace ferrite::passes
