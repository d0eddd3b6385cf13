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
  // The budget is for sparse tensors, whose dense size is not bounded by any file's.
  explicit TensorReader(ExternalData external = {}, size_t memory_budget = SIZE_MAX)
      : external_(std::move(external)), memory_budget_(memory_budget) {}

  // Takes the raw data of a large tensor out of `proto`, so that `Read` need not copy it.
  void Adopt(onnx::TensorProto& proto);

  // Reading one proto twice gives the same elements, shared.
  StatusOr<Tensor> Read(const onnx::TensorProto& proto);
  StatusOr<Tensor> Read(const onnx::SparseTensorProto& proto);

  const ExternalData& external() const { return external_; }

 private:
  StatusOr<std::shared_ptr<Storage>> ReadElements(const onnx::TensorProto& proto, DType dtype,
                                                  size_t size);
  StatusOr<Tensor> Densify(const onnx::SparseTensorProto& proto);

  ExternalData external_;
  size_t memory_budget_;
  size_t densified_bytes_ = 0;
  HashMap<const onnx::SparseTensorProto*, Tensor> densified_;
  HashMap<const onnx::TensorProto*, std::shared_ptr<Storage>> elements_;
};

}  // namespace ferrite::importer
