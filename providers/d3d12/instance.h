#pragma once

#include <memory>
#include <vector>

#include "providers/d3d12/adapter.h"
#include "providers/d3d12/compiler/compiler.h"

namespace ferrite::d3d12 {

// What all sessions of a process share.
struct Instance {
  // Fails without an adapter or a compiler, and tries again when next asked. What it gives is never
  // destroyed, since a static destructor may not release a device.
  static StatusOr<const Instance*> Get();

  std::unique_ptr<System> system;
  std::unique_ptr<hlsl::Compiler> compiler;
  std::vector<std::unique_ptr<Adapter>> adapters;  // Discrete ones first, and software last.
};

}  // namespace ferrite::d3d12
