#include "providers/gpu/application.h"

namespace ferrite::gpu {

Status CheckDescription(const void* description, std::string_view type, size_t size) {
  struct Start {
    size_t struct_size;
    const char* type;
  };
  const Start& given = *static_cast<const Start*>(description);
  const bool has_type = given.struct_size >= sizeof(Start) && given.type != nullptr;
  if (has_type && given.type != type) {
    return Invalid("expected a struct whose type is '", type, "', got '", given.type, "'");
  }
  if (!has_type || given.struct_size < size) {
    return Invalid("expected a struct whose struct_size is ", size, " and whose type is '", type,
                   "'; set both");
  }
  const std::string_view all(static_cast<const char*>(description), given.struct_size);
  if (all.find_first_not_of('\0', size) == std::string_view::npos) return OkStatus();
  return Unsupported("'", type, "' sets a field that this version of Ferrite does not have");
}

}  // namespace ferrite::gpu
