#include "core/session/shared_caches.h"

#include <algorithm>
#include <functional>
#include <optional>

#include "core/exec/engine.h"

namespace ferrite {
namespace {

constexpr int kFixedBufferRank = 4;
constexpr int kFixedBufferAxis = 2;

struct AddressRange {
  uintptr_t begin = 0;
  uintptr_t end = 0;

  bool Overlaps(const AddressRange& other) const { return begin < other.end && other.begin < end; }
};

// Empty unless the tensor has elements on the host.
AddressRange AddressesOf(const Tensor* tensor) {
  if (tensor == nullptr || !tensor->defined() || tensor->storage()->device != nullptr ||
      tensor->element_count() == 0) {
    return {};
  }
  const auto bytes = static_cast<int64_t>(ByteSize(tensor->dtype()));
  const auto first = reinterpret_cast<uintptr_t>(tensor->data());
  AddressRange range{first, first + bytes};
  for (int axis = 0; axis < tensor->rank(); ++axis) {
    const int64_t reach = (tensor->shape()[axis] - 1) * tensor->strides()[axis] * bytes;
    (reach < 0 ? range.begin : range.end) += reach;
  }
  return range;
}

std::optional<int> GrowingAxis(const Tensor& past, const Tensor& present, bool fixed_buffers) {
  if (past.dtype() != present.dtype() || past.rank() != present.rank()) return std::nullopt;
  std::optional<int> growing;
  for (int axis = 0; axis < past.rank(); ++axis) {
    if (past.shape()[axis] == present.shape()[axis]) continue;
    if (growing || past.shape()[axis] > present.shape()[axis]) return std::nullopt;
    growing = axis;
  }
  if (!growing && fixed_buffers && past.rank() == kFixedBufferRank) return kFixedBufferAxis;
  return growing;
}

// The dense tensor that both are a prefix of along `axis`, or an undefined one. Only the rows of
// `present` need exist.
Tensor WholeBuffer(const Tensor& past, const Tensor& present, int axis) {
  std::vector<int64_t> shape = present.shape();
  int64_t row = 1;
  for (int inner = axis + 1; inner < present.rank(); ++inner) row *= shape[inner];
  for (int outer = 0; outer < axis; ++outer) {
    if (shape[outer] > 1)
      shape[axis] = std::max(present.strides()[outer] / row, present.shape()[axis]);
  }
  if (!CheckedByteSize(present.dtype(), shape).ok()) return {};
  const std::vector<int64_t> strides = Tensor(present.dtype(), shape, present.storage()).strides();
  for (const Tensor* part : {&past, &present}) {
    for (int k = 0; k < present.rank(); ++k) {
      if (part->shape()[k] > 1 && part->strides()[k] != strides[k]) return {};
    }
  }
  return {present.dtype(), shape, strides, present.offset(), present.storage()};
}

}  // namespace

SharedCaches::SharedCaches(const Values& inputs, std::span<const Tensor> bound,
                           bool fixed_buffers) {
  if (bound.empty()) return;
  std::vector<AddressRange> ranges;
  for (const Value& input : inputs) {
    if (input.defined() && input.tensor() == nullptr) return;  // It might hold a view of a buffer.
    ranges.push_back(AddressesOf(input.tensor()));
  }
  for (size_t output = 0; output < bound.size(); ++output) {
    const Tensor& present = bound[output];
    const auto overlaps = std::bind_front(&AddressRange::Overlaps, AddressesOf(&present));
    if (std::ranges::count_if(ranges, overlaps) != 1) continue;
    const auto input = static_cast<size_t>(std::ranges::find_if(ranges, overlaps) - ranges.begin());
    const Tensor& past = *inputs[input].tensor();
    const std::optional<int> axis = GrowingAxis(past, present, fixed_buffers);
    if (!axis || past.data() != present.data() ||
        std::ranges::count(caches_, input, &SharedCache::input) != 0)
      continue;
    Tensor buffer = WholeBuffer(past, present, *axis);
    if (!buffer.defined()) continue;
    const std::vector<int64_t> sizes = {0, past.shape()[*axis], present.shape()[*axis]};
    const auto lengths =
        static_cast<size_t>(std::ranges::find(lengths_, sizes, &Tensor::shape) - lengths_.begin());
    if (lengths == lengths_.size()) lengths_.push_back(exec::ShapeOnly(DType::kUint8, sizes));
    caches_.push_back({input, output, *axis, lengths});
    buffers_.push_back(std::move(buffer));
  }
}

void SharedCaches::Substitute(Values& inputs) const {
  for (size_t k = 0; k < caches_.size(); ++k) inputs[caches_[k].input] = buffers_[k];
  inputs.insert(inputs.end(), lengths_.begin(), lengths_.end());
}

void SharedCaches::Redeem(std::span<const Tensor> bound, Values& results) const {
  for (const SharedCache& cache : caches_) {
    const Tensor* result = results[cache.output].tensor();
    if (result != nullptr && result->dtype() == DType::kUint8 && result->rank() == 1 &&
        result->element_count() == 0) {
      results[cache.output] = bound[cache.output];
    }
  }
}

}  // namespace ferrite
