#pragma once

#include <optional>
#include <span>
#include <vector>

#include "api/abi/steps_generated.h"
#include "core/kernel/builder.h"
#include "core/kernel/interpreter.h"
#include "providers/gpu/kernels/dispatch.h"

// Runs dispatches on the interpreter, as a device would.
namespace ferrite::gpu {

// Every class of device: at the least limits, and with more room, subgroups and matrices.
std::vector<Capabilities> TestDevices();

// Each size stands for the Dim's symbol, with its value in `typical`. Buffer k of the kernel is the
// run's buffer number `buffers[k]`.
flatbuffers::Offset<abi::Launch> WriteLaunch(flatbuffers::FlatBufferBuilder& builder,
                                             const Shape& grid, const kernel::BuiltKernel& built,
                                             const std::vector<int>& buffers,
                                             std::span<const int64_t> typical = {});

std::optional<kernel::Fault> Simulate(const StepDispatches& step, std::span<const int64_t> given,
                                      std::span<void* const> buffers);

bool Uses(const Dispatch& dispatch, kernel::Op op);

}  // namespace ferrite::gpu
