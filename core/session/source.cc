#include "core/session/source.h"

#include <algorithm>

#include "core/base/checksum.h"
#include "core/base/mapped_file.h"
#include "core/import/import.h"

namespace ferrite {

StatusOr<Source::Bytes> Source::Map() const {
  if (memory_) return Bytes{*memory_};
  FERRITE_ASSIGN(MappedFile file, MappedFile::Open(path_));
  return Bytes{file.bytes(), std::make_shared<MappedFile>(std::move(file))};
}

StatusOr<plan::Plan> Source::Read(const SessionOptions& options, ProgressMeter meter) const {
  FERRITE_ASSIGN(Bytes bytes, Map());
  if (!plan::IsPlan(bytes.all)) {
    ImportOptions import = {.meter = meter, .memory_budget = options.Budget()};
    for (const auto& [name, unused] : options.custom_operators)
      import.custom_operators.insert(name);
    FERRITE_ASSIGN(Model model,
                   memory_ ? ImportModel(*memory_, path_, import) : ImportModel(path_, import));
    return plan::Plan{std::move(model)};
  }
  if (memory_ || options.copy_plan) {
    FERRITE_ASSIGN(const std::shared_ptr<Storage> storage, AllocateHost(bytes.all.size()));
    const std::span copy(static_cast<std::byte*>(storage->data), bytes.all.size());
    std::ranges::copy(bytes.all, copy.begin());
    bytes = {copy, storage};
  }
  StatusOr<plan::Plan> plan = plan::ReadPlan(bytes.all, bytes.owner, options.verify_plan);
  if (plan.ok() || memory_) return plan;
  return Within(path_, plan.status());
}

StatusOr<bool> Source::IsPlan() const {
  FERRITE_ASSIGN(const Bytes bytes, Map());
  return plan::IsPlan(bytes.all);
}

StatusOr<std::string> Source::Digest() const {
  FERRITE_ASSIGN(const Bytes bytes, Map());
  return ferrite::Digest(bytes.all);
}

bool Source::HasExternalData(const Model& model) const {
  if (model.external_ranges.empty() || IsPlan().value_or(false)) return true;
  return memory_ ? IsUnchangedIn(path_, model.external_ranges)
                 : IsUnchangedBeside(path_, model.external_ranges);
}

}  // namespace ferrite
