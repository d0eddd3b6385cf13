// The compiler, in this process.

#include "core/base/path.h"
#include "core/base/shared_library.h"
#include "providers/d3d12/compiler/compiler.h"
#include "providers/d3d12/compiler/d3dcompile.h"

namespace ferrite::hlsl {
namespace {

class SystemCompiler final : public Compiler {
 public:
  SystemCompiler(pD3DCompile compile, std::string identity)
      : compile_(compile), identity_(std::move(identity)) {}

  std::string Identity() const override { return identity_; }

  StatusOr<std::string> Compile(std::string_view source, bool optimise) override {
    Compiled compiled = CallCompiler(compile_, source, optimise);
    if (!compiled.succeeded) return Rejected(compiled.bytes);
    return std::move(compiled.bytes);
  }

 private:
  pD3DCompile compile_;
  std::string identity_;
};

// The file that holds a function. An application may have loaded its own copy before us.
std::string FileOf(pD3DCompile function) {
  constexpr DWORD kLongestPath = 32768;
  HMODULE module = nullptr;
  GetModuleHandleExW(
      GET_MODULE_HANDLE_EX_FLAG_FROM_ADDRESS | GET_MODULE_HANDLE_EX_FLAG_UNCHANGED_REFCOUNT,
      reinterpret_cast<const wchar_t*>(function), &module);
  std::wstring path(kLongestPath, L'\0');
  path.resize(GetModuleFileNameW(module, path.data(), kLongestPath));
  return PathToUtf8(path);
}

}  // namespace

StatusOr<std::unique_ptr<Compiler>> OpenCompiler() {
  StatusOr<SharedLibrary> library = SharedLibrary::OpenSystem("d3dcompiler_47.dll");
  if (!library.ok()) return Missing(library.status().message());
  const auto compile = library->Find<pD3DCompile>("D3DCompile");
  if (compile == nullptr) return Missing("the system's file of that name has no D3DCompile");
  FERRITE_ASSIGN(std::string identity, IdentityOf(FileOf(compile)));
  return std::make_unique<SystemCompiler>(compile, std::move(identity));
}

}  // namespace ferrite::hlsl
