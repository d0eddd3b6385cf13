#pragma once

#include <span>
#include <vector>

#include "core/exec/resources.h"

// Runs whose inputs and outputs lie in the application's own device buffers.
namespace ferrite::exec {

bool IsImported(const Tensor& tensor);
// Whether both are imported into one device, and have a byte in common.
bool ShareImportedBytes(const Tensor& first, const Tensor& second);

// A copy on the first device, which the application cannot change.
StatusOr<Tensor> CopyImported(const Tensor& imported, const Resources& resources);
// Replaces each imported tensor in `value` with such a copy.
Status Detach(Value& value, const Resources& resources);

// Of the tensors that outputs are `bound` to, those that kernels may write during the run: the
// imported ones that overlap no input. The others are undefined, and it is empty if all are.
std::vector<Tensor> DirectTargets(std::span<const Tensor> bound, std::span<const Value> inputs);

// Puts each result into the imported tensor that it is bound to, and replaces it with that tensor.
// One of another type or shape is left for the caller to report.
Status FillImported(std::span<const Tensor> bound, std::span<Value> results,
                    const Resources& resources);

}  // namespace ferrite::exec
