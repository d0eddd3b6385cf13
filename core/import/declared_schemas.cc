#include "core/import/declared_schemas.h"

#include <map>
#include <utility>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "core/import/declaration.h"
#include "onnx/defs/schema.h"

namespace ferrite::importer {
namespace {

using onnx::OpSchema;

struct Entry {
  std::string name;
  std::string type;
  OpSchema::FormalParameterOption option = OpSchema::Single;
};

std::vector<std::string> Split(std::string_view text, char separator) {
  return absl::StrSplit(std::string(text), separator, absl::SkipEmpty());
}

std::vector<Entry> ParseList(std::string_view list) {
  std::vector<Entry> entries;
  for (const std::string& word : Split(list, ' ')) {
    const std::pair<std::string, std::string> parts = absl::StrSplit(word, ':');
    Entry entry = {parts.first.substr(0, parts.first.find_first_of("?.")), parts.second};
    if (parts.first.ends_with('?')) entry.option = OpSchema::Optional;
    if (parts.first.ends_with("...")) entry.option = OpSchema::Variadic;
    entries.push_back(std::move(entry));
  }
  return entries;
}

std::vector<std::string> TensorTypes(std::string names) {
  absl::StrReplaceAll({{"Any", "Number|bool"}}, &names);
  absl::StrReplaceAll({{"Number", "Float|Integer"}}, &names);
  absl::StrReplaceAll({{"Float", "float16|bfloat16|float|double"},
                       {"Integer", "int8|int16|int32|int64|uint8|uint16|uint32|uint64"}},
                      &names);
  std::vector<std::string> types = Split(names, '|');
  for (std::string& type : types) type = absl::StrCat("tensor(", type, ")");
  return types;
}

OpSchema BuildSchema(const Declaration& declaration) {
  OpSchema schema;
  schema.SetName(std::string(declaration.op)).SinceVersion(1);
  const auto constrain = [&](const Entry& entry) {
    std::string constraint = absl::StrCat("T", schema.typeConstraintParams().size());
    schema.TypeConstraint(constraint, TensorTypes(entry.type), "");
    return constraint;
  };
  for (int k = 0; const Entry& input : ParseList(declaration.inputs)) {
    schema.Input(k++, input.name, "", constrain(input), input.option);
  }
  for (int k = 0; const Entry& output : ParseList(declaration.outputs)) {
    schema.Output(k++, output.name, "", constrain(output), output.option);
  }
  for (const Entry& attribute : ParseList(declaration.attributes)) {
    onnx::AttributeProto::AttributeType type = onnx::AttributeProto::UNDEFINED;
    onnx::AttributeProto::AttributeType_Parse(absl::AsciiStrToUpper(attribute.type), &type);
    schema.Attr(attribute.name, std::string(), type, attribute.option == OpSchema::Single);
  }
  schema.Finalize();
  return schema;
}

std::map<std::string, OpSchema> BuildSchemas() {
  std::map<std::string, OpSchema> schemas;
  for (const auto table : {FerriteDeclarations, MicrosoftDeclarations, QuantisedDeclarations}) {
    for (const Declaration& declaration : table()) {
      schemas.emplace(declaration.op, BuildSchema(declaration));
    }
  }
  return schemas;
}

}  // namespace

const OpSchema* FindDeclaredSchema(const std::string& domain, const std::string& op) {
  static const std::map<std::string, OpSchema> kSchemas = BuildSchemas();
  const auto found = kSchemas.find(domain.empty() ? op : absl::StrCat(domain, ".", op));
  return found == kSchemas.end() ? nullptr : &found->second;
}

}  // namespace ferrite::importer
