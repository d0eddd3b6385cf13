#include "providers/cpu/tests/native_harness.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "api/abi/steps_generated.h"
#include "providers/cpu/native/native.h"
#include "providers/cpu/processor.h"

namespace ferrite::cpu::testing {
namespace {

using differential::Placed;

constexpr float kUnset = std::numeric_limits<float>::quiet_NaN();

// With `sizes`, the sizes above 1 of operands that are not constant are appended to it and vary.
flatbuffers::DetachedBuffer Serialise(const TestNode& node, const std::vector<Array>& outputs,
                                      const std::vector<Placed>& places, Ints* sizes) {
  flatbuffers::FlatBufferBuilder builder;
  builder.Finish(WriteNode(builder, node, outputs, DType::kFloat32, places, [&](int64_t value) {
    if (!sizes) return abi::Size(value, -1);
    sizes->push_back(value);
    return abi::Size(20, static_cast<int>(sizes->size()) - 1);
  }));
  return builder.Release();
}

const abi::Node& Root(const flatbuffers::DetachedBuffer& buffer) {
  return *flatbuffers::GetRoot<abi::Node>(buffer.data());
}

struct Claim {
  Claim(const Isa& isa, const TestNode& node, const std::vector<Array>& outputs, Ints* sizes)
      : requests(node.inputs.size() + outputs.size()),
        claim{.inputs = requests.data(), .outputs = requests.data() + node.inputs.size()} {
    EXPECT_EQ(ClaimNative(isa, Root(Serialise(node, outputs, {}, sizes)), claim), OkStatus());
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

std::string Refusal(const TestNode& node, const std::vector<Array>& outputs) {
  const Claim answer(kAvx2, node, outputs, nullptr);
  if (answer.claim.answer == FERRITE_CLAIM_NATIVE) return {};
  return answer.claim.reason;
}

void NativeTest::ExpectOutputs(const TestNode& node, const std::vector<Array>& expected) {
  static Jit narrow(kAvx2);
  static Jit widest(*ChooseIsa(nullptr));
  ExpectOutputsFrom(narrow, node, expected);
  if (widest.isa().lanes > narrow.isa().lanes) ExpectOutputsFrom(widest, node, expected);
}

void NativeTest::ExpectOutputsFrom(Jit& jit, const TestNode& node,
                                   const std::vector<Array>& expected) {
  SCOPED_TRACE(jit.isa().name);
  Ints sizes;
  Ints* const varying = Between(0, 1) ? &sizes : nullptr;
  const Claim answer(jit.isa(), node, expected, varying);
  ASSERT_EQ(answer.claim.answer, FERRITE_CLAIM_NATIVE) << answer.claim.reason;

  const size_t input_count = node.inputs.size();
  std::vector<Placed> places;
  for (size_t index = 0; index < answer.requests.size(); ++index) {
    const Array& array = index < input_count ? node.inputs[index] : expected[index - input_count];
    places.emplace_back(array.shape, DType::kFloat32, answer.requests[index], Between(0, 1));
    if (index < input_count) places.back().Fill(array);
  }
  const flatbuffers::DetachedBuffer buffer = Serialise(node, expected, places, varying);

  ferrite_services services{.self = &services,
                            .thread_count = static_cast<int32_t>(Between(1, 3)),
                            .parallel_for = Scatter};
  const Threads threads(services);
  std::vector<void*> pointers;
  for (size_t index = 0; index < places.size(); ++index) {
    if (answer.requests[index].kind == FERRITE_LAYOUT_PACKED) {
      const auto packed = differential::Fenced(answer.requests[index].packed_bytes);
      ASSERT_EQ(PackNative(jit.isa(), threads, Root(buffer), static_cast<int>(index),
                           places[index].memory.get(), packed.get()),
                OkStatus());
      places[index].memory = packed;
    }
    pointers.push_back(places[index].memory.get());
  }
  const auto op = CompileNative(jit, Root(buffer));
  ASSERT_EQ(op.status(), OkStatus());

  const int64_t columns =
      answer.claim.takes_epilogue
          ? differential::EpilogueColumns(expected[0].shape, answer.requests[input_count])
          : 0;
  FaultRecord faults[3];
  Scratch scratch(threads);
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
    EXPECT_EQ(places[input_count + index].Mismatch(expected[index], 2e-5f), "")
        << "output " << index;
  }
}

}  // namespace ferrite::cpu::testing
