#include "core/session/devices.h"

#include <algorithm>

#include "core/session/names.h"

namespace ferrite {
namespace {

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

}  // namespace

StatusOr<std::vector<std::shared_ptr<plugin::Device>>> OpenDevices(
    const std::shared_ptr<const Environment>& environment, const SessionOptions& options,
    const std::shared_ptr<ThreadTeam>& team) {
  const std::shared_ptr<Services> services(new Services{environment, team, options.texts});
  std::vector<std::shared_ptr<plugin::Device>> devices;
  const auto open = [&](const ProviderChoice& choice) -> Status {
    FERRITE_ASSIGN(const ferrite_provider table, environment->LoadProvider(choice.name_or_path));
    FERRITE_ASSIGN(std::shared_ptr<plugin::Device> device,
                   plugin::Device::Open(table, choice.device, {services, &services->table}));
    environment->Log(Severity::kInfo,
                     absl::StrCat("provider '", table.name, "' opened ", device->info().name));
    devices.push_back(std::move(device));
    return OkStatus();
  };

  if (options.providers.empty()) FERRITE_TRY(open({kCpuProvider}));
  for (const ProviderChoice& choice : options.providers) {
    FERRITE_TRY(open(choice.name_or_path == "auto" ? ChooseAutomatically(*environment) : choice));
  }
  const auto is_cpu = [](const auto& device) { return device->provider_name() == kCpuProvider; };
  if (!options.no_fallback && std::ranges::none_of(devices, is_cpu)) {
    if (const Status status = open({kCpuProvider}); !status.ok()) {
      environment->Log(Severity::kWarning, absl::StrCat("no fallback: ", status.message()));
    }
  }
  return devices;
}

Status CheckExclusions(const SessionOptions& options,
                       const std::vector<std::shared_ptr<plugin::Device>>& devices) {
  std::vector<std::string> names;
  names.reserve(devices.size());
  for (const auto& device : devices) names.push_back(device->provider_name());
  for (const auto& [name, operators] : options.excluded) {
    if (std::ranges::count(names, name) != 0) continue;
    return Within(absl::StrCat("option 'exclude.", name, "'"),
                  UnknownName("provider", name, names));
  }
  return OkStatus();
}

}  // namespace ferrite
