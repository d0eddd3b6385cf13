#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "core/exec/compiled_graph.h"
#include "core/plan/plan_file.h"

// The bytes of a plan's compiled part. They follow the structs of this build field by field, so
// only a build with the same fingerprint reads them, and it trusts what they say.
namespace ferrite::exec {

std::vector<uint8_t> WriteVariants(const SavedVariants& variants, plan::Tables& tables);
StatusOr<SavedVariants> ReadVariants(std::span<const uint8_t> bytes, plan::Tables& tables);

}  // namespace ferrite::exec
