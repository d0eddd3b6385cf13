#pragma once

#include <filesystem>
#include <functional>
#include <ostream>
#include <string_view>

#include "core/base/status.h"

namespace ferrite {

// Ends the name of a file that is still being written, or whose writer was killed.
inline constexpr std::string_view kPartialExtension = ".partial";

// Gives `path` what `write` produces, and makes any missing folders. Until that is complete, and
// after a failure, an earlier file is untouched, and readers who have it open keep it.
Status WriteWhole(const std::filesystem::path& path,
                  const std::function<void(std::ostream&)>& write);

}  // namespace ferrite
