// Layouts, tensors that have one, and reorders.

#include <cmath>

#include "api/session_handle.h"
#include "core/session/reorder.h"

struct ferrite_reorder : ferrite::api::Counted {
  std::unique_ptr<ferrite::Reorder> reorder;
};

namespace ferrite::api {
namespace {

static_assert(FERRITE_MAX_RANK == kMaxRank);

constexpr size_t kFirstLayoutSize = FERRITE_SIZE_THROUGH(ferrite_layout, part_bytes);

// The axes of recurrent weights, and their packed form: a panel of outputs for each gate.
enum RecurrentAxis { kLayers, kDirections, kInputs, kGates, kOutputs, kRecurrentRank };
constexpr char kRecurrentFormat[] = "ldgOi16o";

StatusOr<std::vector<int64_t>> SizesOf(const int64_t* sizes, int32_t rank, std::string_view name) {
  if (rank < 0 || rank > kMaxRank) {
    return Invalid("the rank of a layout is from 0 to ", kMaxRank, ", not ", rank);
  }
  FERRITE_ASSIGN(const auto given, Array(sizes, static_cast<size_t>(rank), name));
  return std::vector<int64_t>(given.begin(), given.end());
}

StatusOr<BufferLayout> RecurrentPacking(DType dtype, const std::vector<int64_t>& dims) {
  if (dims.size() != kRecurrentRank) {
    return Invalid("packed recurrent weights have ", kRecurrentRank, " axes, not ", dims.size());
  }
  FERRITE_ASSIGN(Descriptor elements, Descriptor::Named(dtype, dims, kRecurrentFormat));
  if (dtype != DType::kInt8) return BufferLayout{std::move(elements)};
  return BufferLayout{std::move(elements), 1, {kLayers, kDirections, kGates, kOutputs}};
}

// A matrix of panels for each point.
StatusOr<BufferLayout> TransformedFilter(DType dtype, const std::vector<int64_t>& dims,
                                         int32_t packing) {
  if (dtype != DType::kFloat32 || dims.size() != 4 || dims[2] != 3 || dims[3] != 3) {
    return Invalid("Winograd weights are float32, with the dims [outputs, inputs, 3, 3]");
  }
  const int tile = packing == FERRITE_PACKING_WINOGRAD_2X2 ? 2 : 4;
  const int64_t side = tile + 2;
  FERRITE_ASSIGN(Descriptor elements,
                 Descriptor::Named(dtype, {1, side * side, dims[1], dims[0]}, "abDc16d"));
  elements.winograd = {tile, dims};
  return BufferLayout{std::move(elements)};
}

constexpr std::pair<std::string_view, int32_t> kPackings[] = {
    {"rnn_packed", FERRITE_PACKING_RNN},
    {"winograd_2x2", FERRITE_PACKING_WINOGRAD_2X2},
    {"winograd_4x4", FERRITE_PACKING_WINOGRAD_4X4}};

StatusOr<BufferLayout> PackedLayout(DType dtype, const std::vector<int64_t>& dims,
                                    int32_t packing) {
  switch (packing) {
    case FERRITE_PACKING_RNN:
      return RecurrentPacking(dtype, dims);
    case FERRITE_PACKING_WINOGRAD_2X2:
    case FERRITE_PACKING_WINOGRAD_4X4:
      return TransformedFilter(dtype, dims, packing);
    default:
      return Unsupported("unknown packing ", packing);
  }
}

StatusOr<Descriptor> ElementsOf(const ferrite_layout& given, DType dtype,
                                std::vector<int64_t> dims) {
  if (given.block_count < 0 || given.block_count > FERRITE_MAX_BLOCKS) {
    return Invalid("a layout has up to ", FERRITE_MAX_BLOCKS, " blocks, not ", given.block_count);
  }
  std::vector<InnerBlock> blocks;
  for (const auto& [axis, size] : std::span(given.blocks, given.block_count)) {
    blocks.push_back({static_cast<int>(std::clamp<int64_t>(axis, INT32_MIN, INT32_MAX)), size});
  }
  FERRITE_ASSIGN(
      Descriptor elements,
      Descriptor::Dense(dtype, std::move(dims), RowMajorOrder(given.rank), std::move(blocks)));
  elements.offset0 = given.offset0;
  for (int axis = 0; axis < given.rank; ++axis) {
    elements.strides[axis] = given.strides[axis];
    elements.padded_offsets[axis] = given.padded_offsets[axis];
    const Dim block = elements.BlockOf(axis);
    const Dim least = CeilDiv(Dim(given.dims[axis]) + given.padded_offsets[axis], block) * block;
    elements.padded_dims[axis] =
        given.padded_dims[axis] != 0 ? given.padded_dims[axis] : least.constant();
  }
  FERRITE_TRY(elements.Check());
  return elements;
}

StatusOr<BufferLayout> ReadLayout(const ferrite_layout* layout, std::string_view name) {
  if (layout == nullptr) return Invalid("'", name, "' is null");
  FERRITE_ASSIGN(const ferrite_layout given, ReadStruct(layout, kFirstLayoutSize, name));
  FERRITE_ASSIGN(const DType dtype, SupportedType(given.dtype));
  FERRITE_ASSIGN(std::vector<int64_t> dims, SizesOf(given.dims, given.rank, "dims"));
  if (given.packing == FERRITE_PACKING_RNN) return RecurrentPacking(dtype, dims);
  if (!std::isfinite(given.scale_adjust)) return Invalid("scale_adjust is not finite");
  const float scale_adjust = given.scale_adjust != 0 ? given.scale_adjust : 1;
  if (given.packing != FERRITE_PACKING_NONE) {
    FERRITE_ASSIGN(BufferLayout packed, PackedLayout(dtype, dims, given.packing));
    packed.scale_adjust = scale_adjust;
    return packed;
  }
  if (given.compensation_mask >> given.rank != 0 ||
      (given.compensation_mask != 0 && dtype != DType::kInt8)) {
    return Invalid("a compensation_mask is for int8, and has a bit for each axis");
  }
  BufferLayout read = {.scale_adjust = scale_adjust};
  FERRITE_ASSIGN(read.elements, ElementsOf(given, dtype, std::move(dims)));
  for (int axis = 0; axis < given.rank; ++axis) {
    if ((given.compensation_mask >> axis & 1) != 0) read.compensated_axes.push_back(axis);
  }
  return read;
}

Status WriteLayout(const BufferLayout& from, int32_t packing, ferrite_layout* layout) {
  FERRITE_REQUIRE(layout);
  const Descriptor& elements = from.elements;
  ferrite_layout ours = {.dtype = static_cast<int32_t>(elements.dtype),
                         .rank = elements.rank(),
                         .packing = packing,
                         .scale_adjust = from.scale_adjust,
                         .bytes = elements.ReachBytes()};
  std::ranges::copy(elements.logical_dims(), ours.dims);
  for (const int axis : from.compensated_axes) ours.compensation_mask |= 1U << axis;
  if (ours.compensation_mask != 0) {
    FERRITE_ASSIGN(const Descriptor sums, from.Compensation());
    ours.compensation_offset = sums.offset0 * sizeof(int32_t);
    ours.bytes = std::max(ours.bytes, uint64_t{sums.ReachBytes()});
  }
  if (packing == FERRITE_PACKING_RNN) {
    const bool by_gate = elements.dims[kGates] <= FERRITE_MAX_PARTS;
    ours.part_count = by_gate ? elements.dims[kGates] : 1;
    std::fill_n(ours.part_bytes, ours.part_count,
                elements.strides[by_gate ? kGates : kDirections] * ByteSize(elements.dtype));
    return WriteStruct(ours, layout, kFirstLayoutSize, "layout");
  }
  if (elements.winograd.tile != 0) {
    ours.blocks[ours.block_count++] = {0, elements.blocks[0].size};
    return WriteStruct(ours, layout, kFirstLayoutSize, "layout");
  }
  std::ranges::copy(elements.padded_dims, ours.padded_dims);
  std::ranges::copy(elements.padded_offsets, ours.padded_offsets);
  std::ranges::copy(elements.strides, ours.strides);
  ours.offset0 = elements.offset0;
  if (elements.blocks.size() > FERRITE_MAX_BLOCKS)
    return Unsupported("the format has too many blocks");
  for (const auto& [axis, size] : elements.blocks) ours.blocks[ours.block_count++] = {axis, size};
  return WriteStruct(ours, layout, kFirstLayoutSize, "layout");
}

}  // namespace
}  // namespace ferrite::api

