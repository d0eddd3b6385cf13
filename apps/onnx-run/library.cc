#include "apps/onnx-run/library.h"

#include <algorithm>

#include "absl/strings/match.h"
#include "apps/onnx-run/messages.h"
#include "apps/onnx-run/progress.h"

namespace onnx_run {
namespace {

void LogAll(void*, int32_t, const char* message) { Say(message); }

void LogWarnings(void*, int32_t severity, const char* message) {
  if (severity >= FERRITE_LOG_WARNING) Say(message);
}

StatusOr<std::shared_ptr<ferrite_environment>> NewEnvironment(const Arguments& arguments) {
  std::vector<const char*> folders;
  for (const std::string& folder : arguments.provider_folders) folders.push_back(folder.c_str());
  const ferrite_environment_options options = {sizeof(options), folders.data(), folders.size(),
                                               arguments.verbose ? LogAll : LogWarnings};
  ferrite_environment* environment = nullptr;
  RETURN_IF_FAILED(Take(ferrite_environment_create(&options, &environment)));
  return std::shared_ptr<ferrite_environment>(environment, ferrite_environment_release);
}

void ReleaseSession(ferrite_session* session) {
  const InterruptDelay delay(Patience::kUntilDone);
  ferrite_session_release(session);
}

void RecordStep(void* profile, const ferrite_step_time* step) {
  static_cast<std::vector<StepTime>*>(profile)->push_back(
      {step->name, step->provider, static_cast<double>(step->nanoseconds) / 1e6});
}

ferrite_run_options Watched(ProgressBar& bar) {
  return {.struct_size = sizeof(ferrite_run_options),
          .cancel = InterruptCancel(),
          .progress = ProgressBar::callback(),
          .progress_user = &bar};
}

}  // namespace

StatusOr<Session> Session::Open(const std::string& path, const Arguments& arguments) {
  LET(environment, NewEnvironment(arguments));
  std::vector<ferrite_entry> entries;
  for (const auto& [key, value] : arguments.options) {
    entries.push_back({key.c_str(), value.c_str()});
  }
  // With a cache, any call may be writing a large plan.
  const bool has_cache = !ValuesOf(arguments.options, "cache_dir").empty();
  const Patience patience = has_cache ? Patience::kUntilDone : Patience::kBrief;
  const InterruptDelay delay(patience);
  ProgressBar bar(arguments.verbose);
  const ferrite_session_options options = {.struct_size = sizeof(options),
                                           .environment = environment.get(),
                                           .entries = entries.data(),
                                           .entry_count = entries.size(),
                                           .cancel = InterruptCancel(),
                                           .progress = ProgressBar::callback(),
                                           .progress_user = &bar};
  ferrite_session* session = nullptr;
  RETURN_IF_FAILED(Take(ferrite_session_open(path.c_str(), &options, &session)));
  return Session(session, patience);
}

Session::Session(ferrite_session* session, Patience patience)
    : session_(session, ReleaseSession), patience_(patience) {
  while (const ferrite_port* port = ferrite_session_input(session, inputs_.size())) {
    inputs_.push_back(port);
  }
  while (const ferrite_port* port = ferrite_session_output(session, outputs_.size())) {
    outputs_.push_back(port);
  }
}

const ferrite_port* Session::FindInput(std::string_view name) const {
  for (size_t k = 0; const ferrite_port* port = ferrite_session_initializer(session_.get(), k);
       ++k) {
    if (port->name == name) return port;
  }
  const auto found = std::ranges::find(inputs_, name, &ferrite_port::name);
  return found != inputs_.end() ? *found : nullptr;
}

std::string_view Session::Metadata(std::string_view key) const {
  for (size_t k = 0; const ferrite_entry* entry = ferrite_session_metadata(session_.get(), k);
       ++k) {
    if (absl::EqualsIgnoreCase(entry->key, key)) return entry->value;
  }
  return "";
}

StatusOr<std::vector<Value>> Session::Run(std::span<const NamedValue> inputs,
                                          std::vector<StepTime>* profile) const {
  std::vector<const char*> names;
  std::vector<ferrite_value*> values;
  for (const NamedValue& input : inputs) {
    names.push_back(input.name.c_str());
    values.push_back(input.value.get());
  }
  const InterruptDelay delay(patience_);
  ProgressBar bar;
  ferrite_run_options options = Watched(bar);
  options.profile = profile ? RecordStep : nullptr;
  options.profile_user = profile;
  std::vector<ferrite_value*> results(outputs_.size());
  RETURN_IF_FAILED(
      Take(ferrite_session_run(session_.get(), &options, names.data(), values.data(), values.size(),
                               nullptr, results.data(), results.size())));
  return std::vector<Value>(results.begin(), results.end());
}

StatusOr<std::string> Session::Prepare(std::span<const Shape> shapes) const {
  std::vector<ferrite_shape> views;
  for (const Shape& shape : shapes) views.push_back({shape.data(), shape.size()});
  const InterruptDelay delay(patience_);
  ProgressBar bar;
  const ferrite_run_options options = Watched(bar);
  ferrite_blob* json = nullptr;
  RETURN_IF_FAILED(
      Take(ferrite_session_prepare(session_.get(), &options, views.data(), views.size(), &json)));
  return Take(json);
}

Status Session::Save(const std::string& path) const {
  const InterruptDelay delay(Patience::kUntilDone);
  return Take(ferrite_session_save(session_.get(), path.c_str()));
}

StatusOr<uint64_t> Session::CompileCount() const {
  ferrite_counters counters = {sizeof(counters)};
  RETURN_IF_FAILED(Take(ferrite_session_counters(session_.get(), &counters)));
  return counters.graph_compilations + counters.device_compilations;
}

StatusOr<std::string> ListProviders(const Arguments& arguments) {
  LET(environment, NewEnvironment(arguments));
  ferrite_blob* json = nullptr;
  RETURN_IF_FAILED(Take(ferrite_environment_providers(environment.get(), &json)));
  return Take(json);
}

}  // namespace onnx_run
