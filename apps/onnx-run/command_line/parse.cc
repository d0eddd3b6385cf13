#include <algorithm>
#include <limits>

#include "CLI/CLI.hpp"
#include "absl/strings/ascii.h"
#include "absl/strings/str_join.h"
#include "api/ferrite.h"
#include "apps/onnx-run/arguments.h"
#include "apps/onnx-run/command_line/examples.h"
#include "apps/onnx-run/command_line/flag_values.h"
#include "apps/onnx-run/files.h"
#include "apps/onnx-run/messages.h"

namespace onnx_run {
namespace {

using Words = std::vector<std::string>;

constexpr size_t kHelpColumn = 32;
constexpr char kPictureGroup[] = "Pictures";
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

// A flag with one word. `take` returns whether that has the right form.
CLI::Option* AddParsed(CLI::App& command, const std::string& flag, const std::string& form,
                       const std::string& help, std::function<bool(const std::string&)> take) {
  const auto check = [=](const std::string& word) {
    if (!take(word)) throw CLI::ValidationError(flag, "expected " + form + ", got '" + word + "'");
  };
  return command.add_option_function<std::string>(flag, check, help)->type_name(form);
}

template <typename Choice, typename Target>
CLI::Option* AddChoice(CLI::App& command, const std::string& flag, const std::string& help,
                       const std::vector<std::pair<std::string, Choice>>& choices, Target& target) {
  Words names;
  for (const auto& choice : choices) names.push_back(choice.first);
  return AddParsed(command, flag, absl::StrJoin(names, "|"), help,
                   [=, &target](const std::string& word) {
                     const auto found = std::ranges::find(names, absl::AsciiStrToLower(word));
                     if (found != names.end())
                       target = choices[static_cast<size_t>(found - names.begin())].second;
                     return found != names.end();
                   });
}

void AddPictureFlags(CLI::App& command, PictureOptions& options) {
  const auto add = [&](const char* flag, const char* form, const char* help, auto take) {
    return AddParsed(command, flag, form, help, take)->group(kPictureGroup);
  };
  add("--resize", "N|WIDTHxHEIGHT",
      "Resize, or make the shorter side N; by default, stretch to the model's size",
      [&](const std::string& word) {
        const std::optional<Extent> extent = ParseExtent(word);
        if (word.find('x') != word.npos) {
          options.resize = extent;
        } else if (extent) {
          options.shorter_side = extent->width;
        }
        return extent.has_value();
      });
  add("--crop", "N|WIDTHxHEIGHT",
      "Then keep the centre; after --resize, the default is the model's size",
      [&](const std::string& word) { return (options.crop = ParseExtent(word)).has_value(); });
  AddChoice<Filter>(command, "--filter", "How to resize; bilinear by default",
                    {{"nearest", Filter::kNearest},
                     {"bilinear", Filter::kBilinear},
                     {"bicubic", Filter::kBicubic},
                     {"lanczos", Filter::kLanczos}},
                    options.filter)
      ->group(kPictureGroup);
  add("--range", "BLACK,WHITE", "The pixels' values; by default 0,1 for floats and 0,255 for bytes",
      [&](const std::string& word) { return (options.range = ParseRange(word)).has_value(); });
  CLI::Option* mean = add("--mean", "M[,M,M]", "Then subtract this from each channel",
                          [&](const std::string& word) {
                            options.mean = ParseNumbers(word).value_or(std::vector<double>());
                            return !options.mean.empty();
                          });
  CLI::Option* deviation =
      add("--std", "S[,S,S]", "Then divide by this", [&](const std::string& word) {
        options.deviation = ParseNumbers(word).value_or(std::vector<double>());
        return !options.deviation.empty() && std::ranges::count(options.deviation, 0) == 0;
      });
  const auto use_imagenet = [&] {
    options.mean = {0.485, 0.456, 0.406};
    options.deviation = {0.229, 0.224, 0.225};
  };
  command.add_flag_callback("--imagenet", use_imagenet, "Use ImageNet's mean and deviation")
      ->excludes(mean, deviation)
      ->group(kPictureGroup);
  AddChoice<ChannelOrder>(command, "--channels",
                          "Their order; by default the model's metadata, or rgb",
                          {{"rgb", ChannelOrder::kRgb}, {"bgr", ChannelOrder::kBgr}}, options.order)
      ->group(kPictureGroup);
  AddChoice<Layout>(command, "--layout", "By default it follows from the model's shape",
                    {{"nchw", Layout::kChannelsFirst}, {"nhwc", Layout::kChannelsLast}},
                    options.layout)
      ->group(kPictureGroup);
}

void AddSessionFlags(CLI::App& command, Arguments& arguments) {
  Pairs& options = arguments.options;
  AddRepeatable(
      command, "-p,--provider", "NAME_OR_PATH[:DEVICE]",
      command.get_name() == "compare"
          ? "The provider to check, and again for the one to trust; that is cpu by default"
          : "A provider, in priority order; the default is cpu, and auto prefers a GPU",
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
  const auto add_input = [&](const std::string& word) { arguments.inputs.push_back(word); };
  command.allow_extras();
  AddRepeatable(command, "-i,--input", "[NAME=]VALUE",
                "An .npy, .npz, .pb, JSON, PNG or JPEG file; - for standard input;\n"
                "or values such as 1,2,3. After MODEL, the -i may be left out",
                add_input);
  command.add_flag("--round", arguments.rounds,
                   "Let a file's floats be rounded to the input's type");
  command.add_option("--data-set", arguments.data_set, "A folder of input_K.pb files")
      ->type_name("DIR");
  AddSessionFlags(command, arguments);
  AddPictureFlags(command, arguments.pictures);
}

void AddOutputFlags(CLI::App& run, Arguments& arguments) {
  CLI::Option* folder =
      run.add_option("-o,--output", arguments.output_folder, "Write output_K files to this folder")
          ->type_name("DIR");
  AddChoice<std::string>(run, "--format", "The format of those files; npy by default",
                         {{"npy", "npy"}, {"pb", "pb"}, {"png", "png"}}, arguments.output_format)
      ->needs(folder);
  run.add_option("--top", arguments.top, "Show the K classes with the highest scores")
      ->check(CLI::Range(1, std::numeric_limits<int>::max()).description(""))
      ->type_name("K");
  run.add_option("--labels", arguments.labels_file,
                 "Their names, as lines or JSON; implies --top 5")
      ->type_name("FILE");
  run.add_flag("--softmax", arguments.applies_softmax, "Turn those scores into probabilities");
  AddParsed(run, "--output-range", "BLACK,WHITE|auto", "For --format png; by default as --range",
            [&options = arguments.pictures](const std::string& word) {
              options.stretches_outputs = word == "auto";
              options.output_range = ParseRange(word);
              return options.stretches_outputs || options.output_range;
            })
      ->group(kPictureGroup);
}

void AddComparisonFlags(CLI::App& compare, Arguments& arguments) {
  AddPairs(compare, "--first-option", "KEY=VALUE", "A session option for the first provider alone",
           arguments.first_options);
  AddPairs(compare, "--second-option", "KEY=VALUE", "The same for the second",
           arguments.second_options);
  const auto add_bound = [&](const char* flag, const char* help, std::optional<double>& bound) {
    AddParsed(compare, flag, "NUMBER", help, [&bound](const std::string& word) {
      const auto numbers = ParseNumbers(word);
      if (numbers && numbers->size() == 1 && numbers->front() >= 0) bound = numbers->front();
      return bound.has_value();
    });
  };
  add_bound("--rtol", "The relative tolerance; 0.001, or 0.02 for floats under 32 bits",
            arguments.rtol);
  add_bound("--atol", "The absolute tolerance; 0.00001", arguments.atol);
}

void AddCommands(CLI::App& app, Arguments& arguments) {
  const auto add = [&](Command kind, const char* name, const char* help) -> CLI::App& {
    CLI::App& command = *app.add_subcommand(name, help);
    command.footer(std::string(ExamplesOf(name)));
    command.callback([&arguments, kind] { arguments.command = kind; });
    command.add_flag("--json", arguments.json, "Print the result as JSON");
    command.add_flag("-v,--verbose", arguments.verbose, "Print the library's messages");
    AddRepeatable(command, "--provider-folder", "DIR", "Look for providers here first",
                  [&](const std::string& word) { arguments.provider_folders.push_back(word); });
    return command;
  };

  CLI::App& run = add(Command::kRun, "run", "Run a model once, and summarise its outputs");
  AddModelFlags(run, arguments);
  AddOutputFlags(run, arguments);

  CLI::App& bench = add(Command::kBench, "bench", "Time a model");
  AddModelFlags(bench, arguments);
  bench.add_option("--runs", arguments.runs, "Stop after this many runs")
      ->check(CLI::Range(1, std::numeric_limits<int>::max()).description(""))
      ->type_name("N");
  bench.add_option("--seconds", arguments.seconds, "Stop after this long; 2 without --runs")
      ->check(CLI::Range(0.0, 1e6).description(""))
      ->type_name("S");
  bench.add_option("--profile", arguments.profile_file, "Write each step's time as a Chrome trace")
      ->type_name("FILE");

  CLI::App& compare =
      add(Command::kCompare, "compare", "Find the first node at which two providers differ");
  AddModelFlags(compare, arguments);
  AddComparisonFlags(compare, arguments);

  CLI::App& compile = add(Command::kCompile, "compile", "Write a plan, which opens quickly");
  AddModelFlags(compile, arguments);
  compile.add_option("-o,--output", arguments.plan_file, "The plan, usually named *.fplan")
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

Words CommandNames(const CLI::App& app) {
  Words names;
  for (const CLI::App* command : app.get_subcommands({})) names.push_back(command->get_name());
  return names;
}

// `onnx-run MODEL` means `run`, and `onnx-run help COMMAND` means `COMMAND --help`.
Status SpellOutCommand(const CLI::App& app, Words& words) {
  if (words.empty()) return Failure("give a model or a command");
  if (words.front() == "help") {
    words.erase(words.begin());
    words.emplace_back("--help");
  }
  const std::string first = words.front();
  const Words commands = CommandNames(app);
  if (first == "-h" || first == "--help" || first == "--version" ||
      std::ranges::count(commands, first) != 0) {
    return OkStatus();
  }
  if (std::ranges::all_of(first, absl::ascii_isalpha) && !IsFile(first)) {
    return Failure("unknown command '", first, "'", Suggestion(first, commands));
  }
  words.insert(words.begin(), "run");
  return OkStatus();
}

Status UnknownFlag(const CLI::App& app, const CLI::App& command, const std::string& flag) {
  for (const CLI::App* other : app.get_subcommands({})) {
    if (other->get_option_no_throw(flag) == nullptr) continue;
    return Failure(flag, " is a flag of '", other->get_name(), "', not of '", command.get_name(),
                   "'");
  }
  Words flags = {"--version"};
  for (const CLI::Option* option : command.get_options()) {
    for (const std::string& name : option->get_lnames()) flags.push_back("--" + name);
  }
  return Failure("unknown flag '", flag, "'", Suggestion(flag, flags));
}

// Takes the words that the parser left over as inputs, unless they look like flags. They are no
// positional option, because the parser would split one in brackets at its commas.
Status TakeSpareWords(const CLI::App& app, Words& inputs) {
  for (const CLI::App* command : app.get_subcommands()) {
    for (const std::string& word : command->remaining()) {
      if (word == "--") continue;
      if (word.size() > 1 && word[0] == '-' && !absl::ascii_isdigit(word[1]) && !IsFile(word)) {
        return UnknownFlag(app, *command, word.substr(0, word.find('=')));
      }
      inputs.push_back(word);
    }
  }
  return OkStatus();
}

ExitStatus Refuse(const CLI::App& app, std::string_view mistake) {
  const std::vector<CLI::App*> commands = app.get_subcommands();
  Say(absl::StrCat(mistake, "\nRun 'onnx-run ",
                   commands.empty() ? "" : commands[0]->get_name() + " ", "--help' for usage."));
  return ExitStatus::kUsage;
}

}  // namespace

std::variant<Arguments, ExitStatus> ParseCommandLine(int argc, const char* const* argv) {
  Arguments arguments;
  CLI::App app("Runs ONNX models with Ferrite. `onnx-run MODEL` means `run`.", "onnx-run");
  app.set_version_flag("--version", std::string("onnx-run ") + ferrite_version());
  app.require_subcommand(1);
  app.group("Commands");
  app.allow_windows_style_options(false);
  app.get_formatter()->column_width(kHelpColumn);
  app.get_formatter()->label("SUBCOMMAND", "COMMAND");
  AddCommands(app, arguments);
  app.footer(std::string(ExamplesOf("")));

  Words words(argv + 1, argv + argc);
  if (const Status status = SpellOutCommand(app, words); !status.ok())
    return Refuse(app, status.message());
  std::ranges::reverse(words);
  std::string mistake;
  try {
    app.parse(words);
  } catch (const CLI::Success& request) {
    app.exit(request);
    return ExitStatus::kSuccess;
  } catch (const CLI::ParseError& error) {
    mistake = error.what();
  }
  // An unknown flag comes first, since it is often the cause of the parser's error.
  if (const Status status = TakeSpareWords(app, arguments.inputs); !status.ok())
    mistake = status.message();
  if (!mistake.empty()) return Refuse(app, mistake);
  const size_t provider_count = ValuesOf(arguments.options, "provider").size();
  if (arguments.command == Command::kCompare && provider_count != 1 && provider_count != 2) {
    return Refuse(app, "name one or two providers to compare, with -p");
  }
  return arguments;
}

}  // namespace onnx_run
