#pragma once

#include <cstdint>
#include <optional>

#include "providers/cpu/native/byte_panels.h"
#include "providers/cpu/native/row_kernel.h"

// The products of a recurrent node: with W, its input 1, or with R, its input 2.
namespace ferrite::cpu {

// Such a matrix in packed form: for each direction and gate, whole panels. Those of
// DynamicQuantizeLSTM are bytes.
struct GateMatrix {
  GateMatrix(const Isa& isa, const abi::Node& node, int input);

  ferrite_layout_request Request() const;
  void Pack(const Threads& threads, const void* source, void* packed) const;

  int64_t gate_columns() const { return RoundUp(units, width); }
  int64_t columns() const { return gates * gate_columns(); }
  int64_t DirectionBytes() const;

  const abi::Node& node;
  int input;
  int width;
  int gates;
  View weights;  // As [direction, gate * unit, depth].
  int64_t directions;
  int64_t units;
  int64_t depth;
  std::optional<BytePanels> bytes;  // Of one direction.
};

struct GateCode {
  static StatusOr<GateCode> Compile(Jit& jit, const abi::Node& node, int input);

  GateMatrix matrix;
  Gemm gemm;
  RowKernel quantise;
  RowKernel dequantise;
};

// One run's products with a matrix. For bytes, each row is rounded to eight bits by its own scale.
class GateProduct {
 public:
  // Adds the arrays that it needs to `workspace`.
  GateProduct(const GateCode& code, const NativeCall& call, Workspace& workspace, int64_t most_rows,
              int workers);

  // Call once the workspace is reserved.
  void Prepare() const;

  struct Part {
    int64_t direction;
    const float* rows;  // Dense.
    int64_t row_count;
    int64_t begin;  // Columns, at the starts of panels.
    int64_t end;
    // Going to and fro, each step starts with the weights that the last one left in cache.
    bool backwards = false;
  };
  // `sums` is at column 0.
  void Multiply(int worker, const Part& part, const Tile& sums) const;

 private:
  const void* WeightsOf(int64_t direction) const;

  const GateCode& code_;
  const GateMatrix& matrix_;
  const NativeCall& call_;
  const Workspace& workspace_;
  // For bytes. The first three have an element for each direction and column.
  Workspace::Array<uint32_t> starts_{};
  Workspace::Array<float> scales_{}, zeros_{}, words_{}, statistics_{};
};

}  // namespace ferrite::cpu
