#include "core/tensor/weight.h"

#include <algorithm>
#include <map>

#include "core/base/system.h"
#include "core/tensor/layout.h"

namespace ferrite {
namespace {

// Holding a smaller one twice costs less than keeping track of it.
constexpr size_t kSmallestWeight = 4096;
// Unpacking takes time for each, and no provider has this many.
constexpr size_t kMostDigits = 64;

// What each position on `axis` adds to an address.
std::vector<int64_t> OffsetsAlong(const Addressing& addressing, int axis, int64_t size) {
  std::vector<int64_t> offsets(size);
  for (int64_t position = 0; position < size; ++position) {
    int64_t rest = position;
    for (const Addressing::Digit& digit : addressing.digits) {
      if (digit.axis != axis) continue;
      offsets[position] += rest / digit.unit * digit.stride;
      rest %= digit.unit;
    }
  }
  return offsets;
}

// The axes that move, from the largest stride to the smallest.
std::vector<int> AxesByStride(const TensorView& view) {
  AxisOrder axes = RowMajorOrder(static_cast<int>(view.shape.size()));
  std::erase_if(axes, [&](int axis) { return view.shape[axis] == 1; });
  std::ranges::sort(axes, std::greater(), [&](int axis) { return view.strides[axis]; });
  return axes;
}

// The bytes of a view whose elements lie side by side, in whatever order. Otherwise 0.
size_t RunBytes(const TensorView& view) {
  const std::vector<int> axes = AxesByStride(view);
  int64_t count = 1;
  for (auto axis = axes.rbegin(); axis != axes.rend(); ++axis) {
    if (view.strides[*axis] != count) return 0;
    count *= view.shape[*axis];
  }
  return static_cast<size_t>(count) * ByteSize(view.dtype);
}

// Writes the run of elements that `offsets` address, and returns its end.
template <typename Element>
Element* Unpack(const Element* packed, std::span<const std::vector<int64_t>> offsets,
                Element* plain) {
  if (offsets.empty()) {
    *plain = *packed;
    return plain + 1;
  }
  for (const int64_t offset : offsets.front()) {
    if (offsets.size() == 1) {
      *plain++ = packed[offset];
    } else {
      plain = Unpack(packed + offset, offsets.subspan(1), plain);
    }
  }
  return plain;
}

void Unpack(const PackedCopy& copy, void* plain) {
  std::vector<std::vector<int64_t>> offsets;
  for (const int axis : AxesByStride(copy.view)) {
    offsets.push_back(OffsetsAlong(copy.addressing, axis, copy.view.shape[axis]));
  }
  const auto as = [&]<typename Element>(Element) {
    Unpack(static_cast<const Element*>(copy.packed->data) + copy.addressing.first, offsets,
           static_cast<Element*>(plain) + copy.view.offset);
  };
  switch (ByteSize(copy.view.dtype)) {
    case 1:
      return as(uint8_t());
    case 2:
      return as(uint16_t());
    case 4:
      return as(uint32_t());
    default:
      return as(uint64_t());
  }
}

Status CheckCopy(const PackedCopy& copy, size_t weight_bytes) {
  const TensorView& view = copy.view;
  FERRITE_ASSIGN(const size_t bytes, CheckedByteSize(view.dtype, view.shape));
  const size_t width = ByteSize(view.dtype);
  if (bytes == 0 || bytes > copy.packed->size || view.strides.size() != view.shape.size() ||
      static_cast<size_t>(view.offset) > weight_bytes / width ||
      copy.addressing.digits.size() > kMostDigits ||
      !copy.addressing.Fits(view.shape, copy.packed->size / width)) {
    return Invalid("a packed weight is out of bounds");
  }
  return OkStatus();
}

}  // namespace

bool Addressing::Fits(std::span<const int64_t> shape, size_t capacity) const {
  // Doubles cannot overflow here, and are exact as far as any memory reaches.
  auto last = static_cast<double>(first);
  std::vector<int64_t> limits(shape.begin(), shape.end());
  for (const Digit& digit : digits) {
    if (static_cast<size_t>(digit.axis) >= shape.size() || digit.unit < 1 || digit.stride < 0) {
      return false;
    }
    int64_t& limit = limits[digit.axis];
    const int64_t quotient = (limit - 1) / digit.unit;
    last += static_cast<double>(quotient) * static_cast<double>(digit.stride);
    limit = std::min(limit, digit.unit);
  }
  return first >= 0 && last < static_cast<double>(capacity) &&
         std::ranges::count(limits, 1) == std::ssize(limits);
}

WeightStorage::WeightStorage(std::shared_ptr<Storage> plain, size_t bytes)
    : Storage{.data = plain ? plain->data : nullptr, .size = bytes, .weight = this},
      plain_(std::move(plain)),
      pinned_(plain_) {}

StatusOr<std::shared_ptr<Storage>> WeightStorage::Of(std::vector<PackedCopy> copies, size_t bytes) {
  for (const PackedCopy& copy : copies) FERRITE_TRY(CheckCopy(copy, bytes));
  auto storage = std::make_shared<WeightStorage>(nullptr, bytes);
  storage->copies_ = std::move(copies);
  if (storage->Cover().empty()) return Invalid("a packed weight is incomplete");
  return storage;
}

std::shared_ptr<Storage> WeightStorage::Find(const PackedCopy& wanted, size_t packed_bytes) const {
  for (const PackedCopy& copy : copies_) {
    if (copy.view == wanted.view && copy.form == wanted.form &&
        copy.addressing == wanted.addressing && copy.packed->size == packed_bytes) {
      return copy.packed;
    }
  }
  return nullptr;
}

void WeightStorage::Add(PackedCopy copy) {
  copies_.push_back(std::move(copy));
  Settle();
}

void WeightStorage::Settle() {
  if (plain_ == nullptr || Cover().empty()) return;
  if (plain_.use_count() == 1) DiscardPages(data, size);
  plain_.reset();
  data = nullptr;
}

const std::shared_ptr<Storage>& WeightStorage::Restore() {
  if (plain_ == nullptr) plain_ = pinned_.lock();
  if (plain_ == nullptr) {
    std::shared_ptr<Storage> fresh = AllocateHost(size).value();
    for (const PackedCopy* copy : Cover()) Unpack(*copy, fresh->data);
    pinned_ = plain_ = std::move(fresh);
  }
  data = plain_->data;
  return plain_;
}

std::vector<const PackedCopy*> WeightStorage::Cover() const {
  std::multimap<size_t, const PackedCopy*> by_start;
  for (const PackedCopy& copy : copies_) {
    by_start.emplace(copy.view.offset * ByteSize(copy.view.dtype), &copy);
  }
  std::vector<const PackedCopy*> cover;
  for (size_t covered = 0; covered < size;) {
    const PackedCopy* next = nullptr;
    size_t longest = 0;
    for (auto [entry, end] = by_start.equal_range(covered); entry != end; ++entry) {
      const size_t bytes = RunBytes(entry->second->view);
      if (bytes <= longest || bytes > size - covered) continue;
      next = entry->second;
      longest = bytes;
    }
    if (next == nullptr) return {};
    cover.push_back(next);
    covered += longest;
  }
  return cover;
}

Tensor AsWeight(const Tensor& constant) {
  if (!constant.defined() || constant.byte_size() < kSmallestWeight || !constant.is_dense() ||
      constant.offset() != 0 || constant.storage()->weight != nullptr ||
      constant.dtype() == DType::kString) {
    return constant;
  }
  return {constant.dtype(), constant.shape(),
          std::make_shared<WeightStorage>(constant.storage(), constant.byte_size())};
}

Tensor Pinned(const Tensor& constant) {
  WeightStorage* weight = constant.storage()->weight;
  if (weight == nullptr) return constant;
  return {constant.dtype(), constant.shape(), constant.strides(), constant.offset(),
          weight->Restore()};
}

}  // namespace ferrite
