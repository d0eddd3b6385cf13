#pragma once

#include <string>

#include "core/import/signature.h"

namespace ferrite::importer {

// The schema that a Declaration spells, or null when no table has the operator.
const onnx::OpSchema* FindDeclaredSchema(const std::string& domain, const std::string& op);

}  // namespace ferrite::importer
