#include "core/tensor/descriptor.h"

#include <algorithm>
#include <charconv>

#include "absl/strings/ascii.h"
#include "core/shape/saturating.h"

namespace ferrite {
namespace {

// Far beyond any memory, and far from overflow.
constexpr int64_t kMostElements = int64_t{1} << 52;

// The letters of each family of formats, in the logical order of their axes.
constexpr std::string_view kAxisLetters[] = {"ncdhw", "goidhw", "tnc", "ldsnc", "ldigo", "x"};
constexpr std::string_view kPlainLetters = "abcdefghijklmnop";

// `letters` in the logical order. Empty if they belong to no family.
std::string InLogicalOrder(const std::string& letters) {
  const auto among = [&](std::string_view family) {
    std::string known;
    std::ranges::copy_if(family, std::back_inserter(known),
                         [&](char letter) { return letters.find(letter) != std::string::npos; });
    return known.size() == letters.size() ? known : "";
  };
  std::string known = among(kPlainLetters.substr(0, letters.size()));
  for (const std::string_view family : kAxisLetters) {
    if (known.empty()) known = among(family);
  }
  return known;
}

int64_t BlockProduct(std::span<const InnerBlock> blocks, int axis) {
  int64_t product = 1;
  for (const InnerBlock& block : blocks) product *= block.axis == axis ? block.size : 1;
  return product;
}

Status CheckBlocks(std::span<const InnerBlock> blocks, size_t rank) {
  if (rank + blocks.size() > kMaxRank) {
    return Unsupported("a layout has ", rank, " axes and ", blocks.size(),
                       " inner blocks, and the limit for both together is ", kMaxRank);
  }
  int64_t product = 1;
  for (const InnerBlock& block : blocks) {
    if (static_cast<size_t>(block.axis) >= rank) {
      return Invalid("an inner block has axis ", block.axis, ", but the rank is ", rank);
    }
    if (block.size < 1 || block.size > kMostElements / product) {
      return Invalid("an inner block cannot have size ", block.size);
    }
    product *= block.size;
  }
  return OkStatus();
}

// The stored tensor, with no memory.
Tensor StoredView(const Descriptor& layout) {
  const Arrangement arrangement = layout.arrangement();
  std::vector<int64_t> shape;
  std::vector<int64_t> strides;
  for (const int axis : arrangement.order) {
    shape.push_back(layout.padded_dims[axis] / layout.BlockOf(axis));
    strides.push_back(layout.strides[axis]);
  }
  int64_t inside = 1;
  for (const InnerBlock& block : layout.blocks) inside *= block.size;
  for (const InnerBlock& block : layout.blocks) {
    shape.push_back(block.size);
    strides.push_back(inside /= block.size);
  }
  return {layout.dtype, std::move(shape), std::move(strides), layout.offset0, nullptr};
}

}  // namespace

AxisOrder Arrangement::LogicalOrder() const {
  AxisOrder stored = RowMajorOrder(static_cast<int>(order.size() + blocks.size()));
  std::ranges::stable_sort(stored, {}, [&](size_t k) {
    return k < order.size() ? order[k] : blocks[k - order.size()].axis;
  });
  return stored;
}

std::vector<int64_t> Arrangement::LogicalShape(std::span<const int64_t> stored_shape) const {
  if (!only_orders()) return winograd.tile != 0 ? winograd.filter : dims;
  std::vector<int64_t> shape(order.size());
  for (size_t k = 0; k < order.size(); ++k) shape[order[k]] = stored_shape[k];
  return shape;
}

std::vector<int64_t> Arrangement::StoredShape() const {
  std::vector<int64_t> shape;
  for (const int axis : order) shape.push_back(padded_dims[axis] / BlockProduct(blocks, axis));
  for (const InnerBlock& block : blocks) shape.push_back(block.size);
  return shape;
}

StatusOr<Tensor> Arrangement::Gather(const Tensor& stored) const {
  if (winograd.tile != 0) return Unsupported("only a run or a reorder reads Winograd weights");
  std::vector<int64_t> shape;
  std::vector<int64_t> strides;
  for (const int axis : LogicalOrder()) {
    shape.push_back(stored.shape()[axis]);
    strides.push_back(stored.strides()[axis]);
  }
  FERRITE_ASSIGN(Tensor split,
                 Tensor(stored.dtype(), shape, strides, stored.offset(), stored.storage()).Clone());
  if (only_orders()) return split;
  const Tensor padded(stored.dtype(), padded_dims, split.storage());
  int64_t offset = 0;
  for (size_t axis = 0; axis < dims.size(); ++axis) {
    offset += padded_offsets[axis] * padded.strides()[axis];
  }
  return Tensor(stored.dtype(), dims, padded.strides(), offset, split.storage()).Clone();
}

StatusOr<Descriptor> Descriptor::Named(DType dtype, std::vector<int64_t> dims,
                                       std::string_view format) {
  const Status unknown = Invalid("'", std::string(format),
                                 "' is not a format; examples are nchw, nChw8c, OIhw4i16o4i, acdb");
  const std::string outer(format.substr(0, format.find_first_of("0123456789")));
  const std::string letters = absl::AsciiStrToLower(outer);
  const std::string logical = InLogicalOrder(letters);
  if (logical.size() != letters.size()) return unknown;
  if (letters.size() != dims.size()) {
    return Invalid("format '", std::string(format), "' has ", letters.size(),
                   " axes, and the tensor has ", dims.size());
  }
  std::vector<InnerBlock> blocks;
  const char* const end = format.data() + format.size();
  for (const char* next = format.data() + outer.size(); next != end;) {
    InnerBlock& block = blocks.emplace_back();
    const auto [letter, error] = std::from_chars(next, end, block.size);
    if (error != std::errc() || letter == end) return unknown;
    block.axis = static_cast<int>(logical.find(*letter));
    if (block.axis < 0) return unknown;
    next = letter + 1;
  }
  AxisOrder order;
  for (size_t k = 0; k < letters.size(); ++k) {
    const int axis = order.emplace_back(logical.find(letters[k]));
    const bool blocked = std::ranges::count(blocks, axis, &InnerBlock::axis) != 0;
    if (blocked != absl::ascii_isupper(outer[k])) return unknown;
  }
  return Dense(dtype, std::move(dims), order, std::move(blocks));
}

StatusOr<Descriptor> Descriptor::Dense(DType dtype, std::vector<int64_t> dims,
                                       const AxisOrder& order, std::vector<InnerBlock> blocks) {
  FERRITE_TRY(CheckedByteSize(dtype, dims).status());
  FERRITE_TRY(CheckBlocks(blocks, dims.size()));
  const std::vector<int64_t> zeros(dims.size());
  Descriptor made = {dtype, dims, dims, zeros, 0, zeros, std::move(blocks)};
  int64_t stride = 1;
  for (int axis = 0; axis < made.rank(); ++axis) {
    const int64_t block = made.BlockOf(axis);
    made.padded_dims[axis] = (dims[axis] + block - 1) / block * block;
    stride *= block;
  }
  FERRITE_TRY(CheckedByteSize(dtype, made.padded_dims).status());
  for (auto axis = order.rbegin(); axis != order.rend(); ++axis) {
    made.strides[*axis] = stride;
    // The size that was checked leaves out the blocks of an empty axis.
    stride = saturating::Multiply(
        stride, std::max<int64_t>(made.padded_dims[*axis] / made.BlockOf(*axis), 1));
  }
  FERRITE_TRY(made.Check());
  return made;
}

Status Descriptor::Check() const {
  if (dtype == DType::kString) return Invalid("strings have no layout");
  FERRITE_TRY(CheckBlocks(blocks, dims.size()));
  FERRITE_TRY(CheckedByteSize(dtype, dims).status());
  FERRITE_TRY(CheckedByteSize(dtype, padded_dims).status());
  if (offset0 < 0 || offset0 > kMostElements) return Invalid("offset0 cannot be ", offset0);
  for (int axis = 0; axis < rank(); ++axis) {
    if (padded_dims[axis] % BlockOf(axis) != 0) {
      return Invalid("axis ", axis, " has the padded size ", padded_dims[axis],
                     ", which is not whole blocks of ", BlockOf(axis));
    }
    if (padded_offsets[axis] < 0 || padded_offsets[axis] > padded_dims[axis] - dims[axis]) {
      return Invalid("axis ", axis, " of size ", dims[axis], " at padded offset ",
                     padded_offsets[axis], " does not fit its padded size ", padded_dims[axis]);
    }
    const int64_t steps = std::max<int64_t>(padded_dims[axis] / BlockOf(axis) - 1, 1);
    if (strides[axis] < 0 || strides[axis] > kMostElements / steps) {
      return Invalid("axis ", axis, " cannot have the stride ", strides[axis]);
    }
  }
  return OkStatus();
}

int64_t Descriptor::BlockOf(int axis) const { return BlockProduct(blocks, axis); }

size_t Descriptor::ReachBytes() const {
  int64_t inner = 1;
  int64_t outer = offset0;
  for (int axis = 0; axis < rank(); ++axis) {
    if (padded_dims[axis] == 0) return 0;
    inner *= BlockOf(axis);
    outer += (padded_dims[axis] / BlockOf(axis) - 1) * strides[axis];
  }
  return static_cast<size_t>(outer + inner) * ByteSize(dtype);
}

bool Descriptor::MayOverlap() const {
  const Tensor stored = StoredView(*this);
  if (stored.element_count() == 0) return false;
  int64_t reach = 1;
  for (int axis = stored.rank(); axis-- > 0;) {
    if (stored.shape()[axis] > 1 && stored.strides()[axis] < reach) return true;
    reach += (stored.shape()[axis] - 1) * stored.strides()[axis];
  }
  return false;
}

StatusOr<Descriptor> Descriptor::Window(std::span<const int64_t> origin,
                                        std::span<const int64_t> sizes) const {
  Descriptor window = *this;
  for (int axis = 0; axis < rank(); ++axis) {
    if (origin[axis] < 0 || sizes[axis] < 0 || origin[axis] > dims[axis] - sizes[axis]) {
      return Invalid("a window of ", sizes[axis], " from ", origin[axis], " is outside axis ", axis,
                     " of size ", dims[axis]);
    }
    // A window takes along the padding that it touches.
    const int64_t first = padded_offsets[axis] + origin[axis];
    const int64_t begin = origin[axis] == 0 ? 0 : first;
    const int64_t end =
        origin[axis] + sizes[axis] == dims[axis] ? padded_dims[axis] : first + sizes[axis];
    if (begin % BlockOf(axis) != 0 || end % BlockOf(axis) != 0) {
      return Unsupported("a window of ", sizes[axis], " from ", origin[axis], " on axis ", axis,
                         " would cut a block of ", BlockOf(axis), "; reorder the tensor first");
    }
    window.dims[axis] = sizes[axis];
    window.padded_dims[axis] = end - begin;
    window.padded_offsets[axis] = first - begin;
    window.offset0 += begin / BlockOf(axis) * strides[axis];
  }
  return window;
}

Arrangement Descriptor::arrangement() const {
  Arrangement arrangement = {RowMajorOrder(rank()), blocks};
  std::ranges::stable_sort(arrangement.order, std::greater(),
                           [&](int axis) { return strides[axis]; });
  if (blocks.empty() && padded_dims == dims) return arrangement;
  return {arrangement.order, blocks, dims, padded_dims, padded_offsets, winograd};
}

StatusOr<Tensor> Descriptor::Borrow(void* buffer) const {
  const Tensor view = StoredView(*this);
  if (view.element_count() == 0) return Tensor::Allocate(dtype, view.shape());
  if (buffer == nullptr || reinterpret_cast<uintptr_t>(buffer) % ByteSize(dtype) != 0) {
    return Invalid("a buffer of ", Name(dtype), " must not be null, and be aligned to ",
                   ByteSize(dtype), " bytes");
  }
  return Tensor(dtype, view.shape(), view.strides(), offset0,
                std::make_shared<Storage>(Storage{buffer, ReachBytes()}));
}

}  // namespace ferrite
