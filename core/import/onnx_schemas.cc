#include "core/import/onnx_schemas.h"

#include <map>
#include <mutex>

#include "onnx/defs/operator_sets.h"
#include "onnx/defs/operator_sets_ml.h"
#include "onnx/defs/operator_sets_preview.h"

namespace ferrite::importer {
namespace {

struct SchemaMaker {
  std::string_view op;
  onnx::OpSchema (*make)();
};

constexpr SchemaMaker kSchemaMakers[] = {
#define FERRITE_SCHEMA(op, tag) {#op, onnx::GetOpSchema<onnx::tag>},
#include "core/import/onnx_schemas.inc"
#undef FERRITE_SCHEMA
};

// By the operator, and then by the domain and the version.
using SchemaCache = std::map<std::string, std::map<std::pair<std::string, int>, onnx::OpSchema>>;

}  // namespace

std::vector<const onnx::OpSchema*> FindOnnxSchemas(const std::string& domain,
                                                   const std::string& op) {
  static std::mutex mutex;
  static auto* const cache = new SchemaCache();
  const std::lock_guard lock(mutex);
  if (!cache->contains(op)) {
    SchemaCache::mapped_type versions;
    for (const SchemaMaker& maker : kSchemaMakers) {
      if (maker.op != op) continue;
      onnx::OpSchema schema = maker.make();
      schema.Finalize();
      const std::pair key(schema.domain(), schema.since_version());
      versions.emplace(key, std::move(schema));
    }
    if (versions.empty()) return {};
    cache->emplace(op, std::move(versions));
  }
  std::vector<const onnx::OpSchema*> schemas;
  for (const auto& [key, schema] : cache->at(op)) {
    if (key.first == domain) schemas.push_back(&schema);
  }
  return schemas;
}

}  // namespace ferrite::importer
