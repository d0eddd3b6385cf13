#include "providers/cpu/processor.h"

#include <asmjit/core.h>

#include <algorithm>
#include <string_view>

#include "absl/strings/ascii.h"
#include "absl/strings/str_join.h"

namespace ferrite::cpu {

std::string ProcessorName() {
  return std::string(absl::StripAsciiWhitespace(asmjit::CpuInfo::host().brand()));
}

bool ProcessorHas(const Isa& isa) {
  const auto& features = asmjit::CpuInfo::host().features().x86();
  if (!features.hasAVX2() || !features.hasFMA() || !features.hasF16C()) return false;
  if (isa.lanes < kAvx512.lanes) return !isa.vnni || features.hasAVX_VNNI();
  return features.hasAVX512_F() && features.hasAVX512_BW() && features.hasAVX512_DQ() &&
         features.hasAVX512_VL() && (!isa.vnni || features.hasAVX512_VNNI());
}

bool DenormalsAreSlow() {
  static const bool slow = !asmjit::CpuInfo::host().isVendor("AMD");
  return slow;
}

StatusOr<Isa> ChooseIsa(const char* max_isa) {
  const std::string_view cap = max_isa && *max_isa ? max_isa : kIsas.back().name;
  const auto last = std::ranges::find(kIsas.rbegin(), kIsas.rend(), cap, &Isa::name);
  if (last == kIsas.rend()) {
    const auto name = [](std::string* text, const Isa& isa) { text->append(isa.name); };
    return Invalid("option 'max_isa': expected one of ", absl::StrJoin(kIsas, ", ", name),
                   ", got '", max_isa, "'");
  }
  const auto best = std::find_if(last, kIsas.rend(), ProcessorHas);
  if (best != kIsas.rend()) return *best;
  return absl::UnavailableError(
      absl::StrCat("the CPU provider needs AVX2, FMA and F16C, which this processor (",
                   ProcessorName(), ") lacks"));
}

}  // namespace ferrite::cpu
