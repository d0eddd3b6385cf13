#include "providers/differential/outcome.h"

#include <algorithm>
#include <cstring>

#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "core/kernel/weak_device.h"

namespace ferrite::differential {
namespace {

using kernel::Bits;
using kernel::Kernel;

Outcome Interpreted(const Kernel& kernel, const Launch& launch) {
  Outcome outcome = Initial(kernel, launch);
  std::vector<void*> addresses;
  for (auto& bytes : outcome.buffers) addresses.push_back(bytes.data());
  outcome.fault = Interpret(kernel, {launch.grid, launch.parameters, addresses});
  return outcome;
}

// First the exact outcome, then that with denormals flushed, then any others.
std::vector<Outcome> Permitted(const Kernel& kernel, const Launch& launch) {
  const auto has = [&](kernel::Op op) {
    return std::ranges::count(kernel.instructions, op, &kernel::Instruction::op) != 0;
  };
  std::vector<kernel::Weaknesses> devices = {{.flushes_denormals = true}};
  if (has(kernel::Op::kMulAdd)) {
    devices.insert(devices.end(),
                   {{.unfused = true}, {.flushes_denormals = true, .unfused = true}});
  }
  if (has(kernel::Op::kSqrt)) {
    for (int error : {-2, -1, 1, 2}) devices.push_back({.root_error = error});
  }
  std::vector<Outcome> outcomes = {Interpreted(kernel, launch)};
  for (const auto& device : devices) {
    outcomes.push_back(Interpreted(OnWeakDevice(kernel, device), launch));
  }
  return outcomes;
}

std::string FaultText(const std::optional<kernel::Fault>& fault) {
  return fault ? absl::StrCat("check ", fault->check, " to fail on ", fault->value) : "no fault";
}

std::string ElementText(DType dtype, Bits bits) {
  const int spare = 64 - 8 * static_cast<int>(ByteSize(dtype));
  if (IsFloat(dtype)) return absl::StrFormat("%.*g", spare == 0 ? 17 : 9, RealValue(dtype, bits));
  const uint64_t raised = static_cast<uint64_t>(bits) << spare;
  return IsSigned(dtype) ? absl::StrCat(static_cast<int64_t>(raised) >> spare)
                         : absl::StrCat(raised >> spare);
}

std::string Place(const Case& test, const Launch& launch, size_t buffer, size_t element) {
  if (!test.pointwise) return absl::StrCat("in element ", element, " of buffer ", buffer);
  std::vector<std::string> operands;
  for (size_t k = 0; !test.kernel.buffers[k].written; ++k) {
    operands.push_back(ElementText(test.kernel.buffers[k].dtype, launch.buffers[k][element]));
  }
  return absl::StrCat("for ", absl::StrJoin(operands, " and "));
}

}  // namespace

Outcome Initial(const Kernel& kernel, const Launch& launch) {
  Outcome outcome;
  for (size_t buffer = 0; buffer < launch.buffers.size(); ++buffer) {
    const size_t size = ByteSize(kernel.buffers[buffer].dtype);
    auto& bytes = outcome.buffers.emplace_back(launch.buffers[buffer].size() * size);
    for (size_t k = 0; k * size < bytes.size(); ++k) {
      std::memcpy(&bytes[k * size], &launch.buffers[buffer][k], size);
    }
  }
  return outcome;
}

Status CheckOutcome(const Case& test, const Launch& launch, const Outcome& actual) {
  const std::vector<Outcome> permitted = Permitted(test.kernel, launch);
  if (FaultText(actual.fault) != FaultText(permitted[0].fault)) {
    return Internal("expected ", FaultText(permitted[0].fault), ", got ", FaultText(actual.fault));
  }
  for (size_t buffer = 0; buffer < actual.buffers.size(); ++buffer) {
    const DType dtype = test.kernel.buffers[buffer].dtype;
    for (size_t k = 0; k < launch.buffers[buffer].size(); ++k) {
      const auto element = [&](const Outcome& outcome) {
        Bits bits = 0;
        std::memcpy(&bits, &outcome.buffers[buffer][k * ByteSize(dtype)], ByteSize(dtype));
        return bits;
      };
      const auto agrees = [&](const Outcome& outcome, Bits got) {
        return Agree(dtype, element(outcome), got, test.either_zero);
      };
      const Bits got = element(actual);
      // A device that compares denormals as zeros may still pass one on as a minimum.
      const bool is_denormal = dtype == DType::kFloat32 && (got & 0x7F800000) == 0;
      if (test.either_zero && is_denormal && agrees(permitted[1], 0)) continue;
      if (std::ranges::none_of(permitted, [&](const Outcome& one) { return agrees(one, got); })) {
        return Internal(Place(test, launch, buffer, k), ", expected ",
                        ElementText(dtype, element(permitted[0])), ", got ",
                        ElementText(dtype, got));
      }
    }
  }
  return OkStatus();
}

}  // namespace ferrite::differential
