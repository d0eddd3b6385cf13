#include "providers/gpu/program.h"

#include <algorithm>

#include "providers/gpu/fitter.h"

namespace ferrite::gpu {

Program::Program(Device& device, std::vector<StepDispatches> steps, size_t size_count,
                 size_t buffer_count)
    : device_(device),
      steps_(std::move(steps)),
      size_count_(size_count),
      buffer_count_(buffer_count) {
  for (size_t step = 0; step < steps_.size(); ++step) {
    const Repetition& repetition = steps_[step].repetition;
    for (size_t k = 0; k < steps_[step].dispatches.size(); ++k) {
      Dispatch& dispatch = steps_[step].dispatches[k];
      if (device.capabilities().cuts_long_loops) GuardLoops(dispatch);
      if (RecordFaults(dispatch.kernel)) {
        dispatch.ranges.push_back(
            {kFaults, std::ssize(faulting_steps_) * kAlignment, int64_t{sizeof(FaultRecord)}});
        faulting_steps_.push_back(static_cast<int>(step));
      }
      std::vector<bool> loads_quads(dispatch.kernel.buffers.size());
      for (const kernel::Instruction& in : dispatch.kernel.instructions) {
        if (in.op == kernel::Op::kLoadQuad) loads_quads[in.immediate] = true;
      }
      const bool repeats = k >= repetition.first && k < repetition.end;
      sites_.push_back({&dispatch, step, repeats ? &repetition : nullptr, std::move(loads_quads)});
    }
  }
}

Status Program::Specialise(std::span<const int64_t> sizes, std::vector<Fit>& fits) const {
  const auto is_empty = [&](const Dim& count) { return count.Evaluate(sizes) <= 0; };
  std::vector<std::pair<Site*, Variant*>> added;
  Fitter fitter(device_.capabilities(), sizes);
  fits.assign(sites_.size(), {});
  const std::lock_guard lock(mutex_);
  for (size_t n = 0; n < sites_.size(); ++n) {
    Site& site = sites_[n];
    const Dispatch& dispatch = *site.dispatch;
    const bool repeats = site.repetition != nullptr;
    if ((repeats && is_empty(site.repetition->count)) ||
        std::ranges::any_of(dispatch.groups, is_empty))
      continue;
    const Status status =
        fitter.Fit(dispatch, repeats ? site.repetition->counter_slot : -1, site.loads_quads);
    if (!status.ok()) return Within(absl::StrCat("step ", site.step), status);
    // A variant chosen for other sizes may do for these.
    const auto known = std::ranges::find_if(site.built, [&](const Variant* variant) {
      return fitter.GatheredBytes(variant->forms()).has_value();
    });
    const Variant* variant =
        known != site.built.end()
            ? *known
            : added.emplace_back(&site, &device_.variants.Find(dispatch.kernel, fitter.forms()))
                  .second;
    fits[n] = {variant, fitter.box(), fitter.GatheredBytes(variant->forms()).value_or(0)};
  }

  std::vector<std::pair<Site*, Variant*>> distinct;
  for (const auto& entry : added) {
    const auto same = [&](const auto& other) { return other.second == entry.second; };
    if (std::ranges::none_of(distinct, same)) distinct.push_back(entry);
  }
  FERRITE_TRY(device_.ParallelFor(distinct.size(), [&](size_t k) {
    const auto [site, variant] = distinct[k];
    return Within(absl::StrCat("compiling step ", site->step), variant->Build(*device_.backend));
  }));
  for (const auto& [site, variant] : added) site->built.push_back(variant);
  return OkStatus();
}

}  // namespace ferrite::gpu
