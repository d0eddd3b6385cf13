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

bool MayHold(ValueKind outer, ValueKind inner) {
  return inner == ValueKind::kTensor ||
         (outer == ValueKind::kSequence && inner == ValueKind::kMap) ||
         (outer == ValueKind::kOptional && inner != ValueKind::kOptional);
}

Status CheckComplete(const Port& input) {
  for (const Port* port = &input; port != nullptr; port = port->element.get()) {
    const bool needs_dtype = port->kind == ValueKind::kTensor || port->kind == ValueKind::kMap;
    if (needs_dtype && port->dtype == DType::kUndefined) {
      return Invalid("input '", input.name, "' has no type");
    }
    if (port->shape && port->shape->size() > kMaxRank) {
      return Exhausted("input '", input.name, "' has rank ", port->shape->size(),
                       ", above the limit of ", kMaxRank);
    }
  }
  return OkStatus();
}

}  // namespace ferrite
