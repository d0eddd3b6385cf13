#include "providers/differential/native_node.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <new>
#include <numeric>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"

#if __has_include(<sys/mman.h>)
#include <sys/mman.h>
#endif

namespace ferrite::differential {
namespace {

int64_t Dot(const Ints& a, const Ints& b) {
  return std::inner_product(a.begin(), a.end(), b.begin(), int64_t{0});
}

int Alignment(const Ints& strides) {
  int64_t alignment = 16;
  for (const int64_t stride : strides) alignment = std::gcd(alignment, stride == 1 ? 0 : stride);
  return static_cast<int>(alignment);
}

}  // namespace

float& Array::operator[](const Ints& index) {
  const int64_t* own = index.data() + (index.size() - shape.size());
  int64_t offset = 0;
  for (const int64_t size : shape) offset = offset * size + *own++ % size;
  return values[offset];
}

Array Zeros(const Ints& shape) {
  return {shape, std::vector<float>(
                     std::reduce(shape.begin(), shape.end(), int64_t{1}, std::multiplies()))};
}

void ForEachIndex(const Ints& shape, const std::function<void(const Ints&)>& visit) {
  Ints index(shape.size());
  for (bool more = true; more;) {
    visit(index);
    more = false;
    for (size_t axis = shape.size(); !more && axis-- > 0;) {
      more = ++index[axis] < shape[axis];
      if (!more) index[axis] = 0;
    }
  }
}

std::shared_ptr<void> Fenced(size_t bytes, [[maybe_unused]] bool against_end) {
#ifdef PROT_NONE
  constexpr size_t kPage = 4096;
  const size_t usable = (bytes / kPage + 1) * kPage;
  const size_t mapped = usable + 2 * kPage;
  void* mapping = mmap(nullptr, mapped, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (mapping == MAP_FAILED) throw std::bad_alloc();
  char* start = static_cast<char*>(mapping) + kPage;
  std::shared_ptr<void> memory(against_end ? start + usable - bytes : start,
                               [=](void*) { munmap(mapping, mapped); });
  if (mprotect(start, usable, PROT_READ | PROT_WRITE) != 0) throw std::bad_alloc();
#else
  std::shared_ptr<void> memory(new char[bytes], std::default_delete<char[]>());
#endif
  std::memset(memory.get(), 0xFF, bytes);
  return memory;
}

Placed::Placed(const Ints& shape, DType dtype, const ferrite_layout_request& request, bool awkward)
    : dtype(dtype), strides(shape.size()) {
  Ints order(shape.size());
  std::iota(order.begin(), order.end(), 0);
  awkward &= request.kind >= FERRITE_LAYOUT_UNIT_AXIS;
  const bool pitched = request.kind == FERRITE_LAYOUT_PITCHED;
  if (request.kind == FERRITE_LAYOUT_ORDERED || pitched)
    std::copy_n(request.order, order.size(), order.begin());
  if (awkward && !pitched) std::ranges::reverse(order);
  if (request.kind == FERRITE_LAYOUT_UNIT_AXIS) {
    std::erase(order, request.unit_axis);
    order.push_back(request.unit_axis);
  }
  int64_t stride = 1;
  int64_t count = 1;
  for (auto axis = order.rbegin(); axis != order.rend(); ++axis) {
    strides[*axis] = shape[*axis] == 1 ? 0 : stride;
    count += (shape[*axis] - 1) * stride;
    const bool may_gap = !pitched || (axis == order.rbegin() && shape[*axis] > 1);
    stride = stride * shape[*axis] + (awkward && may_gap);
  }
  bytes = count * ByteSize(dtype);
  memory = Fenced(bytes);
}

void Placed::Fill(const Array& array) const {
  if (array.values.empty()) return;
  const float* value = array.values.data();
  ForEachIndex(array.shape, [&](const Ints& at) {
    if (dtype == DType::kFloat16) {
      static_cast<uint16_t*>(memory.get())[Dot(at, strides)] = FloatToFloat16(*value++);
    } else {
      static_cast<float*>(memory.get())[Dot(at, strides)] = *value++;
    }
  });
}

std::string Placed::Mismatch(const Array& expected, float absolute, float relative) const {
  std::string first;
  if (expected.values.empty()) return first;
  const float* value = expected.values.data();
  ForEachIndex(expected.shape, [&](const Ints& at) {
    const float got = dtype == DType::kFloat16
                          ? Float16ToFloat(static_cast<uint16_t*>(memory.get())[Dot(at, strides)])
                          : static_cast<float*>(memory.get())[Dot(at, strides)];
    const float want = *value++;
    const bool agree = std::isnan(want)
                           ? std::isnan(got)
                           : std::abs(got - want) <= absolute + relative * std::abs(want);
    if (agree || !first.empty()) return;
    first = absl::StrCat(got, " for ", want, " at ", absl::StrJoin(at, ","), " of ",
                         absl::StrJoin(expected.shape, ","));
  });
  return first;
}

flatbuffers::Offset<abi::Node> WriteNode(flatbuffers::FlatBufferBuilder& builder,
                                         const TestNode& node, const std::vector<Array>& outputs,
                                         DType dtype, const std::vector<Placed>& places,
                                         const std::function<abi::Size(int64_t)>& vary) {
  std::vector<flatbuffers::Offset<abi::Attribute>> attributes;
  for (const auto& [name, values] : node.ints) {
    attributes.push_back(abi::CreateAttributeDirect(builder, name.c_str(), &values));
  }
  for (const auto& [name, value] : node.floats) {
    const std::vector<float> values{value};
    attributes.push_back(abi::CreateAttributeDirect(builder, name.c_str(), nullptr, &values));
  }
  for (const auto& [name, value] : node.strings) {
    const std::vector values{builder.CreateString(value)};
    attributes.push_back(
        abi::CreateAttributeDirect(builder, name.c_str(), nullptr, nullptr, &values));
  }
  int position = 0;
  const auto operand = [&](const Array& array) {
    const bool fixed = array.constant || (position == 1 && node.op.starts_with("Conv"));
    const auto convert = [&](const Ints& values) {
      std::vector<abi::Size> sizes;
      for (const int64_t value : values)
        sizes.push_back(fixed || value <= 1 ? abi::Size(value, -1) : vary(value));
      return sizes;
    };
    const auto type = static_cast<uint8_t>(array.values.empty() ? DType::kUndefined : dtype);
    const std::vector shape = convert(array.shape);
    if (places.empty()) return abi::CreateOperandDirect(builder, type, &shape, array.constant);
    const Placed& place = places[position];
    const std::vector strides = convert(place.strides);
    const abi::Binding binding({0, -1}, {static_cast<int64_t>(place.bytes), -1}, position);
    return abi::CreateOperandDirect(builder, type, &shape, array.constant, &strides,
                                    array.values.empty() ? nullptr : &binding,
                                    Alignment(place.strides));
  };
  const auto operands = [&](const std::vector<Array>& arrays) {
    std::vector<flatbuffers::Offset<abi::Operand>> result;
    for (const Array& array : arrays) {
      result.push_back(operand(array));
      ++position;
    }
    return result;
  };
  const std::vector input_operands = operands(node.inputs);
  const std::vector output_operands = operands(outputs);
  return abi::CreateNodeDirect(builder, node.op.c_str(), &attributes, &input_operands,
                               &output_operands);
}

int64_t EpilogueColumns(const Ints& shape, const ferrite_layout_request& layout) {
  return layout.kind == FERRITE_LAYOUT_ORDERED ? shape[layout.order[shape.size() - 1]]
                                               : shape.back();
}

}  // namespace ferrite::differential
