#pragma once

#include "core/schedule/dataflow.h"

namespace ferrite::schedule {

// Runs the code of a task that is not native, to fill in its reads, writes and cost. If the
// task does nothing but move the elements of `reads[0]`, returns how many views that takes, with
// itself as one. Otherwise returns 0.
int Probe(const Dataflow& flow, Task& task);

// The index of each axis of `shape`, as its counter.
std::vector<Dim> AxisCounters(const Shape& shape);

// `index` with counter k replaced by at[k]. Higher counters are replaced by `others(id)`.
std::vector<Dim> Compose(std::span<const Dim> index, std::span<const Dim> at,
                         const std::function<Dim(int id)>& others = nullptr);

// A position of which nothing is known but its identity.
Dim UnknownPosition(int id);
// Ids from here up are free for UnknownPosition.
inline constexpr int kFirstUnknownPosition = 1 << 16;

}  // namespace ferrite::schedule
