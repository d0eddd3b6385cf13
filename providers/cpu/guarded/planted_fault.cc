#include "providers/cpu/guarded/planted_fault.h"

#include <climits>
#include <cstdlib>
#include <thread>

#include "core/kernel/kernel.h"

namespace ferrite::cpu::guarded {
namespace {

// The variables are volatile so that the compiler neither sees a fault nor removes it.
void CommitFaultForSanitizers() {
  volatile int number = INT_MAX;
  if (IsPlanted("signed-overflow")) number = number + 1;
  if (IsPlanted("use-after-free")) {
    int* volatile block = new int();
    delete block;
    number = *block;
  }
  if (IsPlanted("leak")) {
    // On a thread that ends, so that no stack keeps the address.
    const std::jthread loser([] { [[maybe_unused]] const int* volatile block = new int(); });
  }
  if (IsPlanted("race")) {
    const std::jthread rival([&] { number = 1; });
    number = 2;
  }
}

}  // namespace

bool IsPlanted(std::string_view name) {
  const char* planted = std::getenv("FERRITE_PLANTED_FAULT");
  return planted != nullptr && planted == name;
}

void PlantFault(const abi::Program& program, const abi::Step& step) {
  CommitFaultForSanitizers();
  const abi::Launch* launch = step.work_as_Launch();
  if (IsPlanted("overrun") && launch != nullptr && launch->grid()->size() > 0) {
    const abi::Size& last = **launch->grid()->rbegin();
    const_cast<abi::Size&>(last) = {last.value() + 1, last.slot()};
  }
  const abi::Native* native = step.work_as_Native();
  if (IsPlanted("wrong-epilogue") && native != nullptr && native->epilogue() != nullptr) {
    const abi::Kernel& epilogue = *program.kernels()->Get(native->epilogue()->kernel());
    for (const abi::Instruction* old : *epilogue.instructions()) {
      if (static_cast<kernel::Op>(old->op()) != kernel::Op::kAdd) continue;
      if (static_cast<kernel::Type>(old->type()) != kernel::Type::kF32) continue;
      const_cast<abi::Instruction&>(*old) = {
          0, old->a(), old->b(), old->c(), static_cast<uint8_t>(kernel::Op::kSub), old->type()};
    }
  }
}

}  // namespace ferrite::cpu::guarded
