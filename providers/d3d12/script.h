#pragma once

#include <array>
#include <cstdint>
#include <variant>
#include <vector>

#include "providers/d3d12/resource.h"

// A command list as plain data, with the calls that Direct3D 12 needs beyond gpu::Commands.
namespace ferrite::d3d12 {

struct Transition {
  Resource* resource;
  State before;
  State after;
};

// Orders all accesses through unordered views, and no others.
struct ViewBarrier {};

// Selects the heap that holds Script::views.
struct SetHeap {};

struct Dispatch {
  const gpu::Pipeline* pipeline;
  size_t first_view;  // Where its table starts in the heap.
  gpu::Slice parameters;
  std::array<int64_t, 3> groups;
};

using Call = std::variant<Transition, ViewBarrier, SetHeap, Dispatch, gpu::Copy, gpu::Timestamp>;

struct Script {
  std::vector<Call> calls;
  std::vector<gpu::Slice> views;
};

// A list's own memory, for what Direct3D cannot do in one call. Each may be of any size, and is
// needed only if SparesFor says so.
struct Spares {
  gpu::Slice zeros;   // A Clear is a copy from here.
  gpu::Slice bounce;  // A buffer has one state, so a copy within it goes by way of this.
};

struct SpareSizes {
  int64_t zeros = 0;
  int64_t bounce = 0;
};

SpareSizes SparesFor(const gpu::Commands& commands);

// Every resource starts and ends in its home state.
Script Translate(const gpu::Commands& commands, const Spares& spares);

}  // namespace ferrite::d3d12
