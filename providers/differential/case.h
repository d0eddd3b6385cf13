#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "core/kernel/kernel.h"
#include "core/kernel/operations.h"

// Kernels and inputs on which the tests of every emitter compare it with the interpreter.
namespace ferrite::differential {

// Writes instructions exactly as given, with none of the builder's simplifications.
struct RawKernel : kernel::Kernel {
  using Value = kernel::ValueIndex;

  Value Add(kernel::Op op, kernel::Type type = kernel::Type::kVoid,
            std::vector<Value> operands = {}, int64_t immediate = 0);
  Value Constant(kernel::Type type, kernel::Bits bits);
  Value Index(int64_t value) { return Constant(kernel::Type::kIndex, value); }
  Value IndexOp(kernel::Op op, Value a, Value b) { return Add(op, kernel::Type::kIndex, {a, b}); }
  Value Axis(int axis) { return Add(kernel::Op::kGridIndex, kernel::Type::kIndex, {}, axis); }
  Value Parameter(int number);
  int AddBuffer(DType dtype, bool written);
  Value Load(int buffer, Value index);
  void Store(int buffer, Value index, Value value);
};

using Elements = std::vector<kernel::Bits>;  // Each has a stored element in its low bytes.

struct Launch {
  std::vector<int64_t> grid;
  std::vector<int64_t> parameters;
  std::vector<Elements> buffers;
};

// Zeros, extremes, and the values at which conversions and shifts change their behaviour.
Elements EdgeValues(DType dtype);

struct Case {
  RawKernel kernel;
  std::vector<Launch> launches;
  bool either_zero = false;  // Whether the language leaves the sign of a zero result open.
  std::string name;          // What it is about, starting with the operation where there is one.
  // Whether each result comes from the same element of the read-only buffers, which come first.
  bool pointwise = false;
};

double RealValue(DType dtype, kernel::Bits bits);
// Compares stored elements. Any NaN equals any other.
bool Agree(DType dtype, kernel::Bits a, kernel::Bits b, bool either_zero);

}  // namespace ferrite::differential
