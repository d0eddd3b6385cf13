#include "providers/gpu/fitter.h"

#include <algorithm>
#include <numeric>

namespace ferrite::gpu {
namespace {

// Windows that are still too large after this many halvings do not shrink with the box.
constexpr int kMostHalvings = 12;
// Typical sizes are fitted before anything is allocated. Below this, sums of bytes cannot overflow.
constexpr int64_t kFurthestByte = int64_t{1} << 48;

int64_t ElementBytes(const Dispatch& dispatch, size_t range) {
  return static_cast<int64_t>(ByteSize(dispatch.kernel.buffers[range].dtype));
}

}  // namespace

Status Fitter::Fit(const Dispatch& dispatch, int counter_slot,
                   const std::vector<bool>& loads_quads) {
  dispatch_ = &dispatch;
  counter_slot_ = counter_slot;
  loads_quads_ = &loads_quads;
  box_.reset();
  FindExtents(dispatch, sizes_, extents_);
  for (const Extent& extent : extents_) {
    if (const int64_t reach = std::max(extent.offset, extent.bytes); reach > kFurthestByte)
      return Unsupported("a buffer of at least ", reach, " bytes is too large for any device");
  }
  FindNeeds(box_);
  for (size_t k = 0; dispatch.kernel.index_bits == 32 && k < extents_.size(); ++k) {
    if (extents_[k].bound_bytes() / ElementBytes(dispatch, k) > INT32_MAX) {
      return Unsupported("a tensor of ", extents_[k].bytes,
                         " bytes is too large for 32-bit indices");
    }
  }
  for (int halvings = 0; !ChooseForms(); ++halvings) {
    if (halvings == kMostHalvings || !HalveBox()) {
      return Unsupported("the tensors that one workgroup may touch do not fit the device's ",
                         device_.max_bindings, " bindings of ", device_.max_binding_bytes,
                         " bytes");
    }
  }
  return OkStatus();
}

std::optional<int64_t> Fitter::GatheredBytes(std::span<const BufferForm> forms) const {
  int64_t bytes = 0;
  for (size_t k = 0; k < needs_.size(); ++k) {
    if (forms[k].gathered) {
      bytes += needs_[k].gathered_bytes;
    } else if (forms[k].pieces != needs_[k].pieces ||
               (needs_[k].misaligned && !forms[k].misaligned)) {
      return std::nullopt;
    }
  }
  if (bytes > PieceBytes(device_)) return std::nullopt;
  return bytes;
}

void Fitter::FindNeeds(const std::optional<Groups>& box) {
  needs_.assign(dispatch_->ranges.size(), {});
  const auto add = [&](const Box* part) {
    FindExtents(*dispatch_, sizes_, extents_);
    if (part != nullptr) NarrowExtents(*dispatch_, sizes_, counter_slot_, *part, extents_);
    for (size_t k = 0; k < needs_.size(); ++k) {
      const Extent& extent = extents_[k];
      Need& need = needs_[k];
      need.pieces = std::max(need.pieces, extent.Pieces(device_));
      need.gathered_bytes = std::max(need.gathered_bytes, extent.gathered_bytes());
      need.misaligned = (*loads_quads_)[k] &&
                        (extent.offset - extent.skipped) % (4 * ElementBytes(*dispatch_, k)) != 0;
    }
  };
  const auto add_all = [&] {
    if (!box) return add(nullptr);
    ForEachBox(GridOf(*dispatch_, sizes_), *box, [&](const Box& part) { add(&part); });
  };
  if (counter_slot_ < 0) return add_all();
  const int64_t own = sizes_[counter_slot_];
  for (const int64_t iteration : {0, 1}) {
    sizes_[counter_slot_] = iteration;
    add_all();
  }
  sizes_[counter_slot_] = own;
}

// Gathers the smallest ranges until the rest have a binding for each piece.
bool Fitter::ChooseForms() {
  forms_.clear();
  int64_t bindings = 0;
  for (const Need& need : needs_) {
    forms_.push_back({static_cast<int>(need.pieces), need.misaligned});
    bindings += need.pieces;
  }
  if (bindings <= device_.max_bindings) return true;
  std::vector<size_t> order(needs_.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, {}, [&](size_t k) { return needs_[k].gathered_bytes; });
  for (const size_t k : order) {
    forms_[k] = {.gathered = true};
    bindings -= needs_[k].pieces;
    if (bindings < device_.max_bindings) break;
  }
  return GatheredBytes(forms_).has_value();
}

// Along the axis that shrinks the windows most.
bool Fitter::HalveBox() {
  const Groups whole = box_.value_or(GridOf(*dispatch_, sizes_).size);
  std::optional<int64_t> least;
  for (size_t axis = 0; axis < whole.size(); ++axis) {
    if (whole[axis] == 1) continue;
    Groups half = whole;
    half[axis] = (half[axis] + 1) / 2;
    FindNeeds(half);
    int64_t bytes = 0;
    for (const Need& need : needs_) bytes += need.gathered_bytes;
    if (least && bytes >= *least) continue;
    least = bytes;
    box_ = half;
  }
  if (least) FindNeeds(box_);
  return least.has_value();
}

}  // namespace ferrite::gpu
