#pragma once

#include <memory>
#include <string>
#include <vector>

#include "api/ferrite.h"
#include "gmock/gmock.h"

using Floats = std::vector<float>;
using Ints = std::vector<int64_t>;
using Value = std::shared_ptr<ferrite_value>;

struct Outcome {
  Outcome(ferrite_error* error)
      : code(ferrite_error_code(error)), message(ferrite_error_message(error)) {
    ferrite_error_release(error);
  }

  int32_t code;
  std::string message;
};

#define EXPECT_SUCCEEDS(call) EXPECT_EQ(Outcome(call).message, "")

inline Value Own(ferrite_value* value) { return {value, ferrite_value_release}; }

inline Value Borrow(float* data, const Ints& shape, const Ints& strides = {}) {
  const ferrite_tensor_info info = {sizeof(info),
                                    FERRITE_FLOAT32,
                                    static_cast<int>(shape.size()),
                                    shape.data(),
                                    strides.empty() ? nullptr : strides.data(),
                                    data};
  ferrite_value* tensor = nullptr;
  EXPECT_SUCCEEDS(ferrite_tensor_borrow(&info, &tensor));
  return Own(tensor);
}

inline Floats Elements(const Value& matrix) {
  ferrite_tensor_info info = {sizeof(info)};
  if (Outcome(ferrite_tensor_describe(matrix.get(), &info)).code != FERRITE_OK) return {};
  const auto* data = static_cast<const float*>(info.data);
  return {data, data + (info.shape[0] * info.shape[1])};
}
