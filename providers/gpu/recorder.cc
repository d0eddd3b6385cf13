#include "providers/gpu/recorder.h"

#include <algorithm>

namespace ferrite::gpu {

void Recorder::AddLaunch(Launch launch, std::span<const Slice> bindings) {
  const std::vector<bool>& written = launch.pipeline->signature().written;
  for (size_t k = 0; k < bindings.size(); ++k) {
    if (IsHazard(bindings[k], written[k])) AddBarrier(false);
  }
  for (size_t k = 0; k < bindings.size(); ++k) {
    (written[k] ? writes_ : reads_).push_back(bindings[k]);
  }
  launch.first_binding = commands_.bindings.size();
  commands_.bindings.insert(commands_.bindings.end(), bindings.begin(), bindings.end());
  commands_.list.emplace_back(launch);
}

void Recorder::AddCopy(const Slice& from, const Slice& to) {
  if (IsHazard(from, false) || IsHazard(to, true)) AddBarrier(false);
  reads_.push_back(from);
  writes_.push_back(to);
  commands_.list.emplace_back(Copy{from, to});
}

void Recorder::AddClear(const Slice& words) {
  if (IsHazard(words, true)) AddBarrier(false);
  writes_.push_back(words);
  commands_.list.emplace_back(Clear{words});
}

const Commands& Recorder::Finish(const Slice& parameters) {
  AddBarrier(true);
  commands_.parameters = parameters;
  return commands_;
}

void Recorder::Reset() {
  commands_.list.clear();
  commands_.bindings.clear();
  reads_.clear();
  writes_.clear();
}

bool Recorder::IsHazard(const Slice& slice, bool written) const {
  const auto overlaps = [&](const Slice& other) { return slice.Overlaps(other); };
  return std::ranges::any_of(writes_, overlaps) ||
         (written && std::ranges::any_of(reads_, overlaps));
}

void Recorder::AddBarrier(bool to_host) {
  commands_.list.emplace_back(Barrier{to_host});
  reads_.clear();
  writes_.clear();
}

}  // namespace ferrite::gpu
