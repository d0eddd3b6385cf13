#include "providers/gpu/kernels/factor.h"

#include <algorithm>
#include <cstring>
#include <vector>

namespace ferrite::gpu {
namespace {

// Lines are copied this many elements at a time, so that a transposition stays in the cache.
constexpr int64_t kPackDepth = 16;

Dim PaddedWidth(const Factor& factor) {
  const int run = factor.dtype == DType::kFloat16 ? 8 : 4;
  return CeilDiv(factor.width, run) * run;
}

int64_t PackedBytes(const Factor& factor) {
  return (factor.matrices * factor.depth * PaddedWidth(factor)).constant() *
         static_cast<int64_t>(ByteSize(factor.dtype));
}

template <typename Element>
void PackAs(const Factor& factor, const Element* source, Element* packed) {
  struct Run {
    const Element* from;
    Element* to;
  };
  const int64_t depth = factor.depth.constant();
  const int64_t padded = PaddedWidth(factor).constant();
  const int64_t step = (factor.place(0, 1, 0).index - factor.place(0, 0, 0).index).constant();
  std::vector<Run> runs;
  for (int64_t matrix = 0; matrix < factor.matrices.constant(); ++matrix) {
    for (int64_t first = 0; first < depth; first += kPackDepth) {
      runs.clear();
      for (int64_t k = first; k < std::min(depth, first + kPackDepth); ++k) {
        const Place place = factor.place(matrix, 0, k);
        if (Convert(place.exists, kernel::Type::kIndex).AsDim() == Dim(1))
          runs.push_back({source + place.index.constant(), packed + (matrix * depth + k) * padded});
      }
      for (int64_t line = 0; line < factor.width.constant(); ++line) {
        for (const Run& run : runs) run.to[line] = run.from[line * step];
      }
    }
  }
}

}  // namespace

ferrite_layout_request PackedLayout(const Factor& factor, const std::string& name) {
  return sdk::Packed(name, PackedBytes(factor));
}

void Pack(const Factor& factor, const void* source, void* packed) {
  std::memset(packed, 0, PackedBytes(factor));
  if (factor.dtype == DType::kFloat32) {
    PackAs(factor, static_cast<const float*>(source), static_cast<float*>(packed));
  } else {
    PackAs(factor, static_cast<const uint16_t*>(source), static_cast<uint16_t*>(packed));
  }
}

Factor AsPacked(Factor factor) {
  factor.place = [depth = factor.depth, width = PaddedWidth(factor)](
                     const Dim& matrix, const Dim& line, const Dim& k) {
    return Place{(matrix * depth + k) * width + line};
  };
  factor.along_lines = false;
  factor.quads = true;
  factor.octets = factor.dtype == DType::kFloat16;
  return factor;
}

Factor AsPairs(Factor factor) {
  Dim& halved = factor.along_lines ? factor.depth : factor.width;
  halved = CeilDiv(halved, 2);
  factor.place = [halves = factor.place, along = factor.along_lines](
                     const Dim& matrix, const Dim& line, const Dim& k) {
    const Place first = halves(matrix, along ? line : line * 2, along ? k * 2 : k);
    return Place{first.index / 2, first.exists};
  };
  factor.dtype = DType::kFloat32;
  factor.octets = false;
  return factor;
}

Values Accumulate(Values sums, const Values& left, const Values& right, int depth) {
  const size_t columns = right.size() / depth;
  for (int k = 0; k < depth; ++k) {
    for (size_t at = 0; at < sums.size(); ++at)
      sums[at] = MulAdd(left[at / columns * depth + k], right[at % columns * depth + k], sums[at]);
  }
  return sums;
}

Values LoadPlace(DispatchWriter& out, int buffer, const Place& place, bool quad) {
  return out.ChooseAll(
      place.exists,
      [&] {
        if (!quad) return Values{out.Load(buffer, place.index)};
        const std::array<Expr, 4> lanes = out.LoadQuad(buffer, place.index);
        return Values(lanes.begin(), lanes.end());
      },
      [&] { return Zeros(quad ? 4 : 1); });
}

Values FactorReader::Block(const Dim& matrix, const Dim& line, int lines, const Dim& k,
                           int count) const {
  const bool quads = factor_.quads && (factor_.along_lines ? count : lines) % 4 == 0;
  const int line_step = quads && !factor_.along_lines ? 4 : 1;
  const int k_step = quads && factor_.along_lines ? 4 : 1;
  const Dim last_line = Max(CeilDiv(factor_.width, line_step) - 1, 0) * line_step;
  Values block(static_cast<size_t>(lines) * count);
  for (int i = 0; i < lines; i += line_step) {
    for (int j = 0; j < count; j += k_step) {
      Place place = factor_.place(matrix, Min(line + i, last_line), k + j);
      place.exists = place.exists && Expr(k + j) < factor_.depth;
      int at = i * count + j;
      for (const Expr& element : LoadPlace(out_, buffer_, place, quads)) {
        block[at] = element;
        at += factor_.along_lines ? 1 : count;
      }
    }
  }
  return block;
}

}  // namespace ferrite::gpu
