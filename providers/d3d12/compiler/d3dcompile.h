#pragma once

#include <d3dcompiler.h>

#include <memory>
#include <string>
#include <string_view>

// The one call to d3dcompiler_47.dll, for the Windows plugin and for the Linux plugin's helper.
namespace ferrite::hlsl {

struct Compiled {
  bool succeeded = false;
  std::string bytes;  // The bytecode, or else the compiler's messages.
};

// Cached bytecode depends on these flags: change the version in cache.cc along with them.
inline Compiled CallCompiler(pD3DCompile compile, std::string_view source, bool optimise) {
  const UINT flags = D3DCOMPILE_IEEE_STRICTNESS |
                     (optimise ? D3DCOMPILE_OPTIMIZATION_LEVEL0 : D3DCOMPILE_SKIP_OPTIMIZATION);
  ID3DBlob* code = nullptr;
  ID3DBlob* messages = nullptr;
  Compiled result;
  result.succeeded = SUCCEEDED(compile(source.data(), source.size(), "kernel", nullptr, nullptr,
                                       "main", "cs_5_0", flags, 0, &code, &messages));
  using Owner = std::unique_ptr<ID3DBlob, void (*)(ID3DBlob*)>;
  const auto release = [](ID3DBlob* blob) { blob->Release(); };
  const Owner owners[] = {Owner(code, release), Owner(messages, release)};
  if (ID3DBlob* wanted = result.succeeded ? code : messages) {
    result.bytes.assign(static_cast<const char*>(wanted->GetBufferPointer()),
                        wanted->GetBufferSize());
  }
  return result;
}

}  // namespace ferrite::hlsl