using namespace ferrite;
using namespace ferrite::api;

ferrite_error* ferrite_layout_from_format(int32_t dtype, int32_t rank, const int64_t* dims,
                                          const char* format, ferrite_layout* layout) {
  return Guard([&]() -> Status {
    FERRITE_ASSIGN(const DType type, SupportedType(dtype));
    FERRITE_ASSIGN(const std::vector<int64_t> sizes, SizesOf(dims, rank, "dims"));
    for (const auto& [name, packing] : kPackings) {
      if (format == nullptr || format != name) continue;
      FERRITE_ASSIGN(const BufferLayout packed, PackedLayout(type, sizes, packing));
      return WriteLayout(packed, packing, layout);
    }
    FERRITE_ASSIGN(const Descriptor elements,
                   format != nullptr ? Descriptor::Named(type, sizes, format)
                                     : Descriptor::Dense(type, sizes, RowMajorOrder(rank), {}));
    return WriteLayout({elements}, FERRITE_PACKING_NONE, layout);
  });
}

ferrite_error* ferrite_layout_complete(ferrite_layout* layout) {
  return Guard([&]() -> Status {
    FERRITE_ASSIGN(const BufferLayout read, ReadLayout(layout, "layout"));
    return WriteLayout(read, layout->packing, layout);
  });
}

