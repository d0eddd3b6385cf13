#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <variant>
#include <vector>

#include "apps/onnx-run/pictures/options.h"

namespace onnx_run {

enum class ExitStatus { kSuccess = 0, kFailure = 1, kUsage = 2 };
enum class Command { kRun, kBench, kCompare, kCompile, kTest, kInspect, kProviders, kConform };

using Pairs = std::vector<std::pair<std::string, std::string>>;

inline std::vector<std::string> ValuesOf(const Pairs& pairs, std::string_view wanted) {
  std::vector<std::string> values;
  for (const auto& [key, value] : pairs) {
    if (key == wanted) values.push_back(value);
  }
  return values;
}

struct Arguments {
  Command command = Command::kRun;
  std::string model;
  std::vector<std::string> test_folders;
  Pairs options;  // As the C API takes them.
  std::vector<std::string> provider_folders;
  std::vector<std::string> inputs;  // Each is [NAME=]VALUE.
  bool rounds = false;
  PictureOptions pictures;
  std::string data_set;
  std::string output_folder;
  std::string output_format = "npy";
  std::optional<size_t> top;
  std::string labels_file;
  bool applies_softmax = false;
  Pairs first_options;  // For one side of a comparison.
  Pairs second_options;
  std::optional<double> rtol;
  std::optional<double> atol;
  std::optional<int> runs;
  std::optional<double> seconds;
  std::string profile_file;
  std::string plan_file;
  std::string html_file;
  bool json = false;
  bool verbose = false;
};

// When there is nothing to run, prints the help or the mistake and gives the status to exit with.
std::variant<Arguments, ExitStatus> ParseCommandLine(int argc, const char* const* argv);

}  // namespace onnx_run
