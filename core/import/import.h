#pragma once

#include <cstddef>
#include <span>
#include <string>

#include "core/base/status.h"
#include "core/graph/model.h"

namespace ferrite {

// Reads an ONNX model: loads external data, inlines functions, sorts the nodes, makes Constant
// nodes constants, and brings every operator to its newest form. A model with operators that
// Ferrite lacks is refused with all of them listed. Paths are UTF-8. The result keeps no reference
// to the file or to `bytes`.
StatusOr<Model> ImportModel(const std::string& path);
// External data is looked for under `data_folder`, and refused if that is empty.
StatusOr<Model> ImportModel(std::span<const std::byte> bytes, const std::string& data_folder);

struct NamedTensor {
  std::string name;
  Tensor tensor;
};

// ONNX's `.pb` form of a tensor.
StatusOr<NamedTensor> DecodeTensor(std::span<const std::byte> bytes);
StatusOr<std::string> EncodeTensor(const NamedTensor& named);

}  // namespace ferrite
