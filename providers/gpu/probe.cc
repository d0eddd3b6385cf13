#include "providers/gpu/probe.h"

#include <array>
#include <cmath>
#include <limits>

#include "core/kernel/builder.h"
#include "providers/gpu/context.h"

namespace ferrite::gpu {
namespace {

// The first two are the operands. They have more digits, and a wider range, than a float32.
using Numbers = std::array<double, 7>;
constexpr double kA = 1.234567890123456e+100;
constexpr double kB = 7.654321098765432e+95;

StatusOr<Step> ProbeStep() {
  kernel::Builder builder({1});
  const int buffer = builder.AddBuffer(DType::kFloat64, true);
  const kernel::Expr a = builder.Load(buffer, 0);
  const kernel::Expr b = builder.Load(buffer, 1);
  int position = 2;
  for (const kernel::Expr& result : {a + b, a * b, a / b, Sqrt(a), Floor(a / b)}) {
    builder.Store(buffer, position++, result);
  }
  FERRITE_ASSIGN(kernel::BuiltKernel built, builder.Finish());
  built.kernel.workgroup_size = 1;
  Step step;
  step.work.dispatches.push_back({.kernel = std::move(built.kernel),
                                  .groups = {1},
                                  .ranges = {{0, 0, int64_t{sizeof(Numbers)}}}});
  return step;
}

}  // namespace

StatusOr<bool> ProbeFloat64(std::unique_ptr<Backend> backend) {
  Device device(std::move(backend), {});
  FERRITE_ASSIGN(Step step, ProbeStep());
  const Program program(device, {std::move(step)}, 0, 1);
  Numbers got = {kA, kB};
  FERRITE_ASSIGN(const std::unique_ptr<Buffer> buffer, device.tensors.Allocate(sizeof(got)));
  FERRITE_TRY(device.transfers.Upload(*buffer, 0, got.data(), sizeof(got)));
  Context context(program);
  void* const handle = buffer.get();
  FERRITE_TRY(context.Submit({.struct_size = sizeof(ferrite_submission), .buffers = &handle}));
  FERRITE_TRY(context.Wait().status());
  FERRITE_TRY(device.transfers.Download(*buffer, 0, got.data(), sizeof(got)));

  const Numbers expected = {kA, kB, kA + kB, kA * kB, kA / kB, std::sqrt(kA), std::floor(kA / kB)};
  for (size_t k = 0; k < got.size(); ++k) {
    const double error = std::abs(got[k] - expected[k]);
    if (std::isnan(error) || error > 2 * std::numeric_limits<double>::epsilon() * expected[k]) {
      return false;
    }
  }
  return true;
}

}  // namespace ferrite::gpu
