#include "core/kernel/legalise.h"

#include "core/kernel/legalise/passes.h"
#include "core/kernel/legalise/rewriter.h"

namespace ferrite::kernel {
namespace {

// Refuses what no pass can rewrite.
Status CheckPossible(const Kernel& kernel, const Features& features, bool soft_float64) {
  if (kernel.index_bits == 64 && !features.int64)
    return Unsupported("a tensor this large needs 64-bit integers, which the device lacks");
  for (const Instruction& in : kernel.instructions) {
    const bool is_long = legalise::IsLong(in.type);
    if (IsAtomic(in.op) && is_long && !(features.int64 && features.int64_atomics))
      return Unsupported("the kernel needs 64-bit atomics, which the device lacks");
    if (in.op == Op::kAccumulator &&
        (is_long ? !features.int64 : in.type == Type::kF64 && soft_float64)) {
      return Unsupported("the device has no ", TypeName(in.type), " for an accumulator");
    }
  }
  return OkStatus();
}

}  // namespace

StatusOr<Kernel> Legalise(const Kernel& kernel, const Features& features) {
  const bool soft_float64 = !features.float64 || !features.int64;
  FERRITE_TRY(CheckPossible(kernel, features, soft_float64));
  Kernel result = legalise::SerialiseLoops(kernel);
  result = legalise::WidenStorage(result, features);
  result = legalise::DefineCornerCases(result);
  if (!features.exact_division) result = legalise::RoundDivisions(result);
  if (!features.float64) result = legalise::RollFloat64(result);
  if (soft_float64) result = legalise::SoftenFloat64(result, features.float64);
  if (!features.int64) result = legalise::SplitInt64(result);
  if (const Status status = Verify(result); !status.ok())
    return Internal("mistake in a legalised kernel: ", status.message());
  return result;
}

}  // namespace ferrite::kernel
