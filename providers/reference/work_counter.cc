#include "providers/reference/work_counter.h"

#include "core/kernel/legalise/passes.h"
#include "core/kernel/legalise/rewriter.h"

namespace ferrite::reference {

kernel::Kernel CountingWork(const kernel::Kernel& kernel) {
  using kernel::Op;
  using kernel::Type;
  // A reducing loop may not write memory.
  const kernel::Kernel serial = kernel::legalise::SerialiseLoops(kernel);
  kernel::legalise::Rewriter out(serial);
  out.buffers().push_back({DType::kUint64, true});
  return out.Run([&](const kernel::Instruction& in, kernel::ValueIndex at) {
    if (at == 0 || in.op == Op::kEnd) {
      out.Emit(Op::kAtomicAdd, Type::kU64,
               {out.Constant(Type::kIndex, 0), out.Constant(Type::kU64, 1)},
               std::ssize(serial.buffers));
    }
    return out.Copy(in);
  });
}

}  // namespace ferrite::reference
