// Reads and writes the elements of buffers.
#pragma once

#include "values.h"

namespace example {

struct Buffer {
  DType dtype;
  void* start;

  Bits Load(int64_t index) const;
  void Store(int64_t index, Bits value) const;
  // Atomically stores `desired` if the element equals `expected`. Gives the old value.
  Bits CompareSwap(int64_t index, Bits expected, Bits desired) const;
};

}  // namespace example
