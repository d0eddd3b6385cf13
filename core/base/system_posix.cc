#include <fpu_control.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>
#include <xmmintrin.h>

#include <algorithm>
#include <cmath>
#include <fstream>
#include <memory>

#include "core/base/system.h"

namespace ferrite {
namespace {

bool HasDefaultModes(const std::fenv_t& environment) {
  return environment.__control_word == _FPU_DEFAULT &&
         (environment.__mxcsr & ~_MM_EXCEPT_MASK) == _MM_MASK_MASK;
}

uint16_t X87Status() {
  uint16_t status = 0;
  asm volatile("fnstsw %0" : "=a"(status));
  return status;
}

}  // namespace

size_t UsableMemoryBytes() {
  auto bytes = static_cast<size_t>(sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE));
  for (const auto resource : {RLIMIT_AS, RLIMIT_DATA}) {
    rlimit limit = {};
    if (getrlimit(resource, &limit) == 0) bytes = std::min<size_t>(bytes, limit.rlim_cur);
  }
  if (size_t container = 0; std::ifstream("/sys/fs/cgroup/memory.max") >> container) {
    bytes = std::min(bytes, container);
  }
  return bytes;
}

size_t DataCacheBytes(int level) {
  return std::max(sysconf(level == 1 ? _SC_LEVEL1_DCACHE_SIZE : _SC_LEVEL2_CACHE_SIZE), 0L);
}

void DiscardPages(void* data, size_t size) {
  const auto page = static_cast<size_t>(sysconf(_SC_PAGESIZE));
  if (std::align(page, page, data, size) != nullptr)
    madvise(data, size - size % page, MADV_DONTNEED);
}

float FusedMultiplyAdd(float a, float b, float c) { return std::fma(a, b, c); }
double FusedMultiplyAdd(double a, double b, double c) { return std::fma(a, b, c); }

// Setting the whole environment is slow enough to show in a small model's run.
DefaultArithmetic::DefaultArithmetic() {
  std::fegetenv(&callers_);
  if (!HasDefaultModes(callers_)) std::fesetenv(FE_DFL_ENV);
}

DefaultArithmetic::~DefaultArithmetic() {
  if (!HasDefaultModes(callers_) || X87Status() != callers_.__status_word) {
    std::fesetenv(&callers_);
  } else if (_mm_getcsr() != callers_.__mxcsr) {
    _mm_setcsr(callers_.__mxcsr);
  }
}

}  // namespace ferrite
