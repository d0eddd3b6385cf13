#include "api/custom_operator.h"

#include <deque>

#include "core/exec/engine.h"

namespace ferrite::api {
namespace {

struct ReleaseValue {
  void operator()(ferrite_value* value) const { Release(value); }
};
using OwnedValue = std::unique_ptr<ferrite_value, ReleaseValue>;

// One node of a custom operator, with its attributes as C sees them.
class CustomNode {
 public:
  CustomNode(const ferrite_custom_operator& definition, Node node)
      : run_(definition.run), user_(definition.user), node_(std::move(node)) {}

  Status ViewAttributes() {
    for (const auto& [name, value] : node_.attributes.entries()) {
      FERRITE_ASSIGN(attributes_.emplace_back(),
                     std::visit([&](const auto& held) { return View(held); }, value));
      attributes_.back().name = name.c_str();
    }
    return OkStatus();
  }

  StatusOr<Values> Run(const Values& inputs) const {
    std::vector<OwnedValue> owned;
    owned.reserve(inputs.size() + node_.outputs.size());
    std::vector<ferrite_value*> given;
    for (const Value& input : inputs) {
      given.push_back(input.defined() ? owned.emplace_back(ReadOnly(input)).get() : nullptr);
    }
    std::vector<ferrite_value*> made(node_.outputs.size());
    const ferrite_custom_call call = {sizeof(call),       node_.name.c_str(), node_.opset,
                                      attributes_.data(), attributes_.size(), given.data(),
                                      given.size(),       made.data(),        made.size()};
    ferrite_error* error = run_(user_, &call);
    for (ferrite_value* output : made) owned.emplace_back(output);
    FERRITE_TRY(StatusOf(error));

    Values results(made.size());
    for (size_t k = 0; k < made.size(); ++k) {
      if (!node_.outputs[k].valid()) continue;
      if (made[k] == nullptr) return Invalid("the custom operator did not set output ", k);
      FERRITE_ASSIGN(results[k], ValueIn(made[k], "output"));
      // Any other memory may be the application's, and gone once this returns.
      if (made[k]->owns_elements) continue;
      FERRITE_ASSIGN(results[k], exec::HostCopy(results[k]));
    }
    return results;
  }

 private:
  using Viewed = StatusOr<ferrite_attribute>;

  static OwnedValue ReadOnly(Value value) {
    OwnedValue handle(new ferrite_value(std::move(value)));
    handle->read_only = true;
    return handle;
  }

  static ferrite_attribute Of(int32_t kind, const void* values, size_t count = 1) {
    return {nullptr, kind, values, count};
  }
  static Viewed View(const int64_t& one) { return Of(FERRITE_ATTRIBUTE_INT, &one); }
  static Viewed View(const float& one) { return Of(FERRITE_ATTRIBUTE_FLOAT, &one); }
  static Viewed View(const std::string& text) {
    return Of(FERRITE_ATTRIBUTE_STRING, text.c_str(), text.size());
  }
  static Viewed View(const std::vector<int64_t>& many) {
    return Of(FERRITE_ATTRIBUTE_INTS, many.data(), many.size());
  }
  static Viewed View(const std::vector<float>& many) {
    return Of(FERRITE_ATTRIBUTE_FLOATS, many.data(), many.size());
  }
  Viewed View(const std::vector<std::string>& texts) {
    std::vector<const char*>& list = text_lists_.emplace_back();
    for (const std::string& text : texts) list.push_back(text.c_str());
    return Of(FERRITE_ATTRIBUTE_STRINGS, list.data(), list.size());
  }
  Viewed View(const Tensor& tensor) {
    FERRITE_ASSIGN(Tensor copy, tensor.Clone());
    return Of(FERRITE_ATTRIBUTE_TENSOR, tensors_.emplace_back(ReadOnly(std::move(copy))).get());
  }
  template <typename Other>
  static Viewed View(const Other& /*graph_or_shape*/) {
    return Unsupported("a custom operator cannot take a graph");
  }

  decltype(ferrite_custom_operator::run) run_;
  void* user_;
  Node node_;
  std::deque<std::vector<const char*>> text_lists_;
  std::vector<OwnedValue> tensors_;
  std::vector<ferrite_attribute> attributes_;
};

}  // namespace

StatusOr<exec::CustomOperators> CustomOperatorsOf(std::span<const ferrite_custom_operator> given) {
  exec::CustomOperators operators;
  for (const ferrite_custom_operator& custom : given) {
    FERRITE_REQUIRE(custom.op);
    FERRITE_REQUIRE(custom.run);
    const std::string_view name = custom.op;
    const size_t dot = name.rfind('.');
    if (dot == name.npos || dot == 0 || name.substr(0, dot) == "ai.onnx") {
      return Invalid("custom operator '", name, "' needs a domain of its own, as in 'com.example.",
                     name.substr(dot + 1), "'");
    }
    const auto prepare = [custom](const Node& node) -> StatusOr<exec::CustomFunction> {
      const auto prepared = std::make_shared<CustomNode>(custom, node);
      FERRITE_TRY(prepared->ViewAttributes());
      return [prepared](const Values& inputs) { return prepared->Run(inputs); };
    };
    if (!operators.emplace(name, prepare).second)
      return Invalid("custom operator '", name, "' is given twice");
  }
  return operators;
}

}  // namespace ferrite::api
