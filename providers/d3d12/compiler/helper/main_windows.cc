// Runs Microsoft's HLSL compiler under Wine for the Linux plugin. See protocol.h.

#include <fcntl.h>
#include <io.h>

#include <cstdio>
#include <string>

#include "providers/d3d12/compiler/d3dcompile.h"
#include "providers/d3d12/compiler/helper/protocol.h"

int wmain(int count, wchar_t** arguments) {
  using ferrite::hlsl::helper::Reply;
  if (count != 2) return 2;
  _setmode(_fileno(stdin), _O_BINARY);
  _setmode(_fileno(stdout), _O_BINARY);
  const HMODULE library = LoadLibraryW(arguments[1]);
  void* const entry =
      library != nullptr ? reinterpret_cast<void*>(GetProcAddress(library, "D3DCompile")) : nullptr;

  for (ferrite::hlsl::helper::Request request; std::fread(&request, sizeof(request), 1, stdin);) {
    std::string source(request.size, '\0');
    if (std::fread(source.data(), 1, source.size(), stdin) != source.size()) return 1;
    Reply reply = {Reply::kNoCompiler, 0};
    ferrite::hlsl::Compiled compiled;
    if (entry != nullptr) {
      compiled = ferrite::hlsl::CallCompiler(reinterpret_cast<pD3DCompile>(entry), source,
                                             request.optimise != 0);
      reply = {compiled.succeeded ? Reply::kBytecode : Reply::kErrors,
               static_cast<uint32_t>(compiled.bytes.size())};
    }
    std::fwrite(&reply, sizeof(reply), 1, stdout);
    std::fwrite(compiled.bytes.data(), 1, compiled.bytes.size(), stdout);
    std::fflush(stdout);
  }
  return 0;
}
