#pragma once

#include "core/plan/plan_file.h"

namespace ferrite::plan {

// Checks what import guarantees of a model, and later stages rely on. `graphs` are all of the
// model's. The reader has checked how they nest.
Status VerifyModel(const Model& model, const Numbered<const Graph>& graphs);

}  // namespace ferrite::plan
