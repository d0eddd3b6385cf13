// The input is an .npy or an .npz file.

#include "apps/onnx-run/formats/npy.h"
#include "apps/onnx-run/formats/npz.h"

namespace {

void ReadArray(std::string_view bytes) {
  if (const auto tensor = onnx_run::DecodeNpy(bytes); tensor.ok()) {
    onnx_run::EncodeNpy(*tensor).IgnoreError();
  }
}

}  // namespace

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  const std::string_view bytes(reinterpret_cast<const char*>(data), size);
  ReadArray(bytes);
  if (const auto members = onnx_run::UnpackNpz(bytes); members.ok()) {
    for (const auto& [name, array] : *members) ReadArray(array);
  }
  return 0;
}
