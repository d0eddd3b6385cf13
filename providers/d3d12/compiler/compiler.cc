#include "providers/d3d12/compiler/compiler.h"

#include "absl/strings/match.h"
#include "absl/strings/str_split.h"
#include "core/base/checksum.h"
#include "core/base/mapped_file.h"

namespace ferrite::hlsl {

StatusOr<std::string> IdentityOf(const std::string& path) {
  const StatusOr<MappedFile> file = MappedFile::Open(path);
  if (!file.ok()) return Missing(file.status().message());
  return absl::StrCat(absl::Hex(Checksum(file->bytes())));
}

Status Missing(std::string_view cause) {
  return absl::UnavailableError(
      absl::StrCat("the HLSL compiler, d3dcompiler_47.dll, is missing: ", cause));
}

Status Rejected(std::string_view messages) {
  std::string errors;
  for (const std::string_view line : absl::StrSplit(messages, absl::ByAnyChar({"\n\0", 2}))) {
    if (!line.empty() && !absl::StrContains(line, "warning")) absl::StrAppend(&errors, "\n", line);
  }
  return Internal("the HLSL compiler rejected a shader:", errors);
}

}  // namespace ferrite::hlsl
