#include "providers/d3d12/compiler/bundle.h"

#include "absl/strings/numbers.h"
#include "absl/strings/str_split.h"
#include "core/base/checksum.h"
#include "providers/d3d12/compiler/cache.h"

// Saved, a bundle has for each shader its digest, its size and its bytecode, with spaces between.
namespace ferrite::hlsl {

ShaderBundle::ShaderBundle(std::string_view saved) {
  while (true) {
    const std::vector<std::string_view> parts = absl::StrSplit(saved, absl::MaxSplits(' ', 2));
    size_t size = 0;
    if (parts.size() < 3 || !absl::SimpleAtoi(parts[1], &size) || size > parts[2].size()) return;
    by_digest_[std::string(parts[0])] = {std::string(parts[2].substr(0, size))};
    saved = parts[2].substr(size);
  }
}

StatusOr<std::string> ShaderBundle::Compile(const ShaderCache& cache, std::string_view source,
                                            bool optimise) {
  const std::string digest =
      ferrite::Digest(std::as_bytes(std::span(source))) + (optimise ? "o" : "");
  if (const std::lock_guard lock(mutex_); by_digest_.contains(digest)) {
    Shader& known = by_digest_[digest];
    known.used = true;
    return known.bytecode;
  }
  FERRITE_ASSIGN(std::string bytecode, cache.Compile(source, optimise));
  const std::lock_guard lock(mutex_);
  by_digest_.insert_or_assign(digest, Shader{bytecode, true});
  return bytecode;
}

void ShaderBundle::AddUsed(const ShaderBundle& other) {
  const std::scoped_lock lock(mutex_, other.mutex_);
  for (const auto& entry : other.by_digest_) {
    if (entry.second.used) by_digest_.insert(entry);
  }
}

std::string ShaderBundle::Save() const {
  const std::lock_guard lock(mutex_);
  std::string saved;
  for (const auto& [digest, shader] : by_digest_) {
    absl::StrAppend(&saved, digest, " ", shader.bytecode.size(), " ", shader.bytecode);
  }
  return saved;
}

}  // namespace ferrite::hlsl
