#pragma once

#include <optional>
#include <string>
#include <utility>
#include <variant>
#include <vector>

namespace onnx_run {

enum class ExitStatus { kSuccess = 0, kFailure = 1, kUsage = 2 };
enum class Command { kRun, kBench, kCompile, kTest, kInspect, kProviders, kConform };

using Pairs = std::vector<std::pair<std::string, std::string>>;

struct Arguments {
  Command command = Command::kRun;
  std::string model;
  std::vector<std::string> test_folders;
  Pairs options;  // As the C API takes them.
  std::vector<std::string> provider_folders;
  Pairs input_files;  // By the input's name.
  std::string data_set;
  std::string output_folder;
  std::string output_format = "npy";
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
