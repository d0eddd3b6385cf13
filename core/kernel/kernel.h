#pragma once

#include <array>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "core/base/status.h"
#include "core/tensor/dtype.h"

// The kernel language. A kernel runs its instructions once for each point of a grid; points are
// independent, and may run in any order or at once. The numbers of the enumerators below are part
// of the provider ABI, so new ones go at the end.
//
// In a workgroup kernel each point is a workgroup, whose invocations all run the instructions. GPU
// providers make these for themselves; they never cross the provider ABI.
namespace ferrite::kernel {

// kIndex is a signed integer of at least Kernel::index_bits bits, whose arithmetic never overflows
// that width for a value that is used.
enum class Type : uint8_t {
  kVoid,
  kBool,
  kI32,
  kU32,
  kI64,
  kU64,
  kF32,
  kF64,
  kIndex,

  // Only in workgroup kernels, and only for the operations that name them.
  kQuad,  // Four kF32.
  // Matrices that the invocations of a subgroup hold between them, sized by Kernel::matrix.
  kMatrixA,    // rows x depth, of float16.
  kMatrixB,    // depth x columns, of float16.
  kMatrixSum,  // rows x columns, of float32. May also be a serial carry, or the constant 0.
};

inline bool IsFloat(Type type) { return type == Type::kF32 || type == Type::kF64; }

// The type that a load gives and a store takes. Narrow integers widen to kI32 or kU32 by their
// sign, and narrow floats to kF32.
Type ComputeType(DType dtype);
// The element type that holds a scalar unchanged. An index takes 64 bits.
DType StorageFor(Type type);

// Operands are written a, b and c. No operation traps.
enum class Op : uint8_t {
  kConstant,     // `immediate` holds an integer, or the bits of a float of the result's width.
  kParameter,    // Index. The launch's size number `immediate`.
  kGridIndex,    // Index. This point's position on grid axis `immediate`.
  kAccumulator,  // Only in an epilogue: the native node's result at this point.

  // Memory. `immediate` is the buffer, and a is the index of an element in it.
  kLoad,
  kStore,  // Stores b. Integers wrap to the buffer's width; 16-bit floats round to nearest even.
  // On buffers of 32- and 64-bit integers. Each gives the old value.
  kAtomicAdd,
  kAtomicMin,
  kAtomicMax,
  kAtomicCompareSwap,  // Stores c if the element equals b.
  kFault,              // Records that check number `immediate` failed on the kI64 value a.

  // Arithmetic, on operands of the result's type. Integers wrap.
  kAdd,
  kSub,
  kMul,
  kDiv,       // Floats: correctly rounded. Integers: toward zero; x / 0 is 0; MIN / -1 is MIN.
  kRem,       // Integers. The sign of a; x % 0 and MIN % -1 are 0.
  kFloorDiv,  // Integers. Rounds down, with kDiv's special cases.
  kFloorMod,  // Integers. The sign of b, with kRem's special cases.
  kMin,       // NaN if either is NaN. Either zero may result from -0 and +0.
  kMax,
  kNeg,
  kAbs,
  kMulHigh,  // kU32. The upper half of the product.

  // Floats.
  kMulAdd,  // a * b + c, rounded once or twice as the provider likes.
  kSqrt,
  kFloor,
  kCeil,
  kTrunc,
  kRoundEven,

  // Integers, and bools for the first four.
  kAnd,
  kOr,
  kXor,
  kNot,
  kShiftLeft,   // b has a's type and is read as unsigned. Shifting by the width or more gives 0,
  kShiftRight,  // or the sign when a signed value moves right.

  // The result is a bool. Only kNotEqual holds for NaN.
  kEqual,
  kNotEqual,
  kLess,
  kLessEqual,

  kSelect,  // a ? b : c
  // To bool: a != 0. Between integers: wraps. Float to integer: toward zero, saturating, and NaN
  // gives 0. To a float: nearest even.
  kConvert,
  kBitcast,  // Between types of one width, other than bool and index.

