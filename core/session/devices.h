#pragma once

#include <memory>
#include <vector>

#include "core/base/status.h"
#include "core/plugin/device.h"
#include "core/session/environment.h"
#include "core/session/options.h"
#include "core/session/thread_team.h"

namespace ferrite {

// Opens the devices that `options` names, in priority order, and lends them `team`. Unless
// `no_fallback` is set the CPU comes last, if it can be opened.
StatusOr<std::vector<std::shared_ptr<plugin::Device>>> OpenDevices(
    const std::shared_ptr<const Environment>& environment, const SessionOptions& options,
    const std::shared_ptr<ThreadTeam>& team);

// Fails if `options` excludes operators from a provider that is not among `devices`.
Status CheckExclusions(const SessionOptions& options,
                       const std::vector<std::shared_ptr<plugin::Device>>& devices);

}  // namespace ferrite
