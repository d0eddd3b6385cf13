#include "providers/gpu/program.h"

#include <algorithm>

namespace ferrite::gpu {
namespace {

// All but which buffers are gathered.
Status FindForms(const Capabilities& device, const Dispatch& dispatch,
                 const std::vector<bool>& loads_quads, std::span<const int64_t> sizes,
                 std::vector<BufferForm>& forms) {
  forms.assign(dispatch.ranges.size(), {});
  for (size_t k = 0; k < forms.size(); ++k) {
    const Extent extent(dispatch.ranges[k], sizes);
    if (extent.bound_bytes() > device.max_binding_bytes) {
      const int64_t pieces = (extent.bound_bytes() - 1) / PieceBytes(device) + 1;
      forms[k].pieces = static_cast<int>(std::min<int64_t>(pieces, device.max_bindings + 1));
    }
    const auto element_bytes = static_cast<int64_t>(ByteSize(dispatch.kernel.buffers[k].dtype));
    forms[k].misaligned = loads_quads[k] && extent.offset % (4 * element_bytes) != 0;
    if (dispatch.kernel.index_bits == 32 && extent.bound_bytes() / element_bytes > INT32_MAX) {
      return Unsupported("a tensor of ", extent.bytes, " bytes is too large for 32-bit indices");
    }
  }
  return OkStatus();
}

// Gathers the smallest ranges until the rest have a binding each, or returns false.
bool GatherExcess(const Capabilities& device, const Dispatch& dispatch,
                  std::span<const int64_t> sizes, std::vector<BufferForm>& forms) {
  int64_t excess = -device.max_bindings;
  std::vector<size_t> whole;
  for (size_t k = 0; k < forms.size(); ++k) {
    excess += forms[k].pieces;
    if (forms[k].pieces == 1) whole.push_back(k);
  }
  if (excess <= 0) return true;
  if (excess >= std::ssize(whole)) return false;
  std::ranges::stable_sort(whole, {},
                           [&](size_t k) { return Extent(dispatch.ranges[k], sizes).bytes; });
  for (int64_t n = 0; n <= excess; ++n) forms[whole[n]].gathered = true;
  return true;
}

// Whether a variant chosen for other sizes will do for these.
bool Serves(const Capabilities& device, const Variant& variant, const Dispatch& dispatch,
            std::span<const int64_t> sizes, const std::vector<BufferForm>& needed) {
  int64_t gathered_bytes = 0;
  for (size_t k = 0; k < needed.size(); ++k) {
    const BufferForm& form = variant.forms()[k];
    if (form.pieces != needed[k].pieces || (needed[k].misaligned && !form.misaligned)) return false;
    if (form.gathered) gathered_bytes += Extent(dispatch.ranges[k], sizes).gathered_bytes();
  }
  return gathered_bytes <= device.max_binding_bytes;
}

}  // namespace

Extent::Extent(const Range& range, std::span<const int64_t> sizes)
    : offset(range.offset.Evaluate(sizes)),
      bytes(std::max<int64_t>(range.bytes.Evaluate(sizes), 0)) {}

Program::Program(Device& device, std::vector<Step> steps, size_t size_count, size_t buffer_count)
    : device_(device),
      steps_(std::move(steps)),
      size_count_(size_count),
      buffer_count_(buffer_count) {
  for (size_t step = 0; step < steps_.size(); ++step) {
    const Repetition& repetition = steps_[step].work.repetition;
    for (size_t k = 0; k < steps_[step].work.dispatches.size(); ++k) {
      Dispatch& dispatch = steps_[step].work.dispatches[k];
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
      sites_.push_back({&dispatch, step, repeats ? repetition.count : 1, std::move(loads_quads)});
    }
  }
}

Status Program::Specialise(std::span<const int64_t> sizes,
                           std::vector<const Variant*>& variants) const {
  const Capabilities& limits = device_.capabilities();
  const auto is_empty = [&](const Dim& count) { return count.Evaluate(sizes) <= 0; };
  std::vector<std::pair<Site*, Variant*>> added;
  std::vector<BufferForm> forms;
  variants.assign(sites_.size(), nullptr);
  const std::lock_guard lock(mutex_);
  for (size_t n = 0; n < sites_.size(); ++n) {
    Site& site = sites_[n];
    const Dispatch& dispatch = *site.dispatch;
    if (is_empty(site.count) || std::ranges::any_of(dispatch.groups, is_empty)) continue;
    FERRITE_TRY(FindForms(limits, dispatch, site.loads_quads, sizes, forms));
    const auto serves = [&](const Variant* variant) {
      return Serves(limits, *variant, dispatch, sizes, forms);
    };
    if (const auto known = std::ranges::find_if(site.built, serves); known != site.built.end()) {
      variants[n] = *known;
      continue;
    }
    Variant* variant = nullptr;
    if (GatherExcess(limits, dispatch, sizes, forms)) {
      variant = &device_.variants.Find(dispatch.kernel, forms);
    }
    if (variant == nullptr || !serves(variant)) {
      return Unsupported("the tensors of step ", site.step, " do not fit the device's ",
                         limits.max_bindings, " bindings of ", limits.max_binding_bytes, " bytes");
    }
    variants[n] = added.emplace_back(&site, variant).second;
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