ferrite_error* ferrite_layout_view(const ferrite_layout* whole, const int64_t* origin,
                                   const int64_t* dims, ferrite_layout* view) {
  return Guard([&]() -> Status {
    FERRITE_ASSIGN(BufferLayout read, ReadLayout(whole, "whole"));
    if (whole->packing != FERRITE_PACKING_NONE || !read.compensated_axes.empty()) {
      return Unsupported("packed or compensated weights have no views; reorder them first");
    }
    FERRITE_ASSIGN(const std::vector<int64_t> start, SizesOf(origin, whole->rank, "origin"));
    FERRITE_ASSIGN(const std::vector<int64_t> sizes, SizesOf(dims, whole->rank, "dims"));
    FERRITE_ASSIGN(read.elements, read.elements.Window(start, sizes));
    return WriteLayout(read, FERRITE_PACKING_NONE, view);
  });
}

ferrite_error* ferrite_tensor_borrow_layout(const ferrite_layout* layout, void* buffer,
                                            ferrite_value** tensor) {
  return Guard([&]() -> Status {
    FERRITE_REQUIRE(tensor);
    FERRITE_ASSIGN(BufferLayout read, ReadLayout(layout, "layout"));
    if (read.has_extra()) {
      return Unsupported("only a reorder takes a layout with a scale_adjust or a compensation");
    }
    FERRITE_TRY(Give(read.elements.Borrow(buffer), tensor));
    (*tensor)->layout = std::move(read.elements);
    return OkStatus();
  });
}

ferrite_error* ferrite_session_preferred_layout(ferrite_session* session,
                                                const ferrite_shape* shapes, size_t shape_count,
                                                const char* name, ferrite_layout* layout) {
  return GuardArithmetic([&]() -> Status {
    FERRITE_REQUIRE(session);
    FERRITE_REQUIRE(name);
    Session& opened = *session->session;
    const bool is_output = opened.outputs().Has(name);
    FERRITE_ASSIGN(const size_t k, (is_output ? opened.outputs() : opened.inputs()).Find(name));
    FERRITE_ASSIGN(const exec::Report report, PrepareFor(opened, shapes, shape_count));
    const auto& [dtype, shape, order] = (is_output ? report.outputs : report.inputs)[k];
    if (dtype == DType::kUndefined) {
      return Unsupported("'", name, "' is not a tensor whose shape is known before a run");
    }
    FERRITE_ASSIGN(const Descriptor elements, Descriptor::Dense(dtype, shape, order, {}));
    return WriteLayout({elements}, FERRITE_PACKING_NONE, layout);
  });
}

ferrite_error* ferrite_reorder_create(const ferrite_layout* from, const ferrite_layout* to,
                                      const ferrite_session_options* options,
                                      ferrite_reorder** reorder) {
  return GuardArithmetic([&]() -> Status {
    FERRITE_REQUIRE(reorder);
    FERRITE_ASSIGN(const BufferLayout source, ReadLayout(from, "from"));
    FERRITE_ASSIGN(const BufferLayout target, ReadLayout(to, "to"));
    FERRITE_ASSIGN(const Setup setup, SetupOf(options));
    auto made = std::make_unique<ferrite_reorder>();
    FERRITE_ASSIGN(made->reorder,
                   Reorder::Create(setup.environment, source, target, setup.options));
    *reorder = made.release();
    return OkStatus();
  });
}

ferrite_error* ferrite_reorder_run(const ferrite_reorder* reorder, const void* from, void* to) {
  return GuardArithmetic([&]() -> Status {
    FERRITE_REQUIRE(reorder);
    return reorder->reorder->Run(from, to);
  });
}

void ferrite_reorder_retain(ferrite_reorder* reorder) { Retain(reorder); }
void ferrite_reorder_release(ferrite_reorder* reorder) { Release(reorder); }
