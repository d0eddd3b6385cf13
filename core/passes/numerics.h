#pragma once

#include <cstdint>

namespace ferrite::passes {

enum class ConvAlgorithm : uint8_t { kAuto, kDirect, kWinograd };

// The session options that change arithmetic.
struct Numerics {
  ConvAlgorithm conv_algorithm = ConvAlgorithm::kAuto;
};

}  // namespace ferrite::passes
