#pragma once

#include "api/abi/steps_generated.h"
#include "core/base/status.h"
#include "core/kernel/kernel.h"

namespace ferrite::kernel {

flatbuffers::Offset<abi::Kernel> Write(flatbuffers::FlatBufferBuilder& builder,
                                       const Kernel& kernel);

// Reads a kernel from a well-formed FlatBuffer, and verifies it.
StatusOr<Kernel> Read(const abi::Kernel& stored);

}  // namespace ferrite::kernel
