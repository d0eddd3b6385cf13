#pragma once

#include <string>
#include <vector>

#include "apps/onnx-run/library.h"

namespace onnx_run {

enum class Encoding { kNpy, kPb, kJson, kPicture };

// One input's value, not yet decoded.
struct Source {
  const ferrite_port* port = nullptr;
  std::string origin;  // For messages. Empty for a value on the command line.
  Encoding encoding = Encoding::kPb;
  std::string bytes;
};

// Reads what one [NAME=]VALUE stands for, and finds the inputs that it is meant for.
StatusOr<std::vector<Source>> FindSources(const std::string& word, const Session& session);

}  // namespace onnx_run