  // Control flow:  kIf ... [kElse ...] kEnd kPhi*   and   kLoop kCarry* ... kNext* kEnd
  // A value is visible until its block ends, except that a kPhi may name values of the two
  // branches, and a kCarry holds the final value after its loop.
  kIf,
  kElse,
  kEnd,
  kPhi,    // a if the first branch ran, and otherwise b.
  kLoop,   // Index. The counter, from 0 to a - 1. `immediate` is a LoopKind.
  kCarry,  // Starts as a. In a reducing loop `immediate` is kAdd, kMul, kMin or kMax.
  // Names the carry a, once for each. In a serial loop b is its next value, and all carries change
  // together. In a reducing loop b is combined into it, and the body may not read it.
  kNext,
  kBreakIf,  // Directly inside a serial loop: leaves it if a, with the carries as they are.

  // Only in workgroup kernels.
  kLocalIndex,  // Index. This invocation's number in its workgroup.
  // Loads elements a to a + 3 of the float32 or float16 buffer `immediate`, which is not written.
  // Both a and the buffer's start in memory are multiples of four elements.
  kLoadQuad,
  kLane,  // Element `immediate` of the kLoadQuad a, and so the same as a kLoad of that element.

  // Collectives. Every invocation of the workgroup must reach each one, in the same iterations.
  // Orders accesses to workgroup memory, and no others. Without one between them, two invocations
  // may not touch the same element if either writes it.
  kBarrier,
  // Gives every invocation of a subgroup their values of a, combined in an order that is the same
  // in every run. `immediate` is kAdd or kMul on kF32, kI32 or kU32, or kMin or kMax on the last
  // two.
  kSubgroupReduce,
  // A matrix lies row by row in the workgroup buffer `immediate`, from element a, with rows b
  // elements apart. Both are the same throughout the subgroup, and multiples of 16 bytes.
  kMatrixLoad,    // A kMatrixA or a kMatrixB, from float16.
  kMatrixStore,   // Stores the kMatrixSum c, as float32.
  kMatrixMulAdd,  // The kMatrixA a times the kMatrixB b, plus the kMatrixSum c.
};

enum class LoopKind : uint8_t {
  kSerial,
  kParallel,  // No carries, and no iteration touches memory that another writes.
  kReducing,  // No stores. Combined in any order that is the same for every point and every run.
};

// A value is named by the position of the instruction that defines it.
using ValueIndex = int32_t;
inline constexpr ValueIndex kNoValue = -1;

struct Instruction {
  Op op = Op::kConstant;
  Type type = Type::kVoid;  // Of the result.
  std::array<ValueIndex, 3> operands = {kNoValue, kNoValue, kNoValue};
  int64_t immediate = 0;

  friend bool operator==(const Instruction&, const Instruction&) = default;
};

// Two buffers of a kernel never overlap if either is written: an in-place kernel uses one.
struct Buffer {
  DType dtype = DType::kUndefined;  // Never a coded type.
  bool written = false;
  // When positive, this is workgroup memory: it has no binding, starts undefined, is `written`, and
  // follows all the other buffers. It holds float32, int32 or uint32, or float16 in a kernel with
  // matrices, and so needs no legalising.
  int workgroup_elements = 0;

  friend bool operator==(const Buffer&, const Buffer&) = default;
};

struct MatrixShape {
  int rows = 0;
  int columns = 0;
  int depth = 0;

  friend bool operator==(const MatrixShape&, const MatrixShape&) = default;
};

struct Kernel {
  int grid_rank = 0;  // The last axis should be the one that moves fastest through memory.
  int parameter_count = 0;
  int index_bits = 32;  // 32 or 64.
  std::vector<Buffer> buffers;
  std::vector<Instruction> instructions;

  int workgroup_size = 0;  // Invocations in each workgroup, or 0 for a plain kernel.
  // Positive when there are subgroup or matrix operations, and then divides workgroup_size. Each
  // run of this many local indices must be one full subgroup.
  int subgroup_size = 0;
  MatrixShape matrix;  // Zeros unless there are matrices.

  friend bool operator==(const Kernel&, const Kernel&) = default;
};

// Equal for equal kernels, and the same in every process.
uint64_t Fingerprint(const Kernel& kernel);

// Checks structure, visibility and types. Emitters and the interpreter rely on it.
Status Verify(const Kernel& kernel);

// The text form, which Parse reads back.
std::string ToText(const Kernel& kernel);
StatusOr<Kernel> Parse(std::string_view text);

}  // namespace ferrite::kernel
