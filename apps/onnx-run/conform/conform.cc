#include "apps/onnx-run/conform/conform.h"

#include <cstdio>

namespace ferrite::conform {

bool Run(const Request&) {
  std::fputs("onnx-run: conform has no checks yet\n", stderr);
  return false;
}

}  // namespace ferrite::conform
