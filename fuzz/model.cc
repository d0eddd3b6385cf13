// The input is an ONNX model, or a value in ONNX's .pb form.

#include "fuzz/exercise.h"

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  fuzz::ExerciseFile({data, size});
  for (int32_t kind = FERRITE_VALUE_TENSOR; kind <= FERRITE_VALUE_OPTIONAL; ++kind) {
    try {
      ferrite::Value::Decode({reinterpret_cast<const char*>(data), size}, kind).Encode();
    } catch (const ferrite::Error&) {
    }
  }
  return 0;
}
