// The numbers of the kernel language, version 1. docs/writing-a-provider.md gives their meanings.
#pragma once

#include <cstdint>
#include <vector>

namespace ferrite::provider {

// Of a value in a kernel.
enum class Type : uint8_t { kVoid, kBool, kI32, kU32, kI64, kU64, kF32, kF64, kIndex };

// Of an element in memory. The numbers are ONNX's. A kernel's buffers have only the types named
// here; a node's operands may have any of ONNX's.
enum class DType : uint8_t {
  kUndefined = 0,
  kFloat32 = 1,
  kUint8 = 2,
  kInt8 = 3,
  kUint16 = 4,
  kInt16 = 5,
  kInt32 = 6,
  kInt64 = 7,
  kBool = 9,
  kFloat16 = 10,
  kFloat64 = 11,
  kUint32 = 12,
  kUint64 = 13,
  kBfloat16 = 16,
};

enum class Op : uint8_t {
  kConstant = 0,
  kParameter = 1,
  kGridIndex = 2,
  kAccumulator = 3,
  kLoad = 4,
  kStore = 5,
  kAtomicAdd = 6,
  kAtomicMin = 7,
  kAtomicMax = 8,
  kAtomicCompareSwap = 9,
  kFault = 10,
  kAdd = 11,
  kSub = 12,
  kMul = 13,
  kDiv = 14,
  kRem = 15,
  kFloorDiv = 16,
  kFloorMod = 17,
  kMin = 18,
  kMax = 19,
  kNeg = 20,
  kAbs = 21,
  kMulHigh = 22,
  kMulAdd = 23,
  kSqrt = 24,
  kFloor = 25,
  kCeil = 26,
  kTrunc = 27,
  kRoundEven = 28,
  kAnd = 29,
  kOr = 30,
  kXor = 31,
  kNot = 32,
  kShiftLeft = 33,
  kShiftRight = 34,
  kEqual = 35,
  kNotEqual = 36,
  kLess = 37,
  kLessEqual = 38,
  kSelect = 39,
  kConvert = 40,
  kBitcast = 41,
  kIf = 42,
  kElse = 43,
  kEnd = 44,
  kPhi = 45,
  kLoop = 46,
  kCarry = 47,
  kNext = 48,
  kBreakIf = 49,
};

// The immediate of a kLoop.
enum class LoopKind : uint8_t { kSerial, kParallel, kReducing };

// A value is named by the position of the instruction that defines it.
struct Instruction {
  int64_t immediate;
  int32_t a, b, c;  // Earlier values, or -1.
  Op op;
  Type type;  // Of the result.
};

struct KernelBuffer {
  DType dtype;
  bool written;
};

// Runs its instructions once for each point of a grid. The points are independent.
struct Kernel {
  int32_t grid_rank = 0;
  int32_t parameter_count = 0;
  int32_t index_bits = 0;
  std::vector<KernelBuffer> buffers;
  std::vector<Instruction> instructions;
};

}  // namespace ferrite::provider
