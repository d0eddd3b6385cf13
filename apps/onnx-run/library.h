#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "api/ferrite.h"
#include "apps/onnx-run/arguments.h"
#include "apps/onnx-run/status.h"

// Owning types over the C API.
namespace onnx_run {

using Shape = std::vector<int64_t>;
using Ports = std::vector<const ferrite_port*>;

bool IsFloat(int32_t dtype);
// For example "float32[1,3]".
std::string TypeText(int32_t dtype, std::span<const int64_t> shape);

// Dense and row-major. A copy shares the elements.
class Tensor {
 public:
  Tensor() = default;
  // Takes over the reference.
  explicit Tensor(ferrite_value* value);
  // Copies `data`, or gives zeros when it is null. Empty `strides` mean row-major.
  static StatusOr<Tensor> Create(int32_t dtype, const Shape& shape, const void* data = nullptr,
                                 const Shape& strides = {});

  ferrite_value* get() const { return value_.get(); }
  int32_t dtype() const { return info_.dtype; }
  Shape shape() const { return {info_.shape, info_.shape + info_.rank}; }
  std::string type() const { return TypeText(dtype(), shape()); }
  size_t element_count() const;
  std::span<char> bytes() const;
  template <typename T>
  std::span<T> elements() const {
    return {static_cast<T*>(info_.data), element_count()};
  }

  StatusOr<Tensor> As(int32_t dtype) const;

 private:
  std::shared_ptr<ferrite_value> value_;
  ferrite_tensor_info info_ = {sizeof(info_)};
};

struct NamedTensor {
  std::string name;
  Tensor tensor;
};

StatusOr<NamedTensor> DecodePb(std::string_view bytes);
StatusOr<std::string> EncodePb(const NamedTensor& named);

struct StepTime {
  std::string name;
  std::string provider;
  double milliseconds = 0;
};

class Session {
 public:
  static StatusOr<Session> Open(const std::string& path, const Arguments& arguments);

  const Ports& inputs() const { return inputs_; }
  const Ports& outputs() const { return outputs_; }
  // Returns every output in the graph's order.
  StatusOr<std::vector<Tensor>> Run(std::span<const NamedTensor> inputs,
                                    std::vector<StepTime>* profile = nullptr) const;
  // The library's report, as JSON.
  StatusOr<std::string> Prepare(std::span<const Shape> shapes) const;
  // Of graphs and of machine code together.
  StatusOr<uint64_t> CompileCount() const;

 private:
  explicit Session(ferrite_session* session);

  std::shared_ptr<ferrite_session> session_;
  Ports inputs_;
  Ports outputs_;
};

// The library's listing, as JSON.
StatusOr<std::string> ListProviders(const Arguments& arguments);

// Writes a line to standard error.
void Say(std::string_view message);

}  // namespace onnx_run
