#include "providers/d3d12/instance.h"

#include <algorithm>
#include <atomic>

namespace ferrite::d3d12 {
namespace {

StatusOr<std::vector<std::unique_ptr<Adapter>>> UsableAdapters(const System& system) {
  std::vector<std::unique_ptr<Adapter>> usable;
  Status none = absl::UnavailableError("there is no Direct3D 12 adapter");
  for (const SystemAdapter& about : system.ListAdapters()) {
    StatusOr<std::unique_ptr<Adapter>> adapter = Adapter::Examine(system, about);
    if (adapter.ok()) {
      usable.push_back(*std::move(adapter));
    } else {
      none = absl::UnavailableError(absl::StrCat(none.message(), "; ", adapter.status().message()));
    }
  }
  if (usable.empty()) return none;
  std::ranges::stable_sort(usable, std::greater(), &Adapter::device_class);
  return usable;
}

}  // namespace

StatusOr<const Instance*> Instance::Get() {
  static std::atomic<const Instance*> first = nullptr;
  if (const Instance* known = first) return known;
  auto made = std::make_unique<Instance>();
  FERRITE_ASSIGN(made->compiler, hlsl::OpenCompiler());
  FERRITE_ASSIGN(made->system, System::Connect());
  FERRITE_ASSIGN(made->adapters, UsableAdapters(*made->system));
  const Instance* rival = nullptr;
  return first.compare_exchange_strong(rival, made.get()) ? made.release() : rival;
}

}  // namespace ferrite::d3d12
