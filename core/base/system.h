#pragma once

#include <cfenv>
#include <cstddef>

// What each operating system does in its own way.
namespace ferrite {

// The machine's memory, or the process's limit if that is lower.
size_t UsableMemoryBytes();

// One core's data cache of level 1 or 2. Zero where the system does not say.
size_t DataCacheBytes(int level);

// Gives back the whole pages of a block that is about to be freed, which the allocator might keep.
void DiscardPages(void* data, size_t size);

// a * b + c, rounded once. MinGW's std::fma rounds several times.
float FusedMultiplyAdd(float a, float b, float c);
double FusedMultiplyAdd(double a, double b, double c);

// While it lives, this thread rounds to nearest, keeps denormals and traps nothing. Afterwards the
// modes and flags are as they were.
class DefaultArithmetic {
 public:
  DefaultArithmetic();
  DefaultArithmetic(const DefaultArithmetic&) = delete;
  DefaultArithmetic& operator=(const DefaultArithmetic&) = delete;
  ~DefaultArithmetic();

 private:
  std::fenv_t callers_;
#ifdef _WIN32
  unsigned callers_vector_state_;  // MinGW's environment does not bring this back whole.
#endif
};

}  // namespace ferrite
