#include "core/import/signature.h"

#include <algorithm>
#include <limits>

#include "core/import/declared_schemas.h"
#include "core/import/onnx_schemas.h"
#include "onnx/defs/schema.h"

namespace ferrite::importer {
namespace {

using onnx::OpSchema;
using onnx::OpSchemaRegistry;

// The last parameter stands for all of a variadic list.
const OpSchema::FormalParameter& ParameterAt(const std::vector<OpSchema::FormalParameter>& list,
                                             size_t k) {
  return list[std::min(k, list.size() - 1)];
}

Status CheckCount(size_t count, int min, int max, const char* noun) {
  if (count >= static_cast<size_t>(min) && count <= static_cast<size_t>(max)) return OkStatus();
  const std::string expected = min == max ? absl::StrCat(min)
                               : max == std::numeric_limits<int>::max()
                                   ? absl::StrCat("at least ", min)
                                   : absl::StrCat(min, " to ", max);
  return Invalid("expected ", expected, " ", noun, ", got ", count);
}

bool Accepts(const OpSchema& schema, size_t k, DType dtype) {
  const std::string name = absl::StrCat(
      "tensor(", onnx::Utils::DataTypeUtils::ToDataTypeString(static_cast<int>(dtype)), ")");
  const onnx::DataTypeSet& types = ParameterAt(schema.inputs(), k).GetTypes();
  return types.empty() || std::any_of(types.begin(), types.end(),
                                      [&](onnx::DataType type) { return *type == name; });
}

}  // namespace

int NewestOpset(const std::string& domain) {
  // Static, because ThreadSanitizer cannot see the guard of the variable within libonnx.
  static const auto& ranges = OpSchemaRegistry::DomainToVersionRange::Instance().Map();
  const auto found = ranges.find(domain);
  return found != ranges.end() ? found->second.second : 1;
}

std::optional<Signature> Signature::Find(const std::string& domain, const std::string& op,
                                         int opset) {
  const std::vector<const OpSchema*> versions = FindOnnxSchemas(domain, op);
  if (versions.empty()) {
    const OpSchema* declared = FindDeclaredSchema(domain, op);
    return declared != nullptr ? std::optional(Signature(declared, declared)) : std::nullopt;
  }
  const OpSchema* chosen = versions.front();
  for (const OpSchema* schema : versions) {
    if (schema->since_version() <= opset) chosen = schema;
  }
  return Signature(chosen, versions.back());
}

int Signature::version() const { return schema_->since_version(); }

const onnx::FunctionProto* Signature::body() const {
  return schema_->HasFunction() ? schema_->GetFunction(schema_->function_opset_versions().front())
                                : nullptr;
}

std::vector<const onnx::AttributeProto*> Signature::default_attributes() const {
  std::vector<const onnx::AttributeProto*> defaults;
  for (const auto& [name, attribute] : schema_->attributes()) {
    if (attribute.default_value.has_type()) defaults.push_back(&attribute.default_value);
  }
  return defaults;
}

std::optional<onnx::AttributeProto::AttributeType> Signature::AttributeType(
    const std::string& name) const {
  const auto found = schema_->attributes().find(name);
  if (found == schema_->attributes().end()) return std::nullopt;
  return found->second.type;
}

bool Signature::IsOptionalOutput(size_t k) const {
  return ParameterAt(schema_->outputs(), k).GetOption() == OpSchema::Optional;
}

Status Signature::CheckCounts(const Node& node) const {
  FERRITE_TRY(CheckCount(node.inputs.size(), schema_->min_input(), schema_->max_input(), "inputs"));
  FERRITE_TRY(
      CheckCount(node.outputs.size(), schema_->min_output(), schema_->max_output(), "outputs"));
  for (size_t k = 0; k < node.inputs.size(); ++k) {
    const OpSchema::FormalParameter& parameter = ParameterAt(schema_->inputs(), k);
    // Resize-11 requires `roi` and `scales`, but exporters omit the one that they do not use.
    const bool excused = node.op == "Resize" && version() == 11 && k > 0;
    if (!node.inputs[k].valid() && parameter.GetOption() != OpSchema::Optional && !excused) {
      return Invalid("the required input '", parameter.GetName(), "' is missing");
    }
  }
  for (const auto& [name, attribute] : schema_->attributes()) {
    if (attribute.required && !node.attributes.Has(name)) {
      return Invalid("the required attribute '", name, "' is missing");
    }
  }
  return OkStatus();
}

Status Signature::CheckInputType(size_t k, DType dtype) const {
  if (Accepts(*schema_, k, dtype) || Accepts(*newest_, k, dtype)) return OkStatus();
  return Invalid("input '", ParameterAt(schema_->inputs(), k).GetName(), "' cannot be of type ",
                 std::string(Name(dtype)));
}

}  // namespace ferrite::importer
