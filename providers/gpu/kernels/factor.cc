#include "providers/gpu/kernels/factor.h"

#include <algorithm>
#include <bit>
#include <cstring>
#include <vector>

namespace ferrite::gpu {
namespace {

using kernel::Type;

// Lines are copied this many elements at a time, so that a transposition stays in the cache.
constexpr int64_t kPackDepth = 16;
// Within 2^22 of this, neighbouring floats are neighbouring integers, and so are their bits. That
// is room for 64 products of centred bytes.
constexpr float kIntegerOrigin = 0x1.8p23f;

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

std::optional<ZeroPoints> ZeroPointsOf(const NativeNode& node, int input,
                                       decltype(ZeroPoints::address) address) {
  if (!sdk::HasInput(node.abi(), input)) return std::nullopt;
  if (!address) address = [](const Dim&, const Dim&) { return Dim(0); };
  return ZeroPoints{node.Input(input), std::move(address)};
}

ferrite_layout_request PackedLayout(const Factor& factor, const std::string& name) {
  return sdk::Packed(name, PackedBytes(factor));
}

void Pack(const Factor& factor, const void* source, void* packed) {
  std::memset(packed, 0, PackedBytes(factor));
  if (factor.dtype == DType::kFloat32) {
    PackAs(factor, static_cast<const float*>(source), static_cast<float*>(packed));
  } else if (factor.dtype == DType::kFloat16) {
    PackAs(factor, static_cast<const uint16_t*>(source), static_cast<uint16_t*>(packed));
  } else {
    PackAs(factor, static_cast<const uint8_t*>(source), static_cast<uint8_t*>(packed));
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

DType SumType(const Factor& factor) {
  return IsFloat(factor.dtype) ? DType::kFloat32 : DType::kInt32;
}

Values ZeroSums(const Factor& factor, int count) {
  return Values(count, Convert(Expr(0), kernel::ComputeType(SumType(factor))));
}

// GPUs multiply floats faster than 32-bit integers.
Values AddProducts(Values sums, const std::function<void(Values&)>& add) {
  if (sums.front().type() == Type::kF32) {
    add(sums);
    return sums;
  }
  Values floats(sums.size(), Convert(Expr(double{kIntegerOrigin}), Type::kF32));
  add(floats);
  for (size_t at = 0; at < sums.size(); ++at)
    sums[at] = sums[at] + (Bitcast(floats[at], Type::kI32) - std::bit_cast<int>(kIntegerOrigin));
  return sums;
}

Values Accumulate(Values sums, const Values& left, const Values& right, int depth) {
  const size_t columns = right.size() / depth;
  return AddProducts(std::move(sums), [&](Values& floats) {
    for (int k = 0; k < depth; ++k) {
      for (size_t at = 0; at < floats.size(); ++at) {
        floats[at] =
            MulAdd(left[at / columns * depth + k], right[at % columns * depth + k], floats[at]);
      }
    }
  });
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

Expr RaisedField(const Expr& word, int first, int count) {
  const int target = 23 - count;  // The top of the fraction.
  const Expr moved = first < target ? word << (target - first) : word >> (first - target);
  const int power = std::bit_cast<int>(static_cast<float>(1 << count));
  return Bitcast((moved & (((1 << count) - 1) << target)) | power, Type::kF32);
}

FactorReader::FactorReader(DispatchWriter& out, const Factor& factor) : out_(out), factor_(factor) {
  if (factor.codes) {
    decode_ = factor.codes->bind(out);
    return;
  }
  const bool as_words = factor.quads && !IsFloat(factor.dtype);
  buffer_ = out.Bind(as_words ? DType::kUint32 : factor.dtype, false, factor.range);
  if (const auto& zeros = factor.zero_points)
    zero_points_ = out.Bind(zeros->tensor.dtype, false, zeros->tensor.range);
}

Values FactorReader::Load(const Dim& matrix, const Dim& line, const Place& place, bool quad) const {
  if (!IsFloat(factor_.dtype)) return LoadBytes(matrix, line, place, quad ? 4 : 1);
  return LoadPlace(out_, buffer_, place, quad);
}

Values FactorReader::LoadBytes(const Dim& matrix, const Dim& line, const Place& place,
                               int count) const {
  // Flipping its top bit makes a signed byte an unsigned one that is 128 larger.
  const bool is_signed = factor_.dtype == DType::kInt8;
  Values origins(count, Convert(Expr(is_signed ? 256 + 128 : 256), Type::kF32));
  for (int i = 0; factor_.zero_points && i < count; ++i) {
    // A packed quad may reach beyond the last line.
    const Dim own = factor_.along_lines ? line : Min(line + i, Max(factor_.width - 1, 0));
    const Expr zero = out_.Load(zero_points_, factor_.zero_points->address(matrix, own));
    origins[i] = origins[i] + Convert(zero, Type::kF32);
  }
  const auto load = [&] {
    Expr word =
        Convert(out_.Load(buffer_, factor_.quads ? place.index / 4 : place.index), Type::kU32);
    if (factor_.quads && count == 1) word = word >> Convert(Expr(place.index % 4 * 8), Type::kU32);
    if (is_signed) word = word ^ Convert(Expr(int64_t{0x80808080}), Type::kU32);
    Values centred;
    for (int i = 0; i < count; ++i) centred.push_back(RaisedField(word, 8 * i, 8) - origins[i]);
    return centred;
  };
  return out_.ChooseAll(place.exists, load, [&] { return Zeros(count); });
}

Values FactorReader::Decode(const Dim& line, int lines, const Dim& k, int count) const {
  const auto decode = [&] {
    Values block;
    for (int i = 0; i < lines; ++i) {
      const Values run = decode_(Min(line + i, factor_.width - 1), k, count);
      for (int j = 0; j < count; ++j) {
        block.push_back(
            Select(factor_.depth % count == 0 || Expr(k + j) < factor_.depth, run[j], 0.0));
      }
    }
    return block;
  };
  return out_.ChooseAll(Expr(k) < factor_.depth, decode, [&] { return Zeros(lines * count); });
}

Values FactorReader::Block(const Dim& matrix, const Dim& line, int lines, const Dim& k,
                           int count) const {
  if (decode_) return Decode(line, lines, k, count);
  const bool quads = factor_.quads && (factor_.along_lines ? count : lines) % 4 == 0;
  const int line_step = quads && !factor_.along_lines ? 4 : 1;
  const int k_step = quads && factor_.along_lines ? 4 : 1;
  const Dim last_line = Max(CeilDiv(factor_.width, line_step) - 1, 0) * line_step;
  Values block(static_cast<size_t>(lines) * count);
  for (int i = 0; i < lines; i += line_step) {
    for (int j = 0; j < count; j += k_step) {
      const Dim first = Min(line + i, last_line);
      Place place = factor_.place(matrix, first, k + j);
      place.exists = place.exists && Expr(k + j) < factor_.depth;
      int at = i * count + j;
      for (const Expr& element : Load(matrix, first, place, quads)) {
        block[at] = element;
        at += factor_.along_lines ? 1 : count;
      }
    }
  }
  return block;
}

}  // namespace ferrite::gpu
