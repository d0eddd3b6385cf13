#pragma once

#include <memory>
#include <string>
#include <string_view>

#include "core/base/status.h"

namespace ferrite::hlsl {

// Turns what Emit writes into bytecode. Many threads may compile at once.
class Compiler {
 public:
  virtual ~Compiler() = default;

  // Differs between versions of the compiler.
  virtual std::string Identity() const = 0;
  virtual StatusOr<std::string> Compile(std::string_view source, bool optimise) = 0;
};

// Microsoft's d3dcompiler_47.dll. Windows has its own. Elsewhere FERRITE_HLSL_COMPILER names the
// file, which runs in helper processes under the `wine` on PATH. A failure is Unavailable.
StatusOr<std::unique_ptr<Compiler>> OpenCompiler();

// For the implementations. The first is a digest of the compiler's file.
StatusOr<std::string> IdentityOf(const std::string& path);
Status Missing(std::string_view cause);
Status Rejected(std::string_view messages);

}  // namespace ferrite::hlsl
