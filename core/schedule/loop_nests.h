#pragma once

#include <optional>
#include <vector>

#include "core/schedule/fused_body.h"
#include "core/schedule/fusion.h"

// Chooses the grid and the loops of a group's kernel, and writes it.
namespace ferrite::schedule {

// For a definition or a fill. It walks its result in the order of memory, with neighbouring axes
// merged wherever every operand allows.
StatusOr<FusedKernel> WriteElements(const Dataflow& flow, const Task& task, const Group& group,
                                    std::vector<plan::Check>& checks);

// The same work as an epilogue of the native node that makes `result`. Nothing if an operand would
// then need a division for each column.
StatusOr<std::optional<FusedKernel>> WriteEpilogue(const Dataflow& flow, const Task& task,
                                                   TensorId result,
                                                   std::vector<plan::Check>& checks);

// The epilogue that only stores `result`.
StatusOr<FusedKernel> WritePlainEpilogue(const Dataflow& flow, TensorId result);

StatusOr<FusedKernel> WriteLaunch(const Dataflow& flow, const Task& task,
                                  const ops::LoweredNode::Launch& launch,
                                  std::vector<plan::Check>& checks);

}  // namespace ferrite::schedule
