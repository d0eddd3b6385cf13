#pragma once

#include <cstdint>

// The helper reads a Request and its source from standard input, and writes a Reply and its bytes
// to standard output, until its input ends. Its only argument is the path of the compiler.
namespace ferrite::hlsl::helper {

struct Request {
  uint32_t optimise;
  uint32_t size;
};

struct Reply {
  enum Kind : uint32_t { kBytecode, kErrors, kNoCompiler };

  Kind kind;
  uint32_t size;
};

}  // namespace ferrite::hlsl::helper
