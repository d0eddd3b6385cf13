#pragma once

#include <pmmintrin.h>

#include "providers/cpu/processor.h"

namespace ferrite::cpu {

// While it lives, this thread's vector arithmetic takes denormals for zero, if they would be slow.
// Weights that training has decayed are often so small.
class FlushedDenormals {
 public:
  FlushedDenormals() {
    if (!flushes_) return;
    usual_ = _mm_getcsr();
    _mm_setcsr(usual_ | _MM_FLUSH_ZERO_ON | _MM_DENORMALS_ZERO_ON);
  }
  FlushedDenormals(const FlushedDenormals&) = delete;
  FlushedDenormals& operator=(const FlushedDenormals&) = delete;
  ~FlushedDenormals() {
    if (flushes_) _mm_setcsr(usual_);
  }

 private:
  bool flushes_ = DenormalsAreSlow();
  unsigned usual_ = 0;
};

}  // namespace ferrite::cpu
