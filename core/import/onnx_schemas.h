#pragma once

#include <string>
#include <vector>

#include "core/import/signature.h"

namespace ferrite::importer {

// Each version of one of ONNX's operators, oldest first. They live as long as the process. Unlike
// libonnx's registry, which takes many milliseconds to fill, this builds only what is asked for.
std::vector<const onnx::OpSchema*> FindOnnxSchemas(const std::string& domain,
                                                   const std::string& op);

}  // namespace ferrite::importer
