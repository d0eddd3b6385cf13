#include "apps/onnx-run/inputs/sources.h"

#include <algorithm>

#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/strip.h"
#include "apps/onnx-run/files.h"
#include "apps/onnx-run/formats/json.h"
#include "apps/onnx-run/formats/npy.h"
#include "apps/onnx-run/formats/npz.h"
#include "apps/onnx-run/formats/picture.h"
#include "apps/onnx-run/inputs/literal.h"
#include "apps/onnx-run/messages.h"

namespace onnx_run {
namespace {

using Sources = std::vector<Source>;

std::vector<std::string> InputNames(const Session& session) {
  std::vector<std::string> names;
  for (const ferrite_port* port : session.inputs()) names.emplace_back(port->name);
  return names;
}

Status UnknownInput(std::string_view name, const Session& session) {
  const std::vector<std::string> names = InputNames(session);
  if (names.empty()) return Failure("unknown input '", name, "'; the model has no inputs");
  const std::string suggestion = Suggestion(name, names);
  return Failure("unknown input '", name, "'", suggestion, suggestion.empty() ? "; the" : " The",
                 " inputs are ", Shortened(names));
}

const ferrite_port* OnlyInput(const Session& session) {
  return session.inputs().size() == 1 ? session.inputs()[0] : nullptr;
}

struct Assignment {
  const ferrite_port* port;  // Null when no name was given.
  std::string value;
};

// Names, paths and JSON may all hold '=', so the model's names decide where to split.
StatusOr<Assignment> SplitAssignment(const std::string& word, const Session& session) {
  for (size_t at = word.find('='); at != word.npos; at = word.find('=', at + 1)) {
    if (const ferrite_port* port = session.FindInput(word.substr(0, at))) {
      return Assignment{port, word.substr(at + 1)};
    }
  }
  const size_t equals = word.find('=');
  if (equals == word.npos || IsFile(word) || word.find_first_of("[{\"") == 0) {
    return Assignment{nullptr, word};
  }
  return UnknownInput(word.substr(0, equals), session);
}

// Only a .pb has no signature, and it may start like JSON.
Encoding EncodingOf(std::string_view bytes, std::string_view path) {
  if (IsNpy(bytes)) return Encoding::kNpy;
  if (IsPicture(bytes)) return Encoding::kPicture;
  if (absl::EndsWithIgnoreCase(path, ".pb")) return Encoding::kPb;
  const bool is_json = absl::EndsWithIgnoreCase(path, ".json") || FirstOfJson(bytes) == '[' ||
                       FirstOfJson(bytes) == '{' || CheckJson(bytes).ok();
  return is_json ? Encoding::kJson : Encoding::kPb;
}

StatusOr<Source> Load(const Assignment& assignment, const Session& session) {
  const auto& [port, value] = assignment;
  const ferrite_port* likely = port != nullptr ? port : OnlyInput(session);
  const bool takes_text = likely != nullptr && Present(*likely).kind == FERRITE_VALUE_TENSOR &&
                          Present(*likely).dtype == FERRITE_STRING;
  if (const auto json = LiteralAsJson(value, takes_text)) {
    return Source{port, "", Encoding::kJson, *json};
  }
  LET(bytes, value == "-" ? ReadStandardInput() : ReadFile(value));
  const Encoding encoding = EncodingOf(bytes, value);
  return Source{port, value == "-" ? "standard input" : value, encoding, std::move(bytes)};
}

// numpy.savez calls the arrays that it is given without names arr_0, arr_1 and so on.
const ferrite_port* InputOfMember(std::string_view name, const Session& session) {
  if (const ferrite_port* port = session.FindInput(name)) return port;
  size_t k = 0;
  const bool is_positional = absl::ConsumePrefix(&name, "arr_") && absl::SimpleAtoi(name, &k);
  return is_positional && k < session.inputs().size() ? session.inputs()[k] : nullptr;
}

Source SourceOf(Member& member, const ferrite_port* port, const Source& file) {
  return {port, file.origin, file.encoding, std::move(member.bytes)};
}

StatusOr<Sources> ChooseMember(std::vector<Member>& members, const Source& file) {
  auto chosen = std::ranges::find(members, file.port->name, &Member::name);
  if (members.size() == 1) chosen = members.begin();
  if (chosen != members.end()) return Sources{SourceOf(*chosen, file.port, file)};
  std::vector<std::string> names;
  for (const Member& member : members) names.push_back(member.name);
  return Failure("nothing in it is named '", file.port->name, "'; it holds ", Shortened(names));
}

// A spare member, such as a tokenizer's offsets, is passed over, unless it may be a missing input
// under a wrong name.
StatusOr<Sources> AssignMembers(std::vector<Member>& members, const Source& file,
                                const Session& session) {
  if (members.empty()) return Failure("it holds no values");
  if (file.port != nullptr) return ChooseMember(members, file);
  if (members.size() == 1 && OnlyInput(session) && !session.FindInput(members[0].name)) {
    return Sources{SourceOf(members[0], OnlyInput(session), file)};
  }
  Sources sources;
  std::vector<std::string> spare;
  for (Member& member : members) {
    if (const ferrite_port* port = InputOfMember(member.name, session)) {
      sources.push_back(SourceOf(member, port, file));
    } else {
      spare.push_back(member.name);
    }
  }
  if (spare.empty()) return sources;
  for (const ferrite_port* port : session.inputs()) {
    if (std::ranges::count(sources, port, &Source::port) != 0) continue;
    return Failure("it has no '", port->name, "', and the model has no input named ",
                   Shortened(spare), Suggestion(spare[0], {{port->name}}));
  }
  Say(absl::StrCat("ignored what the model does not take: ", Shortened(spare)));
  return sources;
}

StatusOr<Sources> Assign(Source& file, const Session& session) {
  // As a .pb, no bytes are an empty container.
  if (file.bytes.empty() && !absl::EndsWithIgnoreCase(file.origin, ".pb"))
    return Failure("it is empty");
  if (IsNpz(file.bytes)) {
    LET(members, UnpackNpz(file.bytes));
    file.encoding = Encoding::kNpy;
    return AssignMembers(members, file, session);
  }
  const ferrite_port* port = file.port != nullptr ? file.port : OnlyInput(session);
  if (file.encoding == Encoding::kJson && FirstOfJson(file.bytes) == '{') {
    LET(members, SplitJsonObject(file.bytes));
    const bool is_map = port != nullptr && Present(*port).kind == FERRITE_VALUE_MAP &&
                        std::ranges::none_of(members, [&](const Member& member) {
                          return member.name == port->name && member.bytes.starts_with('{');
                        });
    if (!is_map) return AssignMembers(members, file, session);
  }
  if (port == nullptr && file.encoding == Encoding::kPb) {
    const StatusOr<NamedValue> named = DecodePb(file.bytes, FERRITE_VALUE_TENSOR);
    if (named.ok()) port = session.FindInput(named->name);
  }
  if (port == nullptr) {
    // It may have been meant as an object, with the names in it.
    if (file.encoding == Encoding::kJson) RETURN_IF_FAILED(CheckJson(file.bytes));
    if (session.inputs().empty()) return Failure("the model has no inputs");
    return Failure("say which input this is, as NAME=VALUE; the inputs are ",
                   Shortened(InputNames(session)));
  }
  file.port = port;
  Sources sources;
  sources.push_back(std::move(file));
  return sources;
}

}  // namespace

StatusOr<Sources> FindSources(const std::string& word, const Session& session) {
  LET(assignment, SplitAssignment(word, session));
  LET(file, Load(assignment, session));
  const std::string where = file.origin.empty() ? word : file.origin;
  return Within(where, Assign(file, session));
}

}  // namespace onnx_run
