#include "providers/gpu/probe.h"

#include <array>
#include <cmath>
#include <limits>

#include "core/kernel/builder.h"
#include "providers/gpu/context.h"

namespace ferrite::gpu {
namespace {

using kernel::Expr;
using Formulas = std::vector<Expr> (*)(kernel::Builder& builder, const Expr& a, const Expr& b);

// The first two of `numbers` are the operands. The results replace the rest.
Status Compute(std::unique_ptr<Backend> backend, DType dtype, std::span<std::byte> numbers,
               Formulas formulas) {
  const auto bytes = static_cast<int64_t>(numbers.size());
  kernel::Builder builder({1});
  const int bound = builder.AddBuffer(dtype, true);
  const Expr a = builder.Load(bound, 0);
  const Expr b = builder.Load(bound, 1);
  int position = 2;
  for (const Expr& result : formulas(builder, a, b)) builder.Store(bound, position++, result);
  FERRITE_ASSIGN(kernel::BuiltKernel built, builder.Finish());
  built.kernel.workgroup_size = 1;
  StepDispatches step;
  step.dispatches.push_back(
      {.kernel = std::move(built.kernel), .groups = {1}, .ranges = {{0, 0, bytes}}});
  GuardLoops(step.dispatches.back());

  Device device(std::move(backend), {});
  const Program program(device, {std::move(step)}, 0, 1);
  FERRITE_ASSIGN(const std::unique_ptr<Buffer> buffer, device.tensors.Allocate(bytes));
  FERRITE_TRY(device.transfers.Upload(*buffer, 0, numbers.data(), bytes));
  Context context(program);
  void* const handle = buffer.get();
  FERRITE_TRY(context.Submit({.struct_size = sizeof(ferrite_submission), .buffers = &handle}));
  FERRITE_TRY(context.Wait().status());
  return device.transfers.Download(*buffer, 0, numbers.data(), bytes);
}

}  // namespace

StatusOr<bool> ProbeFloat64(std::unique_ptr<Backend> backend) {
  // They have more digits, and a wider range, than a float32.
  constexpr double kA = 1.234567890123456e+100;
  constexpr double kB = 7.654321098765432e+95;
  std::array<double, 7> got = {kA, kB};
  const Status status =
      Compute(std::move(backend), DType::kFloat64, std::as_writable_bytes(std::span(got)),
              [](kernel::Builder&, const Expr& a, const Expr& b) -> std::vector<Expr> {
                return {a + b, a * b, a / b, Sqrt(a), Floor(a / b)};
              });
  if (absl::IsUnimplemented(status)) return false;
  FERRITE_TRY(status);
  const std::array expected = {
      kA, kB, kA + kB, kA * kB, kA / kB, std::sqrt(kA), std::floor(kA / kB)};
  for (size_t k = 0; k < got.size(); ++k) {
    const double error = std::abs(got[k] - expected[k]);
    if (std::isnan(error) || error > 2 * std::numeric_limits<double>::epsilon() * expected[k]) {
      return false;
    }
  }
  return true;
}

StatusOr<bool> ProbeFloatOrder(std::unique_ptr<Backend> backend) {
  // Rounding loses the last 1 of a + b, and of b * b, which is a + 2^13 + 1.
  constexpr float kA = 0x1p24F;
  constexpr float kB = 0x1p12F + 1;
  std::array<float, 5> got = {kA, kB};
  FERRITE_TRY(Compute(std::move(backend), DType::kFloat32, std::as_writable_bytes(std::span(got)),
                      [](kernel::Builder&, const Expr& a, const Expr& b) -> std::vector<Expr> {
                        return {(a + b) - a, b * b - a, (b + kA) - kA};
                      }));
  return got == std::array{kA, kB, 0x1p12F, 0x1p13F, 0x1p12F};
}

StatusOr<bool> ProbeLongLoops(std::unique_ptr<Backend> backend) {
  // Lavapipe 22 stops after 65,535. No compiler finds these powers without looping.
  constexpr uint32_t kRounds = 70'000;
  constexpr uint32_t kBase = 3;
  std::array<uint32_t, 3> got = {kRounds, kBase};
  const Status status =
      Compute(std::move(backend), DType::kUint32, std::as_writable_bytes(std::span(got)),
              [](kernel::Builder& builder, const Expr& rounds, const Expr& base) {
                return builder.Fold(Convert(rounds, kernel::Type::kIndex), {base},
                                    [&](const Expr&, const std::vector<Expr>& power) {
                                      return std::vector{power[0] * base};
                                    });
              });
  if (absl::IsUnimplemented(status)) return false;
  FERRITE_TRY(status);
  uint32_t expected = kBase;
  for (uint32_t round = 0; round < kRounds; ++round) expected *= kBase;
  if (got[2] == expected) return true;
  return Unsupported("the device's driver gives a wrong result for a loop of ", kRounds, " rounds");
}

StatusOr<bool> Verdict::Get(Probe probe, const Opener& open) {
  const std::lock_guard lock(mutex_);
  if (!answer_) {
    FERRITE_ASSIGN(std::unique_ptr<Backend> backend, open());
    FERRITE_ASSIGN(answer_, probe(std::move(backend)));
  }
  return answer_ == true;
}

Status CapabilityProbes::Correct(Capabilities& device, DeviceClass real_class,
                                 const Verdict::Opener& open) {
  if (bool& float64 = device.features.float64) {
    FERRITE_ASSIGN(float64, float64_.Get(ProbeFloat64, open));
  }
  if (real_class == DeviceClass::kSoftware) {
    FERRITE_ASSIGN(const bool finishes, long_loops_.Get(ProbeLongLoops, open));
    device.cuts_long_loops = !finishes;
  }
  return OkStatus();
}

}  // namespace ferrite::gpu
