#include "core/graph/model.h"

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"

namespace ferrite {

std::string Describe(const Port& port) {
  std::string type(Name(port.dtype));
  if (port.kind == ValueKind::kMap) {
    return absl::StrCat("map<", type, ",", std::string(Name(port.element->dtype)), ">");
  }
  if (port.element != nullptr) {
    const char* kind = port.kind == ValueKind::kSequence ? "sequence<" : "optional<";
    return absl::StrCat(kind, Describe(*port.element), ">");
  }
  if (!port.shape) return absl::StrCat(type, "[...]");
  const auto append = [](std::string* text, const DeclaredDim& dim) {
    *text += dim.size >= 0 ? absl::StrCat(dim.size) : (dim.name.empty() ? "?" : dim.name);
  };
  return absl::StrCat(type, "[", absl::StrJoin(*port.shape, ",", append), "]");
}

}  // namespace ferrite
