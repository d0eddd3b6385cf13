#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "apps/onnx-run/arguments.h"
#include "apps/onnx-run/formats/values.h"
#include "apps/onnx-run/interrupt.h"

// The C API's sessions and providers.
namespace onnx_run {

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
  // The input or the replaceable initializer of that name, or null.
  const ferrite_port* FindInput(std::string_view name) const;
  // Empty when the model has no such property. The key's case does not matter.
  std::string_view Metadata(std::string_view key) const;
  // Returns every output in the graph's order.
  StatusOr<std::vector<Value>> Run(std::span<const NamedValue> inputs,
                                   std::vector<StepTime>* profile = nullptr) const;
  // The library's report, as JSON.
  StatusOr<std::string> Prepare(std::span<const Shape> shapes) const;
  Status Save(const std::string& path) const;
  // Of graphs and of machine code together.
  StatusOr<uint64_t> CompileCount() const;

 private:
  Session(ferrite_session* session, Patience patience);

  std::shared_ptr<ferrite_session> session_;
  Patience patience_;
  Ports inputs_;
  Ports outputs_;
};

// The library's listing, as JSON.
StatusOr<std::string> ListProviders(const Arguments& arguments);

}  // namespace onnx_run
