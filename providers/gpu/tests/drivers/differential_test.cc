// Kernels through the provider ABI, and so the legaliser, the emitter and the driver, against the
// interpreter.

#include <gtest/gtest.h>

#include <algorithm>
#include <cstdlib>

#include "core/kernel/serialise.h"
#include "core/plugin/device.h"
#include "core/plugin/loader.h"
#include "providers/differential/cases.h"
#include "providers/differential/outcome.h"

namespace ferrite::gpu {
namespace {

using differential::Case;
using differential::Launch;
using differential::Outcome;
using kernel::Kernel;
using kernel::Op;
using kernel::Type;

bool RunsInFull() { return std::getenv("FERRITE_FULL_TESTS") != nullptr; }

// Every pipeline takes the driver a while, so only ./x test --full takes all the cases.
std::vector<Case> Sample(std::vector<Case> cases, size_t one_in) {
  if (RunsInFull()) return cases;
  std::vector<Case> sample;
  for (size_t k = 0; k < cases.size(); k += one_in) sample.push_back(std::move(cases[k]));
  return sample;
}

// One step. Its sizes are the grid, the parameters and the bytes of each buffer, in that order.
flatbuffers::DetachedBuffer ProgramOf(const Kernel& kernel, const Launch& typical) {
  int slot = 0;
  std::vector<abi::Size> grid;
  std::vector<abi::Size> parameters;
  std::vector<abi::Binding> bindings;
  for (int64_t size : typical.grid) grid.emplace_back(size, slot++);
  for (int k = 0; k < kernel.parameter_count; ++k) {
    parameters.emplace_back(typical.parameters[k], slot++);
  }
  for (const auto& bytes : Initial(kernel, typical).buffers) {
    bindings.emplace_back(abi::Size(0, -1), abi::Size(bytes.size(), slot++), bindings.size());
  }
  flatbuffers::FlatBufferBuilder b;
  const std::vector kernels = {Write(b, kernel)};
  const auto launch = abi::CreateLaunchDirect(b, 0, &grid, &parameters, &bindings);
  const std::vector steps = {abi::CreateStep(b, abi::Work::Launch, launch.Union())};
  b.Finish(abi::CreateProgramDirect(b, FERRITE_KERNEL_LANGUAGE_VERSION, slot, bindings.size(),
                                    &kernels, &steps));
  return b.Release();
}

// The parameter is the value of the option mask_features.
class Differential : public testing::TestWithParam<const char*> {
 protected:
  void SetUp() override { Open(/*optimise_shaders=*/"1"); }

  void Open(const char* optimise_shaders) {
    optimise_shaders_ = optimise_shaders;
    auto services = std::make_shared<ferrite_services>(ferrite_services{
        .struct_size = sizeof(ferrite_services),
        .thread_count = 1,
        .parallel_for =
            [](void*, int64_t count, ferrite_task task, void* closure) {
              for (int64_t k = 0; k < count; ++k) task(closure, k, 0);
            },
        .log = [](void*, int32_t, const char*) {},
        .option =
            [](void*, const char* key) {
              if (std::string_view(key) == "optimise_shaders") return optimise_shaders_;
              return std::string_view(key) == "mask_features" ? GetParam() : nullptr;
            }});
    const std::string folders[] = {plugin::LibraryFolder().value() + "/../lib"};
    const auto table = plugin::LoadProvider(FERRITE_TESTED_PROVIDER, folders);
    ASSERT_EQ(table.status(), OkStatus());
    const auto description = plugin::DescribeDevice(*table, 0);
    ASSERT_EQ(description.status(), OkStatus());
    const auto device = plugin::Device::Open(*description, services);
    ASSERT_EQ(device.status(), OkStatus());
    device_ = *device;
  }

  // Direct3D 12 never has 64-bit integers.
  static bool lacks_int64() {
    return std::string_view(GetParam()) == "all" ||
           std::string_view(FERRITE_TESTED_PROVIDER) == "d3d12";
  }

  StatusOr<Outcome> Run(const plugin::Program& program, const Kernel& kernel,
                        const Launch& launch) {
    Outcome outcome = Initial(kernel, launch);
    std::vector<int64_t> sizes = launch.grid;
    std::copy_n(launch.parameters.begin(), kernel.parameter_count, std::back_inserter(sizes));
    std::vector<std::shared_ptr<Storage>> memory;
    std::vector<void*> handles;
    for (const auto& bytes : outcome.buffers) {
      sizes.push_back(std::ssize(bytes));
      FERRITE_ASSIGN(const auto storage, device_->Allocate(bytes.size()));
      FERRITE_TRY(device_->Upload(*storage, 0, bytes.data(), bytes.size()));
      memory.push_back(storage);
      handles.push_back(storage->data);
    }
    FERRITE_ASSIGN(const auto context, program.NewContext());
    FERRITE_ASSIGN(const ferrite_fault fault,
                   context->Run({.struct_size = sizeof(ferrite_submission),
                                 .sizes = sizes.data(),
                                 .buffers = handles.data(),
                                 .cancelled = [](void*) { return 0; }}));
    if (fault.step >= 0) outcome.fault = {fault.check, fault.value};
    for (size_t k = 0; k < memory.size(); ++k) {
      auto& bytes = outcome.buffers[k];
      FERRITE_TRY(device_->Download(*memory[k], 0, bytes.data(), bytes.size()));
    }
    return outcome;
  }

