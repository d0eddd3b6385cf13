#include <algorithm>
#include <map>

#include "apps/onnx-run/conform/checks.h"
#include "providers/differential/cases.h"
#include "providers/differential/outcome.h"

namespace ferrite::conform {
namespace {

using differential::Case;

// Each buffer lies between this many bytes that must not change.
constexpr int64_t kMargin = 64;
constexpr char kMarginByte = 0x5A;
constexpr uint32_t kRandomKernels = 40;

// Its sizes are the grid, the parameters and the bytes of each buffer, in that order.
ProgramSpec SingleLaunch(const Case& test) {
  const differential::Launch& typical = test.launches[0];
  ProgramSpec spec = {{test.kernel}, {StepSpec()}};
  StepSpec& step = spec.steps[0];
  for (const int64_t size : typical.grid) step.grid.emplace_back(size, spec.size_count++);
  for (int k = 0; k < test.kernel.parameter_count; ++k) {
    step.parameters.emplace_back(typical.parameters[k], spec.size_count++);
  }
  for (const std::vector<char>& bytes : Initial(test.kernel, typical).buffers) {
    step.bindings.emplace_back(Fixed(kMargin), abi::Size(std::ssize(bytes), spec.size_count++),
                               spec.buffer_count++);
  }
  return spec;
}

StatusOr<differential::Outcome> RunLaunch(plugin::Device& device, plugin::Context& context,
                                          const Case& test, const differential::Launch& launch) {
  differential::Outcome outcome = Initial(test.kernel, launch);
  std::vector<int64_t> sizes = launch.grid;
  std::copy_n(launch.parameters.begin(), test.kernel.parameter_count, std::back_inserter(sizes));
  for (std::vector<char>& bytes : outcome.buffers) {
    sizes.push_back(std::ssize(bytes));
    bytes.insert(bytes.begin(), kMargin, kMarginByte);
    bytes.insert(bytes.end(), kMargin, kMarginByte);
  }
  FERRITE_ASSIGN(const ferrite_fault fault, RunOnce(device, context, sizes, outcome.buffers));
  if (fault.step >= 0) outcome.fault = {fault.check, fault.value};
  for (size_t k = 0; k < outcome.buffers.size(); ++k) {
    std::vector<char>& bytes = outcome.buffers[k];
    if (std::count(bytes.begin(), bytes.begin() + kMargin, kMarginByte) != kMargin ||
        std::count(bytes.end() - kMargin, bytes.end(), kMarginByte) != kMargin) {
      return Internal("it wrote outside the binding of buffer ", k);
    }
    bytes = std::vector(bytes.begin() + kMargin, bytes.end() - kMargin);
  }
  return outcome;
}

// The language lets a provider refuse 64-bit indices and 64-bit atomics.
bool MayBeRefused(const kernel::Kernel& kernel) {
  return kernel.index_bits == 64 ||
         std::ranges::any_of(kernel.instructions, [&](const kernel::Instruction& in) {
           return kernel::IsAtomic(in.op) && ByteSize(kernel.buffers[in.immediate].dtype) == 8;
         });
}

Status CheckCase(plugin::Device& device, const Case& test) {
  const std::vector<uint8_t> steps = SingleLaunch(test).Write();
  const StatusOr<std::shared_ptr<const plugin::Program>> program = device.Compile(steps);
  if (absl::IsUnimplemented(program.status()) && MayBeRefused(test.kernel))
    return Skipped(program.status().message());
  FERRITE_TRY(program.status());
  for (const differential::Launch& launch : test.launches) {
    FERRITE_ASSIGN(const std::unique_ptr<plugin::Context> context, (*program)->NewContext());
    FERRITE_ASSIGN(const differential::Outcome outcome, RunLaunch(device, *context, test, launch));
    FERRITE_TRY(CheckOutcome(test, launch, outcome));
  }
  return OkStatus();
}

// Simple ones first, so that the first failure is the likeliest cause of the others.
std::vector<Case> KernelCases() {
  std::vector<Case> cases;
  // The steps share no factor with the number of variants, so the samples run through them all.
  const auto add = [&](std::vector<Case> more, size_t one_in = 1) {
    for (size_t k = 0; k < more.size(); k += one_in) cases.push_back(std::move(more[k]));
  };
  add(differential::ConstantCases());
  add(differential::NarrowIndexOperationCases());
  add(differential::AccessCases(), 3);
  add(differential::RoundingCases());
  add(differential::AtomicCases());
  add(differential::StructureCases());
  add(differential::ReductionCases(), 5);
  // A provider may round each of these its own way, and later operations would amplify that.
  constexpr kernel::Op kLooselyRounded[] = {kernel::Op::kMulAdd, kernel::Op::kSqrt};
  for (uint32_t seed = 0; seed < kRandomKernels; ++seed) {
    Case& test = cases.emplace_back(differential::RandomCase(seed, kLooselyRounded));
    test.kernel.index_bits = 32;
    test.name = absl::StrCat("random kernel ", seed);
  }
  return cases;
}

}  // namespace

void CheckKernels(plugin::Device& device, Report& report) {
  const std::vector<Case> cases = KernelCases();
  std::map<std::string, std::vector<const Case*>> variants;
  for (const Case& test : cases) variants[test.name].push_back(&test);
  for (const Case& first : cases) {
    if (variants[first.name].front() != &first) continue;
    report.Check("kernels", first.name, [&]() -> Status {
      for (const Case* test : variants[first.name]) {
        const Status status = CheckCase(device, *test);
        if (status.ok()) continue;
        if (absl::IsFailedPrecondition(status) || !report.verbose()) return status;
        return Internal(status.message(), ", in\n", ToText(test->kernel));
      }
      return OkStatus();
    });
  }
}

}  // namespace ferrite::conform
