// This file also defines the identifiers of the interfaces.
#define INITGUID

#include "providers/d3d12/api.h"

namespace ferrite::d3d12 {
namespace {

std::string Code(HRESULT result) {
  return absl::StrCat("0x", absl::Hex(static_cast<uint32_t>(result), absl::kZeroPad8));
}

// Null for a result that is not about removal.
const char* CauseOfRemoval(HRESULT result) {
  switch (static_cast<uint32_t>(result)) {
    case 0x887A0005:
      return "it was unplugged or disabled, or its driver was replaced";
    case 0x887A0006:
      return "it hung, and the watchdog reset it";
    case 0x887A0007:
      return "it was reset";
    case 0x887A0020:
      return "its driver failed";
    default:
      return nullptr;
  }
}

}  // namespace

Status ToStatus(HRESULT result, std::string_view action) {
  if (SUCCEEDED(result)) return OkStatus();
  if (CauseOfRemoval(result) != nullptr) return Removed(result, action);
  if (result == E_OUTOFMEMORY) return Exhausted("cannot ", action, ": out of device memory");
  return Internal("cannot ", action, ": Direct3D 12 gave error ", Code(result));
}

Status Removed(HRESULT reason, std::string_view action) {
  const char* cause = CauseOfRemoval(reason);
  return absl::UnavailableError(
      absl::StrCat("cannot ", action, ": the Direct3D 12 device was removed (",
                   cause != nullptr ? cause : absl::StrCat("error ", Code(reason)),
                   "); release its sessions, and create a new one"));
}

}  // namespace ferrite::d3d12