  Status Compare(const Case& test) {
    const Kernel& kernel = test.kernel;
    const auto steps = ProgramOf(kernel, test.launches[0]);
    FERRITE_ASSIGN(const auto program, device_->Compile({steps.data(), steps.size()}));
    for (const Launch& launch : test.launches) {
      FERRITE_ASSIGN(const Outcome actual, Run(*program, kernel, launch));
      FERRITE_TRY(CheckOutcome(test, launch, actual));
    }
    return OkStatus();
  }

  // Such a device has only 32-bit indices.
  testing::AssertionResult Matches(Case test) {
    if (lacks_int64()) test.kernel.index_bits = 32;
    const Status status = Compare(test);
    return status.ok() ? testing::AssertionSuccess()
                       : testing::AssertionFailure() << status << "\n"
                                                     << ToText(test.kernel);
  }

  // A kernel must not overflow its indices. Edge values do so in sums and products, and at 32 bits.
  void ExpectEdgesToMatch(const Case& test) {
    const auto overflows = [](const kernel::Instruction& in) {
      const bool grows = in.op == Op::kAdd || in.op == Op::kSub || in.op == Op::kMul;
      return in.type == Type::kIndex && (grows || (lacks_int64() && in.op != Op::kGridIndex));
    };
    if (std::ranges::none_of(test.kernel.instructions, overflows)) {
      EXPECT_TRUE(Matches(test));
    }
  }

  static inline const char* optimise_shaders_;
  std::shared_ptr<plugin::Device> device_;
};

INSTANTIATE_TEST_SUITE_P(Masking, Differential, testing::Values("none", "all"),
                         [](const auto& info) { return std::string(info.param); });

TEST_P(Differential, EveryOperationMatchesTheInterpreterOnEdgeValues) {
  for (const Case& test : differential::OperationCases()) ExpectEdgesToMatch(test);
}

TEST_P(Differential, OperationsMatchTheInterpreterWithAConstantOperand) {
  for (const Case& test : Sample(differential::ConstantOperandCases(), 11))
    ExpectEdgesToMatch(test);
}

TEST_P(Differential, ConstantZerosKeepInfinitiesNansAndSigns) {
  for (Case test : differential::ConstantOperandCases()) {
    const auto rounds = [](const kernel::Instruction& in) {
      return (in.type == Type::kF32 || in.type == Type::kF64) && in.op >= Op::kAdd &&
             in.op <= Op::kDiv;
    };
    if (std::ranges::none_of(test.kernel.instructions, rounds)) continue;
    // The first two edge values are the zeros, and each has one store.
    auto& code = test.kernel.instructions;
    int stores = 0;
    code.erase(std::ranges::find_if(
                   code, [&](const auto& in) { return in.op == Op::kStore && ++stores > 2; }),
               code.end());
    EXPECT_TRUE(Matches(test));
  }
}

TEST_P(Differential, EveryElementTypeLoadsAndStoresInEveryPattern) {
  for (const Case& test : Sample(differential::AccessCases(), 3)) EXPECT_TRUE(Matches(test));
}

TEST_P(Differential, AtomicsMatchTheInterpreterOrNeedAMissingFeature) {
  for (const Case& test : differential::AtomicCases()) {
    if (lacks_int64() && ByteSize(test.kernel.buffers[0].dtype) == 8) {
      EXPECT_EQ(Compare(test).code(), absl::StatusCode::kUnimplemented);
    } else {
      EXPECT_TRUE(Matches(test));
    }
  }
}

TEST_P(Differential, ReductionsOfEveryLengthMatchTheInterpreter) {
  for (const Case& test : Sample(differential::ReductionCases(), 7)) EXPECT_TRUE(Matches(test));
}

TEST_P(Differential, BranchesAndLoopsMatchTheInterpreter) {
  for (const char* optimise : {"1", "0"}) {  // A long kernel's HLSL is never optimised.
    ASSERT_NO_FATAL_FAILURE(Open(optimise));
    for (const Case& test : differential::StructureCases()) {
      if (test.kernel.index_bits == 64 && lacks_int64()) continue;
      EXPECT_TRUE(Matches(test));
    }
  }
}

TEST_P(Differential, RandomKernelsMatchTheInterpreter) {
  // A driver may round each of these its own way, and later operations would amplify that.
  constexpr Op kLooselyRounded[] = {Op::kMulAdd, Op::kSqrt};
  const auto seeds = differential::RandomCaseSeeds(RunsInFull() ? 200 : 30);
  ASSERT_TRUE(seeds.ok()) << seeds.status();
  for (uint32_t seed = seeds->first; seed < seeds->end; ++seed) {
    EXPECT_TRUE(Matches(differential::RandomCase(seed, kLooselyRounded))) << "seed " << seed;
  }
}

}  // namespace
}  // namespace ferrite::gpu
