#include <algorithm>
#include <cstdio>
#include <limits>

#include "CLI/CLI.hpp"
#include "absl/strings/ascii.h"
#include "api/ferrite.h"
#include "apps/onnx-run/arguments.h"

namespace onnx_run {
namespace {

using Words = std::vector<std::string>;

constexpr char kSizeCharacters[] = "0123456789";
constexpr char kShapeCharacters[] = "0123456789x,";

// A flag that takes one word each time that it is given.
CLI::Option* AddRepeatable(CLI::App& command, const std::string& flag, const std::string& form,
                           const std::string& help, std::function<void(const std::string&)> take) {
  const auto take_all = [take](const Words& words) { std::ranges::for_each(words, take); };
  return command.add_option_function<Words>(flag, take_all, help)
      ->type_name(form)
      ->allow_extra_args(false);
}

// A repeatable NAME=VALUE. When `characters` is set, the value may hold no others.
void AddPairs(CLI::App& command, const std::string& flag, const std::string& form,
              const std::string& help, Pairs& pairs, const std::string& key_prefix = "",
              const char* characters = nullptr) {
  AddRepeatable(command, flag, form, help, [=, &pairs](const std::string& word) {
    const size_t equals = word.find('=');
    if (equals == 0 || equals == std::string::npos ||
        (characters && word.find_first_not_of(characters, equals + 1) != std::string::npos)) {
      throw CLI::ValidationError(flag, "expected " + form + ", got '" + word + "'");
    }
    pairs.emplace_back(key_prefix + word.substr(0, equals), word.substr(equals + 1));
  });
}

void AddSessionFlags(CLI::App& command, Arguments& arguments) {
  Pairs& options = arguments.options;
  AddRepeatable(command, "-p,--provider", "NAME_OR_PATH[:DEVICE]",
                "A provider, in priority order; the default is cpu, and auto prefers a GPU",
                [&](const std::string& word) { options.emplace_back("provider", word); });
  command.add_flag_callback(
      "--no-fallback", [&] { options.emplace_back("no_fallback", "1"); },
      "Use only the providers that were named");
  command
      .add_option_function<int>(
          "--threads", [&](int count) { options.emplace_back("threads", std::to_string(count)); },
          "How many threads to use; the default, 0, is one for each processor")
      ->type_name("N")
      ->check(CLI::Range(0, 1024).description(""));
  AddPairs(command, "--shape", "NAME=1x3x224x224", "Fix an input's shape", options, "shape.",
           kShapeCharacters);
  AddPairs(command, "--dim", "NAME=4", "Fix a named dimension", options, "dim.", kSizeCharacters);
  AddPairs(command, "--option", "KEY=VALUE", "A session option, such as max_isa=avx2", options);
}

void AddModelFlags(CLI::App& command, Arguments& arguments) {
  command.add_option("MODEL", arguments.model, "An .onnx file or a plan")->required();
  AddPairs(command, "-i,--input", "NAME=FILE", "An input, from an .npy or .pb file",
           arguments.input_files);
  command.add_option("--data-set", arguments.data_set, "A folder of input_K.pb files")
      ->type_name("DIR");
  AddSessionFlags(command, arguments);
}

void AddCommands(CLI::App& app, Arguments& arguments) {
  const auto add = [&](Command kind, const char* name, const char* help) -> CLI::App& {
    CLI::App& command = *app.add_subcommand(name, help);
    command.callback([&arguments, kind] { arguments.command = kind; });
    command.add_flag("--json", arguments.json, "Print the result as JSON");
    command.add_flag("-v,--verbose", arguments.verbose, "Print the library's messages");
    AddRepeatable(command, "--provider-folder", "DIR", "Look for providers here first",
                  [&](const std::string& word) { arguments.provider_folders.push_back(word); });
    return command;
  };

  CLI::App& run = add(Command::kRun, "run", "Run a model once, and summarise its outputs");
  AddModelFlags(run, arguments);
  run.add_option("-o,--output", arguments.output_folder, "Write output_K files to this folder")
      ->type_name("DIR");
  run.add_option("--format", arguments.output_format, "The format of those files; npy by default")
      ->check(CLI::IsMember({"npy", "pb"}));

  CLI::App& bench = add(Command::kBench, "bench", "Time a model");
  AddModelFlags(bench, arguments);
  bench.add_option("--runs", arguments.runs, "Stop after this many runs")
      ->check(CLI::Range(1, std::numeric_limits<int>::max()).description(""))
      ->type_name("N");
  bench.add_option("--seconds", arguments.seconds, "Stop after this long; 2 without --runs")
      ->check(CLI::Range(0.0, 1e6).description(""))
      ->type_name("S");
  bench.add_option("--profile", arguments.profile_file, "Write each step's time as JSON")
      ->type_name("FILE");

  CLI::App& compile = add(Command::kCompile, "compile", "Write a plan, which opens quickly");
  AddModelFlags(compile, arguments);
  compile.add_option("-o,--output", arguments.plan_file, "The plan, by custom an .fplan file")
      ->type_name("PLAN")
      ->required();

  CLI::App& test = add(Command::kTest, "test", "Check folders in the ONNX test-data layout");
  test.add_option("DIR", arguments.test_folders, "A folder with model.onnx and test_data_set_K")
      ->required();
  AddSessionFlags(test, arguments);

  CLI::App& inspect = add(Command::kInspect, "inspect", "Show a model, and how it will run");
  AddModelFlags(inspect, arguments);
  inspect.add_flag_callback(
      "--verify", [&] { arguments.options.emplace_back("verify_plan", "1"); },
      "Check the checksums of a plan's weights");
  CLI::Option* html =
      inspect.add_option("--html", arguments.html_file, "Also write the report as one web page")
          ->type_name("FILE");
  inspect
      .add_option("--profile", arguments.profile_file,
                  "Show the times from 'bench --profile' there")
      ->type_name("FILE")
      ->needs(html);

  add(Command::kProviders, "providers", "List the providers and their devices");

  CLI::App& conform = add(Command::kConform, "conform", "Check that a provider keeps the rules");
  conform
      .add_option_function<std::string>(
          "-p,--provider",
          [&](const std::string& word) { arguments.options.emplace_back("provider", word); },
          "The provider to check")
      ->type_name("NAME_OR_PATH[:DEVICE]")
      ->required();
  AddPairs(conform, "--option", "KEY=VALUE", "A session option", arguments.options);
}

// Whether the words are those of `onnx-run MODEL`, which means `run`.
bool OmitsCommand(const CLI::App& app, const Words& words) {
  if (words.empty()) return false;
  const std::string& first = words.front();
  if (first == "-h" || first == "--help" || first == "--version") return false;
  return app.get_subcommands([&](const CLI::App* command) { return command->check_name(first); })
      .empty();
}

}  // namespace

std::variant<Arguments, ExitStatus> ParseCommandLine(int argc, const char* const* argv) {
  Arguments arguments;
  CLI::App app("Runs ONNX models with Ferrite. `onnx-run MODEL` means `run`.", "onnx-run");
  app.set_version_flag("--version", std::string("onnx-run ") + ferrite_version());
  app.require_subcommand(1);
  AddCommands(app, arguments);

  Words words(argv + 1, argv + argc);
  const bool omits_command = OmitsCommand(app, words);
  const std::string first = omits_command ? words.front() : "";
  if (omits_command) words.insert(words.begin(), "run");
  std::ranges::reverse(words);
  try {
    app.parse(words);
  } catch (const CLI::Success& request) {
    app.exit(request);
    return ExitStatus::kSuccess;
  } catch (const CLI::ParseError& mistake) {
    const bool meant_a_command = omits_command && std::ranges::all_of(first, absl::ascii_isalpha);
    const std::string what = meant_a_command ? "unknown command '" + first + "'" : mistake.what();
    std::fprintf(stderr, "onnx-run: %s\nRun 'onnx-run --help' for usage.\n", what.c_str());
    return ExitStatus::kUsage;
  }
  return arguments;
}

}  // namespace onnx_run
