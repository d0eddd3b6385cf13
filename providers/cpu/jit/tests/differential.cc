#include "providers/cpu/jit/tests/differential.h"

#include <asmjit/core.h>

#include <cstring>
#include <memory>
#include <vector>

#include "core/kernel/interpreter.h"
#include "providers/differential/native_node.h"

namespace ferrite::cpu {

using kernel::Bits;

INSTANTIATE_TEST_SUITE_P(Lanes, EveryWidth, testing::Values(1, 4, 8, 16),
                         testing::PrintToStringParamName());

void EveryWidth::SetUp() {
  const auto& features = asmjit::CpuInfo::host().features().x86();
  if (GetParam() == kAvx512.lanes && !features.hasAVX512_VL()) {
    GTEST_SKIP() << "this processor lacks AVX-512";
  }
}

namespace {

class GuardedBuffer {
 public:
  GuardedBuffer(DType dtype, const Elements& elements, bool against_end)
      : size_(ByteSize(dtype)),
        memory_(differential::Fenced(elements.size() * size_, against_end)) {
    for (size_t k = 0; k < elements.size(); ++k)
      std::memcpy(data() + k * size_, &elements[k], size_);
  }

  char* data() const { return static_cast<char*>(memory_.get()); }
  Bits operator[](size_t k) const {
    Bits bits = 0;
    std::memcpy(&bits, data() + k * size_, size_);
    return bits;
  }

 private:
  size_t size_;
  std::shared_ptr<void> memory_;
};

struct Memory {
  Memory(const kernel::Kernel& kernel, const Launch& launch, bool against_end) {
    for (size_t k = 0; k < launch.buffers.size(); ++k) {
      buffers.emplace_back(kernel.buffers[k].dtype, launch.buffers[k], against_end);
      addresses.push_back(buffers.back().data());
    }
  }

  std::vector<GuardedBuffer> buffers;
  std::vector<void*> addresses;
};

}  // namespace

testing::AssertionResult MatchesInterpreter(Jit& jit, const kernel::Kernel& kernel,
                                            const Launch& launch, bool either_zero) {
  const auto failure = [&](const auto&... parts) {
    return testing::AssertionFailure()
           << absl::StrCat(parts...) << "\ngrid " << testing::PrintToString(launch.grid) << "\n"
           << kernel::ToText(kernel);
  };
  if (const Status status = kernel::Verify(kernel); !status.ok()) return failure(status.message());
  const StatusOr<KernelFunction> function = jit.Compile(kernel, launch.grid.back());
  if (!function.ok()) return failure(function.status().message());

  const Memory expected(kernel, launch, true);
  const auto fault =
      kernel::Interpret(kernel, {launch.grid, launch.parameters, expected.addresses});
  for (const bool against_end : {true, false}) {
    const Memory actual(kernel, launch, against_end);
    const std::vector<int64_t> origin(launch.grid.size());
    FaultRecord record;
    const KernelArguments arguments{.buffers = actual.addresses.data(),
                                    .parameters = launch.parameters.data(),
                                    .begin = origin.data(),
                                    .end = launch.grid.data(),
                                    .fault = &record};
    (*function)(&arguments);
    if (fault.has_value() != (record.check >= 0)) return failure("only one of the two faulted");
    for (size_t buffer = 0; buffer < launch.buffers.size(); ++buffer) {
      if (!kernel.buffers[buffer].written) continue;
      for (size_t k = 0; k < launch.buffers[buffer].size(); ++k) {
        const Bits want = expected.buffers[buffer][k];
        const Bits got = actual.buffers[buffer][k];
        if (differential::Agree(kernel.buffers[buffer].dtype, want, got, either_zero)) continue;
        return failure("buffer ", buffer, " element ", k, ": expected 0x", absl::Hex(want),
                       ", got 0x", absl::Hex(got));
      }
    }
  }
  return testing::AssertionSuccess();
}

testing::AssertionResult MatchesInterpreter(Jit& jit, const differential::Case& test) {
  for (const Launch& launch : test.launches) {
    auto result = MatchesInterpreter(jit, test.kernel, launch, test.either_zero);
    if (!result) return result;
  }
  return testing::AssertionSuccess();
}

}  // namespace ferrite::cpu
