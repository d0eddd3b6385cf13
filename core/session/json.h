#pragma once

#include <span>
#include <string>

#include "core/exec/engine.h"
#include "core/session/environment.h"
#include "core/session/session.h"

// The JSON documents that docs/c-api.md describes.
namespace ferrite {

std::string ReportToJson(const Session& session, const exec::Report& report);
std::string ProvidersToJson(std::span<const ProviderListing> providers);

}  // namespace ferrite
