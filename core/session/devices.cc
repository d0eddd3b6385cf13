#include "core/session/devices.h"

#include <algorithm>

#include "absl/strings/str_split.h"
#include "core/ops/registry.h"
#include "core/session/names.h"

namespace ferrite {
namespace {

constexpr char kInterpreter[] = "reference";

struct Services {
  static Services& From(void* self) { return *static_cast<Services*>(self); }

  static void ParallelFor(void* self, int64_t count, ferrite_task task, void* closure) {
    From(self).team->ParallelFor(count, task, closure);
  }

  static void Log(void* self, int32_t severity, const char* message) {
    From(self).environment->Log(static_cast<Severity>(std::clamp(severity, 0, 3)), message);
  }

  static const char* Option(void* self, const char* key) {
    const std::map<std::string, std::string>& options = From(self).options;
    const auto found = options.find(key);
    return found != options.end() ? found->second.c_str() : nullptr;
  }

  std::shared_ptr<const Environment> environment;
  std::shared_ptr<ThreadTeam> team;
  std::map<std::string, std::string> options;
  ferrite_services table = {sizeof(table), this, team->size(), ParallelFor, Log, Option, nullptr};
};

ProviderChoice ChooseAutomatically(const Environment& environment) {
  for (const ProviderListing& provider : environment.ListProviders()) {
    if (!provider.devices.ok()) continue;
    for (uint32_t index = 0; index < provider.devices->size(); ++index) {
      if ((*provider.devices)[index].kind == FERRITE_DEVICE_GPU) return {provider.name, index};
    }
  }
  return {kCpuProvider};
}

StatusOr<plugin::Description> Describe(const Environment& environment, const ProviderChoice& choice,
                                       const void* handles = nullptr) {
  FERRITE_ASSIGN(const ferrite_provider table, environment.LoadProvider(choice.name_or_path));
  return handles != nullptr ? plugin::DescribeApplicationDevice(table, handles)
                            : plugin::DescribeDevice(table, choice.device);
}

void CollectNames(const Graph& graph, std::set<std::string>& names) {
  for (const Node& node : graph.nodes) names.insert({node.name, node.source_op});
  ForEachSubgraph(graph, [&](const auto& inner) { CollectNames(*inner, names); });
}

Status SplitLists(std::set<std::string>& lists, const std::set<std::string>& known) {
  for (const std::string& list : std::exchange(lists, {})) {
    const std::vector<std::string> names =
        known.contains(list) ? std::vector{list}
                             : std::vector<std::string>(absl::StrSplit(list, ','));
    for (const std::string& name : names) {
      if (name.empty() || (!known.contains(name) && ops::FindOperator(name) == nullptr)) {
        return Invalid(
            "expected operators or nodes as 'inspect' names them, such as Conv,Relu, got '", name,
            "'");
      }
      lists.insert(name);
    }
  }
  return OkStatus();
}

}  // namespace

StatusOr<std::vector<plugin::Description>> ChooseDevices(const Environment& environment,
                                                         const SessionOptions& options) {
  std::vector<plugin::Description> choices;
  const auto has = [&](std::string_view name) {
    return std::ranges::any_of(choices, [&](const auto& one) { return one.table.name == name; });
  };
  const auto add = [&](const ProviderChoice& choice) -> Status {
    StatusOr<plugin::Description> found =
        Describe(environment, choice, choices.empty() ? options.application_device : nullptr);
    const bool processor_is_too_old =
        choice.name_or_path == kCpuProvider && absl::IsUnavailable(found.status());
    if (processor_is_too_old && !options.no_fallback) {
      if (has(kInterpreter)) return OkStatus();
      environment.Log(Severity::kWarning,
                      absl::StrCat(found.status().message(), "; the interpreter '", kInterpreter,
                                   "' takes its place, and is far slower"));
      found = Describe(environment, {kInterpreter});
    }
    FERRITE_ASSIGN(plugin::Description device, std::move(found));
    choices.push_back(device);
    return OkStatus();
  };

  if (options.application_device != nullptr && !options.providers.empty() &&
      (options.providers.front().name_or_path == "auto" || options.providers.front().device != 0)) {
    return Invalid(
        "with 'application_device', the first 'provider' must be a plain name such as vulkan, "
        "neither auto nor one with a device's number");
  }
  if (options.providers.empty()) FERRITE_TRY(add({kCpuProvider}));
  for (const ProviderChoice& choice : options.providers) {
    FERRITE_TRY(add(choice.name_or_path == "auto" ? ChooseAutomatically(environment) : choice));
  }
  if (!options.no_fallback && !has(kCpuProvider)) {
    if (const Status status = add({kCpuProvider}); !status.ok()) {
      environment.Log(Severity::kWarning, absl::StrCat("no fallback: ", status.message()));
    }
  }
  return choices;
}

StatusOr<std::vector<std::shared_ptr<plugin::Device>>> OpenDevices(
    const std::shared_ptr<const Environment>& environment, const SessionOptions& options,
    std::span<const plugin::Description> choices, std::span<const std::vector<uint8_t>> blobs,
    const std::shared_ptr<ThreadTeam>& team) {
  const std::shared_ptr<Services> services(new Services{environment, team, options.texts});
  services->table.memory_budget = options.Budget();
  if (!options.cache_dir.empty()) {
    services->table.cache_folder = Services::Option(services.get(), "cache_dir");
  }
  std::vector<std::shared_ptr<plugin::Device>> devices;
  for (size_t k = 0; k < choices.size(); ++k) {
    const plugin::Description& choice = choices[k];
    FERRITE_ASSIGN(devices.emplace_back(),
                   plugin::Device::Open(choice, {services, &services->table},
                                        k < blobs.size() ? blobs[k] : plugin::Bytes()));
    environment->Log(Severity::kInfo,
                     absl::StrCat("provider '", choice.table.name, "' opened ", choice.info.name));
  }
  return devices;
}

StatusOr<std::map<std::string, partition::Wishes>> ResolveWishes(
    const SessionOptions& options, std::span<const plugin::Description> choices,
    const Graph& graph) {
  std::map<std::string, partition::Wishes> wishes = options.wishes;
  if (wishes.empty()) return wishes;
  std::vector<std::string> providers;
  for (const plugin::Description& choice : choices) providers.emplace_back(choice.table.name);
  std::set<std::string> names;
  CollectNames(graph, names);
  for (auto& [provider, wish] : wishes) {
    for (const auto& [key, lists] : {std::pair("exclude", &wish.excluded), {"pin", &wish.pinned}}) {
      if (lists->empty()) continue;
      FERRITE_TRY(Within(absl::StrCat("option '", key, ".", provider, "'"),
                         std::ranges::count(providers, provider) != 0
                             ? SplitLists(*lists, names)
                             : UnknownName("provider", provider, providers)));
    }
  }
  return wishes;
}

}  // namespace ferrite
