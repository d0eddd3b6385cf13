#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "apps/onnx-run/formats/values.h"

namespace onnx_run {

// Whether the path leads to something other than a folder.
bool IsFile(const std::string& path);
StatusOr<std::string> ReadFile(const std::string& path);
StatusOr<std::string> ReadStandardInput();
// Makes any missing folders. A failure or Ctrl-C leaves the old file whole.
Status WriteFile(const std::string& path, std::string_view bytes);

struct NumberedPath {
  size_t number;
  std::string path;
};

// The entries of `folder` that are named `prefix`, a number and `suffix`, by that number.
StatusOr<std::vector<NumberedPath>> ListNumbered(const std::string& folder, std::string_view prefix,
                                                 std::string_view suffix);

// The files `prefix`K.pb in `folder`. A value has the kind of ports[K], and its name if it has
// none.
StatusOr<std::vector<NamedValue>> ReadDataSet(const std::string& folder, std::string_view prefix,
                                              const Ports& ports);

}  // namespace onnx_run
