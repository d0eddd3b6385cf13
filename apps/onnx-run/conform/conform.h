#pragma once

#include <string>
#include <utility>
#include <vector>

// `onnx-run conform`. Unlike the rest of the tool, it links modules of the core and loads the
// plugin itself, since no public function runs a bare kernel.
namespace ferrite::conform {

struct Request {
  // Session options, as the C API takes them. Exactly one has the key "provider".
  std::vector<std::pair<std::string, std::string>> options;
  std::vector<std::string> provider_folders;
  bool json = false;
  bool verbose = false;
};

// Prints the results, and returns whether the provider passed.
bool Run(const Request& request);

}  // namespace ferrite::conform
