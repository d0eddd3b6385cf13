#pragma once

#include <cstddef>
#include <span>
#include <string>

#include "core/base/status.h"

// Recognises what users commonly have in place of a model or its data.
namespace ferrite::importer {

// Fails for what a failed download leaves instead of a file. `wanted` is "a model" or "data".
Status CheckDownloaded(std::span<const std::byte> bytes, const std::string& name,
                       const char* wanted);

// What `bytes` are, given that they cannot be read as an ONNX model.
Status WhyNotAModel(std::span<const std::byte> bytes, const std::string& name);

}  // namespace ferrite::importer
