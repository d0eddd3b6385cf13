#include "providers/cpu/tests/native_harness.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <memory>
#include <numeric>

#include "api/abi/steps_generated.h"
#include "providers/cpu/native/native.h"
#include "providers/cpu/processor.h"

#if __has_include(<sys/mman.h>)
#include <sys/mman.h>
#endif

namespace ferrite::cpu::testing {
namespace {

constexpr float kUnset = std::numeric_limits<float>::quiet_NaN();

int64_t Dot(const Ints& a, const Ints& b) {
  return std::inner_product(a.begin(), a.end(), b.begin(), int64_t{0});
}

// NaNs that end at a page that cannot be touched, where the system has such pages.
std::shared_ptr<float> Fenced(int64_t count) {
#ifdef PROT_NONE
  constexpr size_t kPage = 4096;
  const size_t bytes = (count * sizeof(float) / kPage + 1) * kPage;
  auto* start = static_cast<char*>(
      mmap(nullptr, bytes + kPage, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
  mprotect(start + bytes, kPage, PROT_NONE);
  std::shared_ptr<float> memory(reinterpret_cast<float*>(start + bytes) - count,
                                [=](float*) { munmap(start, bytes + kPage); });
#else
  std::shared_ptr<float> memory(new float[count], std::default_delete<float[]>());
#endif
  std::fill_n(memory.get(), count, kUnset);
  return memory;
}

struct Placed {
  Ints strides;
  std::shared_ptr<float> memory;
};

// Where the request allows it, `awkward` reverses the axes and leaves gaps.
Placed Place(const Ints& shape, const ferrite_layout_request& request, bool awkward) {
  Ints order(shape.size());
  std::iota(order.begin(), order.end(), 0);
  awkward &= request.kind >= FERRITE_LAYOUT_UNIT_AXIS;
  if (request.kind == FERRITE_LAYOUT_ORDERED)
    std::copy_n(request.order, order.size(), order.begin());
  if (awkward) std::ranges::reverse(order);
  if (request.kind == FERRITE_LAYOUT_UNIT_AXIS) {
    std::erase(order, request.unit_axis);
    order.push_back(request.unit_axis);
  }
  Ints strides(shape.size());
  int64_t stride = 1;
  int64_t count = 1;
  for (auto axis = order.rbegin(); axis != order.rend(); ++axis) {
    strides[*axis] = shape[*axis] == 1 ? 0 : stride;
    count += (shape[*axis] - 1) * stride;
    stride = stride * shape[*axis] + awkward;
  }
  return {strides, Fenced(count)};
}

// With `sizes`, the sizes above 1 of operands that are not constant are appended to it and vary.
flatbuffers::DetachedBuffer Serialise(const TestNode& node, const std::vector<Array>& outputs,
                                      const std::vector<Placed>& places, Ints* sizes) {
  flatbuffers::FlatBufferBuilder builder;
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
  size_t position = 0;
  const auto operands = [&](const std::vector<Array>& arrays) {
    std::vector<flatbuffers::Offset<abi::Operand>> result;
    for (const Array& array : arrays) {
      const bool is_filter = position == 1 && node.op.starts_with("Conv");
      const auto convert = [&](const Ints& values) {
        std::vector<abi::Size> converted;
        for (const int64_t value : values) {
          const bool varies = sizes && value > 1 && !array.constant && !is_filter;
          converted.emplace_back(varies ? 20 : value,
                                 varies ? static_cast<int>(sizes->size()) : -1);
          if (varies) sizes->push_back(value);
        }
        return converted;
      };
      const std::vector shape = convert(array.shape);
      const std::vector strides = convert(places.empty() ? Ints{} : places[position].strides);
      result.push_back(abi::CreateOperandDirect(builder, array.values.empty() ? 0 : 1, &shape,
                                                array.constant,
                                                places.empty() ? nullptr : &strides));
      ++position;
    }
    return result;
  };
  const std::vector input_operands = operands(node.inputs);
  const std::vector output_operands = operands(outputs);
  builder.Finish(abi::CreateNodeDirect(builder, node.op.c_str(), &attributes, &input_operands,
                                       &output_operands));
  return builder.Release();
}

const abi::Node& Root(const flatbuffers::DetachedBuffer& buffer) {
  return *flatbuffers::GetRoot<abi::Node>(buffer.data());
}

struct Claim {
  Claim(const TestNode& node, const std::vector<Array>& outputs, Ints* sizes)
      : requests(node.inputs.size() + outputs.size()),
        claim{.inputs = requests.data(), .outputs = requests.data() + node.inputs.size()} {
    ClaimNative(*ChooseIsa(nullptr), Root(Serialise(node, outputs, {}, sizes)), claim);
  }

  std::vector<ferrite_layout_request> requests;
  ferrite_claim claim;
};

// An epilogue that stores the tile, and spoils any element that it is given twice.
void Store(const KernelArguments* arguments) {
  const auto* tile = static_cast<const float*>(arguments->accumulator);
  for (int64_t row = arguments->begin[0]; row < arguments->end[0]; ++row) {
    float* target = static_cast<float*>(arguments->buffers[0]) + row * arguments->parameters[0];
    for (int64_t column = arguments->begin[1]; column < arguments->end[1]; ++column) {
      target[column] = std::isnan(target[column]) ? tile[column - arguments->begin[1]] : 1e30f;
    }
    tile += arguments->accumulator_stride;
  }
}

// Runs the tasks last to first, dealing them out to the workers in turn.
void Scatter(void* self, int64_t count, ferrite_task task, void* closure) {
  const int32_t workers = static_cast<ferrite_services*>(self)->thread_count;
  while (count-- > 0) task(closure, count, static_cast<int32_t>(count % workers));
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

int64_t NativeTest::Between(int64_t low, int64_t high) {
  return low + static_cast<int64_t>(random_() % (high - low + 1));
}

Array NativeTest::Random(const Ints& shape, bool constant) {
  Array array = Zeros(shape);
  for (float& value : array.values) value = static_cast<float>(Between(-64, 64)) / 64;
  array.constant = constant;
  return array;
}

std::string Refusal(const TestNode& node, const std::vector<Array>& outputs) {
  const Claim answer(node, outputs, nullptr);
  if (answer.claim.answer == FERRITE_CLAIM_NATIVE) return {};
  return answer.claim.reason;
}

void NativeTest::ExpectOutputs(const TestNode& node, const std::vector<Array>& expected) {
  Ints sizes;
  Ints* const varying = Between(0, 1) ? &sizes : nullptr;
  const Claim answer(node, expected, varying);
  ASSERT_EQ(answer.claim.answer, FERRITE_CLAIM_NATIVE) << answer.claim.reason;

  const size_t input_count = node.inputs.size();
  std::vector<Placed> places;
  for (size_t index = 0; index < answer.requests.size(); ++index) {
    const Array& array = index < input_count ? node.inputs[index] : expected[index - input_count];
    const Placed& place =
        places.emplace_back(Place(array.shape, answer.requests[index], Between(0, 1)));
    if (index >= input_count || array.values.empty()) continue;
    const float* value = array.values.data();
    ForEachIndex(array.shape,
                 [&](const Ints& at) { place.memory.get()[Dot(at, place.strides)] = *value++; });
  }
  const flatbuffers::DetachedBuffer buffer = Serialise(node, expected, places, varying);

  static Jit jit(*ChooseIsa(nullptr));
  ferrite_services services{.self = &services,
                            .thread_count = static_cast<int32_t>(Between(1, 3)),
                            .parallel_for = Scatter};
  const Threads threads(services);
  std::vector<void*> pointers;
  for (size_t index = 0; index < places.size(); ++index) {
    if (answer.requests[index].kind == FERRITE_LAYOUT_PACKED) {
      const auto packed = Fenced(answer.requests[index].packed_bytes / sizeof(float));
      ASSERT_EQ(PackNative(jit.isa(), threads, Root(buffer), static_cast<int>(index),
                           places[index].memory.get(), packed.get()),
                OkStatus());
      places[index].memory = packed;
    }
    pointers.push_back(places[index].memory.get());
  }
  const auto op = CompileNative(jit, Root(buffer));
  ASSERT_EQ(op.status(), OkStatus());

  const ferrite_layout_request& layout = answer.requests[input_count];
  const size_t last_axis = expected[0].shape.size() - 1;
  const int64_t columns =
      answer.claim.takes_epilogue
          ? expected[0]
                .shape[layout.kind == FERRITE_LAYOUT_ORDERED ? layout.order[last_axis] : last_axis]
          : 0;
  FaultRecord faults[3];
  Scratch scratch;
  constexpr size_t kStaleFloats = 1 << 18;
  std::fill_n(reinterpret_cast<float*>(*scratch.Reserve(kStaleFloats * sizeof(float))),
              kStaleFloats, kUnset);
  const uint64_t compiled = jit.compiled_count();
  const std::span all(pointers);
  ASSERT_EQ((*op)->Run({sizes.data(),
                        all.first(input_count),
                        all.subspan(input_count),
                        {Store, &pointers[input_count], &columns, faults},
                        threads,
                        scratch}),
            OkStatus());
  EXPECT_EQ(jit.compiled_count(), compiled);

  for (size_t index = 0; index < expected.size(); ++index) {
    if (expected[index].values.empty()) continue;
    const Placed& place = places[input_count + index];
    const float* value = expected[index].values.data();
    int wrong = 0;
    ForEachIndex(expected[index].shape, [&](const Ints& at) {
      const float got = place.memory.get()[Dot(at, place.strides)];
      const float want = *value++;
      if (std::isnan(want) ? std::isnan(got) : std::abs(got - want) <= 2e-5f) return;
      if (wrong++ > 0) return;
      ADD_FAILURE() << "output " << index << " of shape "
                    << ::testing::PrintToString(expected[index].shape) << " has " << got << " for "
                    << want << " at " << ::testing::PrintToString(at);
    });
  }
}

}  // namespace ferrite::cpu::testing
