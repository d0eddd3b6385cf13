#include "providers/cpu/processor.h"

#include <asmjit/core.h>

#include <string_view>

#include "absl/strings/ascii.h"

namespace ferrite::cpu {

std::string ProcessorName() {
  return std::string(absl::StripAsciiWhitespace(asmjit::CpuInfo::host().brand()));
}

StatusOr<Isa> ChooseIsa(const char* max_isa) {
  const std::string_view cap = max_isa == nullptr ? "" : max_isa;
  if (!cap.empty() && cap != kAvx2.name && cap != kAvx512.name) {
    return Invalid("option 'max_isa': expected avx2 or avx512, got '", max_isa, "'");
  }
  const auto& features = asmjit::CpuInfo::host().features().x86();
  if (!features.hasAVX2() || !features.hasFMA() || !features.hasF16C()) {
    return absl::UnavailableError(
        absl::StrCat("the CPU provider needs AVX2, FMA and F16C, which this processor (",
                     ProcessorName(), ") lacks; the provider 'reference' runs anywhere, slowly"));
  }
  const bool has_avx512 = features.hasAVX512_F() && features.hasAVX512_BW() &&
                          features.hasAVX512_DQ() && features.hasAVX512_VL();
  return has_avx512 && cap != kAvx2.name ? kAvx512 : kAvx2;
}

}  // namespace ferrite::cpu
