#include "core/session/environment.h"

#include <vector>

#include "api/boundary.h"
#include "core/session/json.h"

using namespace ferrite;
using namespace ferrite::api;

struct ferrite_environment : Counted {
  std::shared_ptr<const Environment> environment;
};

StatusOr<std::shared_ptr<const Environment>> api::EnvironmentOf(const ferrite_environment* handle) {
  if (handle != nullptr) return handle->environment;
  return Environment::Create({}, nullptr);
}

ferrite_error* ferrite_environment_create(const ferrite_environment_options* options,
                                          ferrite_environment** environment) {
  return Guard([&]() -> Status {
    FERRITE_REQUIRE(environment);
    constexpr size_t kFirstSize = FERRITE_SIZE_THROUGH(ferrite_environment_options, log_user);
    FERRITE_ASSIGN(const auto given, ReadStruct(options, kFirstSize, "options"));
    FERRITE_ASSIGN(const auto named,
                   Array(given.provider_folders, given.provider_folder_count, "provider_folders"));
    std::vector<std::string> folders;
    for (const char* folder : named) {
      FERRITE_REQUIRE(folder);
      folders.emplace_back(folder);
    }
    const auto log = [given](Severity severity, const std::string& message) {
      if (given.log) given.log(given.log_user, static_cast<int32_t>(severity), message.c_str());
    };
    FERRITE_ASSIGN(auto created, Environment::Create(folders, log));
    *environment = new ferrite_environment{{}, std::move(created)};
    return OkStatus();
  });
}

ferrite_error* ferrite_environment_providers(const ferrite_environment* environment,
                                             ferrite_blob** json) {
  return GuardArithmetic([&]() -> Status {
    FERRITE_REQUIRE(json);
    FERRITE_ASSIGN(const auto chosen, EnvironmentOf(environment));
    *json = new ferrite_blob(ProvidersToJson(chosen->ListProviders()));
    return OkStatus();
  });
}

void ferrite_environment_retain(ferrite_environment* environment) { Retain(environment); }
void ferrite_environment_release(ferrite_environment* environment) { Release(environment); }
