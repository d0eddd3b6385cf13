#pragma once

#include <memory>
#include <vector>

#include "core/base/status.h"
#include "core/plugin/device.h"
#include "core/session/environment.h"
#include "core/session/options.h"
#include "core/session/thread_team.h"

namespace ferrite {

// The devices that `options` names, in priority order. Unless `no_fallback` is set the CPU comes
// last, if it can be used.
StatusOr<std::vector<plugin::Description>> ChooseDevices(const Environment& environment,
                                                         const SessionOptions& options);

// Lends them `team`. `blobs` is empty, or has an earlier one for each.
StatusOr<std::vector<std::shared_ptr<plugin::Device>>> OpenDevices(
    const std::shared_ptr<const Environment>& environment, const SessionOptions& options,
    std::span<const plugin::Description> choices, std::span<const std::vector<uint8_t>> blobs,
    const std::shared_ptr<ThreadTeam>& team);

// The options' wishes, with their lists split. Fails if one names a provider that is not among
// `choices`, or what is neither an operator nor a node of `graph`.
StatusOr<std::map<std::string, partition::Wishes>> ResolveWishes(
    const SessionOptions& options, std::span<const plugin::Description> choices,
    const Graph& graph);

}  // namespace ferrite
