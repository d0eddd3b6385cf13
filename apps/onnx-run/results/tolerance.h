#pragma once

#include <optional>
#include <string>

#include "apps/onnx-run/status.h"

namespace onnx_run {

// How far a float result may be from the expected one.
struct Tolerance {
  double rtol = 1e-3;
  double atol = 1e-5;
  // Bounds |got - expected| / |expected| over a whole tensor, in place of the other two.
  std::optional<double> relative_l2;
  // Applies `rtol` to the tensor's typical magnitude where an element is smaller: a sum that comes
  // out near zero still has the rounding errors of its terms.
  bool forgives_cancellation = false;
};

// From a test folder's data.json, or the default when there is none.
StatusOr<Tolerance> ReadTolerance(const std::string& folder);

}  // namespace onnx_run
