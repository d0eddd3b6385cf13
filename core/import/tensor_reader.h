#pragma once

#include <cstdint>
#include <utility>

#include "core/base/hash.h"
#include "core/base/status.h"
#include "core/import/external_data.h"
#include "core/import/proto.h"
#include "core/tensor/tensor.h"

namespace ferrite::importer {

// Turns TensorProtos into tensors. It knows a proto by its address, so they must not move.
class TensorReader {
 public:
  explicit TensorReader(ExternalData external = {}) : external_(std::move(external)) {}

  // Takes the raw data of a large tensor out of `proto`, so that `Read` need not copy it.
  void Adopt(onnx::TensorProto& proto);

  // Reading one proto twice gives the same elements, shared.
  StatusOr<Tensor> Read(const onnx::TensorProto& proto);
  StatusOr<Tensor> Read(const onnx::SparseTensorProto& proto);

  const ExternalData& external() const { return external_; }

 private:
  StatusOr<std::shared_ptr<Storage>> ReadElements(const onnx::TensorProto& proto, DType dtype,
                                                  size_t size);

  ExternalData external_;
  HashMap<const onnx::TensorProto*, std::shared_ptr<Storage>> elements_;
};

}  // namespace ferrite::importer
