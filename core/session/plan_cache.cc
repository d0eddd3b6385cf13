#include "core/session/plan_cache.h"

#include <algorithm>
#include <chrono>
#include <tuple>

#include "absl/strings/ascii.h"
#include "absl/strings/str_join.h"
#include "core/base/checksum.h"
#include "core/base/path.h"
#include "core/base/write_whole.h"

namespace ferrite {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kEntryExtension = ".fplan";
constexpr size_t kKeyLength = 32;
// A partial file that has not grown for this long has lost its writer.
constexpr std::chrono::minutes kAbandonedAfter(10);

// The folder may hold the application's own files too, and those are never touched.
bool IsOurs(std::string_view name) {
  return name.size() > kKeyLength && name.substr(kKeyLength).starts_with(kEntryExtension) &&
         std::ranges::all_of(name.substr(0, kKeyLength), absl::ascii_isxdigit);
}

}  // namespace

StatusOr<CacheEntry> CacheEntry::For(const Source& source, const std::string& fingerprint,
                                     const SessionOptions& options,
                                     std::shared_ptr<const Environment> environment) {
  FERRITE_ASSIGN(const std::string digest, source.Digest());
  std::string key =
      absl::StrCat(digest, fingerprint, absl::StrJoin(options.dims, " ", absl::PairFormatter("=")));
  for (const auto& [name, shape] : options.shapes) {
    absl::StrAppend(&key, " ", name, "=", absl::StrJoin(shape, "x"));
  }
  const std::string name = Digest(std::as_bytes(std::span(key))).append(kEntryExtension);
  // The application may change its working folder while the session lives.
  std::error_code error;
  const fs::path path = fs::absolute(PathFromUtf8(options.cache_dir) / name, error);
  if (error) return Invalid("option 'cache_dir': ", error.message());
  return CacheEntry(digest, path, options.cache_limit, std::move(environment));
}

std::optional<plan::Plan> CacheEntry::Read(const Source& source, SessionOptions options) const {
  options.verify_plan = true;
  const Source file = Source::File(PathToUtf8(path_));
  if (!file.IsPlan().value_or(false)) return std::nullopt;
  StatusOr<plan::Plan> plan = file.Read(options);
  // Another process may have evicted it meanwhile.
  if (!absl::IsNotFound(plan.status())) Warn(plan.status());
  if (!plan.ok() || !source.HasExternalData(plan->model)) return std::nullopt;
  std::error_code ignored;
  fs::last_write_time(path_, fs::file_time_type::clock::now(), ignored);
  environment_->Log(Severity::kInfo, absl::StrCat("using the cached plan ", PathToUtf8(path_)));
  return *std::move(plan);
}

Status CacheEntry::Write(plan::Plan plan) const {
  FERRITE_TRY(plan::WritePlan(std::move(plan), path_, limit_));
  Trim();
  return OkStatus();
}

void CacheEntry::Warn(const Status& trouble) const {
  if (trouble.ok()) return;
  environment_->Log(Severity::kWarning, absl::StrCat("cache_dir: ", trouble.message()));
}

void CacheEntry::Trim() const {
  // Another process may remove any file at any time, so every failure here is ignored.
  std::error_code ignored;
  std::vector<std::tuple<fs::file_time_type, fs::path, uintmax_t>> entries;
  for (const std::string& name : NamesIn(path_.parent_path())) {
    if (!IsOurs(name)) continue;
    const fs::path file = path_.parent_path() / PathFromUtf8(name);
    const uintmax_t size = fs::file_size(file, ignored);
    if (ignored) continue;
    const fs::file_time_type used = fs::last_write_time(file, ignored);
    if (name.size() == kKeyLength + kEntryExtension.size()) {
      entries.emplace_back(file == path_ ? fs::file_time_type::max() : used, file, size);
    } else if (name.ends_with(kPartialExtension) &&
               used < fs::file_time_type::clock::now() - kAbandonedAfter) {
      fs::remove(file, ignored);
    }
  }
  std::ranges::sort(entries, std::greater());
  uintmax_t total = 0;
  for (const auto& [used, path, size] : entries) {
    total += size;
    if (total > limit_) fs::remove(path, ignored);
  }
}

}  // namespace ferrite
