#pragma once

#include <cstdint>
#include <string>

#include "providers/cpu/native/workspace.h"

// The hand-scheduled inner loops. This header is free of any instruction set.
namespace ferrite::cpu {

// The most rows of a register tile.
inline constexpr int kTileRows = 6;
inline constexpr int kGradedTileRows = 4;
inline constexpr int kDepthUnroll = 4;
// The product kernel issues one prefetch for this many steps along the depth. Wider panels have
// more lines to fetch.
constexpr int StepsPerPrefetch(int lanes) { return lanes == 16 ? 1 : kDepthUnroll; }

// How a word of A meets a word of B. The bytes of A are unsigned, and those of B signed.
enum class Arithmetic : uint8_t {
  kFloats,
  kHalves,       // B is float16, so a row of a panel takes half the room.
  kByteDots,     // Needs VNNI.
  kGradedBytes,  // Each kDepthUnroll rows of a panel have a Grade.
};

constexpr bool SumsFloats(Arithmetic arithmetic) {
  return arithmetic == Arithmetic::kFloats || arithmetic == Arithmetic::kHalves;
}

// How many products of bytes can be added in 16 bits, whatever A holds. More is faster.
enum class Grade : uint8_t {
  kQuads,  // Those in the same half of an even word and the next.
  kPairs,  // Those in half a word.
  kSingles,
};

// C = start + A B for tiles of `rows` rows, one below the other, and a few vectors of columns.
struct GemmSpec {
  int lanes;
  int rows;
  int vectors;  // Of each panel.
  int panels;   // Several only for three rows or fewer, and never with grades.
  // Whether A[i, k] is at row_offsets[i] + depth_offsets[k], instead of i * a_stride + k.
  bool listed;
  int b_stride;  // From one row of a panel to the next.
  Arithmetic arithmetic = Arithmetic::kFloats;

  std::string Key() const;
};

// Strides and offsets are in floats. The kernel moves `a` or `row_offsets`, `c`, `start`,
// `prefetch` and `streams` past its tiles, so that another call can go on below them.
struct GemmArguments {
  const float* a;
  int64_t a_stride;
  const int64_t* row_offsets;
  const int64_t* depth_offsets;
  const float* b;
  int64_t panel_stride;
  const Grade* grades;
  float* c;
  int64_t c_stride;
  const float* start;  // Null for zeros.
  int64_t start_stride;
  bool adds_to_c;  // Whether finished sums of floats are added to C, rather than replacing it.
  int64_t depth;
  int64_t tiles;  // At least 1.
  // Memory to bring into the cache meanwhile, and the bytes from one prefetch to the next.
  const float* prefetch;
  int64_t prefetch_step;
  // Each tile prefetches its own place in these.
  Streams streams;
};
using GemmKernel = void (*)(GemmArguments*);

Status EmitGemm(const GemmSpec& spec, asmjit::CodeHolder& code);

// `pixels` neighbours in a line of a depthwise convolution, over all channels.
struct DepthwiseSpec {
  int lanes;
  int channels;  // At least `lanes`. The last vector overlaps the one before, if need be.
  int pixels;
  int width;  // Of the filter, as are the next two.
  int stride;
  int dilation;
  int taps;                       // In the whole filter.
  bool clipped;                   // Whether some input columns may lie outside the picture.
  int group = 1;                  // See DepthwiseForm.
  DType input = DType::kFloat32;  // Or a byte, and then the results are 32-bit integers.

  int input_bytes() const { return input == DType::kFloat32 ? kFloatBytes : 1; }
  // The input pixels that the line moves past for each result, as far as is worth prefetching.
  int InputsPerPixel() const { return stride == 1 ? 1 : 4; }
  std::string Key() const;
};
// Half of the registers hold sums.
constexpr int MaxDepthwisePixels(int lanes) { return lanes; }

// A line of the filter that lies inside the picture. Offsets are in bytes.
struct FilterLine {
  int64_t input_offset;
  int64_t weight_offset;
};

struct DepthwiseArguments {
  const char* input;
  const float* weights;
  const FilterLine* lines;
  const FilterLine* lines_end;
  int64_t first_column;  // Under the first tap of the first pixel. May be negative.
  int64_t input_width;
  float* output;         // [pixel][channel]
  const char* prefetch;  // The start of as much input as the call moves past.
  const float* results;  // Likewise to prefetch: where the pixels go in the end.
  alignas(kCacheLine) int32_t zero_point[kAvx512.lanes];  // Of bytes, in each lane.
};
using DepthwiseKernel = void (*)(const DepthwiseArguments*);

Status EmitDepthwise(const DepthwiseSpec& spec, asmjit::CodeHolder& code);

// Some rows of activations times one vector of columns of 4-bit weights. A word holds eight weights
// along the depth, and each block of them has a scale and a zero point.
struct NibbleSpec {
  int lanes;
  int rows;    // Up to kTileRows.
  int block;   // The weights that share a scale.
  bool bytes;  // Whether the activations are rounded to bytes.
  bool has_zero_points;
  bool vnni = false;

  // Activations come in runs: the values, then the scale of bytes, and then the sum of the values.
  // Bytes are signed, and those at even positions come first.
  int run() const { return block % 32 == 0 ? 32 : 16; }
  int value_words() const { return bytes ? run() / 4 : run(); }
  int run_words() const { return value_words() + 2; }
  std::string Key() const;
};

// Strides are in floats.
struct NibbleArguments {
  const float* runs;
  int64_t row_stride;
  const void* words;           // [word][lane]
  const float* scales;         // [block][lane]
  const uint8_t* zero_points;  // [pair of blocks][lane], with the first in the low bits.
  int64_t blocks;
  float* c;
  int64_t c_stride;
};
using NibbleKernel = void (*)(const NibbleArguments*);

Status EmitNibbles(const NibbleSpec& spec, asmjit::CodeHolder& code);

// The kernel for `spec`, emitted unless the JIT has it already.
template <typename Function, typename Spec>
StatusOr<Function> Assemble(Jit& jit, const Spec& spec,
                            Status (*emit)(const Spec&, asmjit::CodeHolder&)) {
  FERRITE_ASSIGN(void* code, jit.Assemble(spec.Key(), [&](asmjit::CodeHolder& holder) {
    return emit(spec, holder);
  }));
  return reinterpret_cast<Function>(code);
}

}  // namespace ferrite::cpu
