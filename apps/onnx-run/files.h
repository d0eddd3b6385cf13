#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "apps/onnx-run/library.h"

namespace onnx_run {

StatusOr<std::string> ReadFile(const std::string& path);
// Makes any missing folders. A failure leaves the old file whole.
Status WriteFile(const std::string& path, std::string_view bytes);

// An .npy or a .pb file, told apart by content. Only a .pb can have a name. `port` says
// which kind of value that holds, and null means a tensor.
StatusOr<NamedValue> ReadValue(const std::string& path, const ferrite_port* port);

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
