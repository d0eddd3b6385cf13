#include "core/plugin/host.h"

#include <algorithm>
#include <cstring>
#include <memory>
#include <new>
#include <string>
#include <utility>

struct ferrite_provider_error {
  int32_t code;
  std::unique_ptr<const std::string> message;
};

namespace ferrite::plugin {
namespace {

// For when not even an error can be allocated.
constinit const ferrite_provider_error kNoMemoryForError = {FERRITE_PROVIDER_OUT_OF_MEMORY,
                                                            nullptr};

ferrite_provider_error* MakeError(int32_t code, const char* message) noexcept try {
  return new ferrite_provider_error{
      code, std::make_unique<std::string>(message != nullptr ? message : "no reason was given")};
} catch (const std::bad_alloc&) {
  return const_cast<ferrite_provider_error*>(&kNoMemoryForError);
}

constexpr ferrite_host kHost = {sizeof(ferrite_host), FERRITE_PROVIDER_ABI_MAJOR,
                                FERRITE_PROVIDER_ABI_MINOR, MakeError};

absl::StatusCode StatusCodeOf(int32_t code) {
  switch (code) {
    case FERRITE_PROVIDER_INVALID:
      return absl::StatusCode::kInvalidArgument;
    case FERRITE_PROVIDER_UNSUPPORTED:
      return absl::StatusCode::kUnimplemented;
    case FERRITE_PROVIDER_OUT_OF_MEMORY:
      return absl::StatusCode::kResourceExhausted;
    case FERRITE_PROVIDER_UNAVAILABLE:
      return absl::StatusCode::kUnavailable;
    case FERRITE_PROVIDER_CANCELLED:
      return absl::StatusCode::kCancelled;
    default:
      return absl::StatusCode::kInternal;
  }
}

Status CheckRequiredEntries(const ferrite_provider& table) {
  const bool host_memory = !table.allocate && !table.release_buffer && !table.upload &&
                           !table.download && !table.import_buffer;
  const std::pair<const char*, bool> entries[] = {
      {"name", table.name},
      {"count_devices", table.count_devices},
      {"describe_device", table.describe_device},
      {"open", table.open},
      {"close", table.close},
      {"compile", table.compile},
      {"release_program", table.release_program},
      {"allocate", host_memory || table.allocate},
      {"release_buffer", host_memory || table.release_buffer},
      {"upload", host_memory || table.upload},
      {"download", host_memory || table.download},
      {"create_context", table.create_context},
      {"release_context", table.release_context},
      {"submit", table.submit},
      {"wait", table.wait},
  };
  for (const auto& [name, present] : entries) {
    if (!present) return Invalid("the provider's table lacks '", name, "'");
  }
  return OkStatus();
}

}  // namespace

const ferrite_host& Host() { return kHost; }

Status TakeError(const ferrite_provider& table, ferrite_provider_error* error) {
  if (error == nullptr) return OkStatus();
  if (error == &kNoMemoryForError) return Exhausted("out of memory");
  const std::unique_ptr<ferrite_provider_error> owned(error);
  return Status(StatusCodeOf(owned->code),
                absl::StrCat("provider '", table.name, "': ", *owned->message));
}

StatusOr<ferrite_provider> AdoptTable(const ferrite_provider& theirs) {
  ferrite_provider table = {};
  std::memcpy(&table, &theirs, std::min(theirs.struct_size, sizeof(table)));
  table.struct_size = sizeof(table);
  if (table.abi_major != FERRITE_PROVIDER_ABI_MAJOR) {
    return Unsupported("the provider was built for version ", table.abi_major,
                       " of the provider ABI, and this Ferrite has version ",
                       FERRITE_PROVIDER_ABI_MAJOR);
  }
  FERRITE_TRY(CheckRequiredEntries(table));
  return table;
}

}  // namespace ferrite::plugin
