#pragma once

#include <span>
#include <vector>

#include "providers/gpu/backend.h"

namespace ferrite::gpu {

// Writes the commands of one submission, with a barrier before each that has a hazard.
class Recorder {
 public:
  // Fills in `launch.first_binding`.
  void AddLaunch(Launch launch, std::span<const Slice> bindings);
  void AddCopy(const Slice& from, const Slice& to);
  void AddClear(const Slice& words);
  void AddTimestamp() { commands_.list.emplace_back(Timestamp{}); }

  // Ends with the barrier that later submissions and the host rely on. More may still be added.
  const Commands& Finish(const Slice& parameters = {});
  // Keeps the capacity.
  void Reset();

  size_t size() const { return commands_.list.size(); }

 private:
  bool IsHazard(const Slice& slice, bool written) const;
  void AddBarrier(bool to_host);

  Commands commands_;
  // Since the last barrier.
  std::vector<Slice> reads_;
  std::vector<Slice> writes_;
};

}  // namespace ferrite::gpu
