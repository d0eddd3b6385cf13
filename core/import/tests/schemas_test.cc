#include <gtest/gtest.h>

#include "core/import/declared_schemas.h"
#include "core/ops/host_operators.h"
#include "core/ops/operand_forms.h"
#include "core/ops/registry.h"
#include "onnx/defs/schema.h"

namespace ferrite::importer {
namespace {

std::string Letters(const std::vector<onnx::OpSchema::FormalParameter>& parameters) {
  std::string letters;
  for (const auto& parameter : parameters) {
    const char variadic = parameter.GetMinArity() > 0 ? 'V' : 'W';
    letters += parameter.GetOption() == onnx::OpSchema::Single     ? 'R'
               : parameter.GetOption() == onnx::OpSchema::Optional ? 'O'
                                                                   : variadic;
  }
  return letters;
}

TEST(OnnxSchemas, AreAllThatTheRegistryHas) {
  const std::vector<onnx::OpSchema> all = onnx::OpSchemaRegistry::get_all_schemas_with_history();
  ASSERT_FALSE(all.empty());
  for (const onnx::OpSchema& schema : all) {
    const std::optional<Signature> found =
        Signature::Find(schema.domain(), schema.Name(), schema.since_version());
    ASSERT_TRUE(found) << schema.Name();
    EXPECT_EQ(found->version(), schema.since_version()) << schema.Name();
    EXPECT_EQ(found->body() != nullptr, schema.HasFunction()) << schema.Name();
  }
}

TEST(OperandForms, AreThoseOfTheNewestSchemas) {
  std::vector<std::string_view> names = ops::OperatorNames();
  names.insert(names.end(), ops::HostOperatorNames().begin(), ops::HostOperatorNames().end());
  int compared = 0;
  for (const std::string_view name : names) {
    const size_t dot = name.rfind('.');
    const std::string domain(name.substr(0, dot == name.npos ? 0 : dot));
    const std::string op(name.substr(dot + 1));
    const onnx::OpSchema* schema = onnx::OpSchemaRegistry::Schema(op, domain);
    if (schema == nullptr) schema = FindDeclaredSchema(domain, op);
    if (schema == nullptr) continue;
    const std::string form = Letters(schema->inputs()) + ">" + Letters(schema->outputs());
    EXPECT_EQ(ops::OperandForm(name), form) << "form of " << name << " is " << form;
    ++compared;
  }
  EXPECT_GT(compared, 250);
}

}  // namespace
}  // namespace ferrite::importer
