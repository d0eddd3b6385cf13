#include "providers/gpu/kernels/estimate.h"

#include <algorithm>

#include "providers/gpu/kernels/tuning.h"
#include "providers/gpu/kernels/writer.h"

namespace ferrite::gpu {
namespace {

// In nanoseconds.
constexpr double kStart = 1000;     // For a workgroup's first loads and last stores.
constexpr double kStoreSum = 0.15;  // On one unit.
constexpr double kMerge = 2500;     // For one more dispatch.
constexpr double kMergeSplit = 60;  // For each split that it reads in turn.
constexpr double kMergeSum = 0.25;  // On one unit.

double Predict(const Capabilities& device, const Pace& pace, const Workload& work, int64_t splits) {
  const int64_t units = device.compute_units > 0 ? device.compute_units : TuningFor(device).units;
  const int64_t groups = DivideUp(work.tiles * splits, units);  // On the busiest unit.
  const auto steps = static_cast<double>(DivideUp(work.steps, splits));
  const auto sums = static_cast<double>(work.tile_sums);
  const double busy =
      steps * static_cast<double>(work.step_products) / pace.products + sums * kStoreSum;
  // Resident workgroups fill one another's waits.
  const auto wave = [&](int64_t count) {
    const auto together = static_cast<double>(count);
    return count == 0 ? 0 : kStart + together * busy + steps * pace.wait / together;
  };
  const int64_t full_waves = groups / pace.resident;
  const double time =
      static_cast<double>(full_waves) * wave(pace.resident) + wave(groups % pace.resident);
  if (splits == 1) return time;
  return time + kMerge + static_cast<double>(splits) * kMergeSplit +
         static_cast<double>(groups) * sums * kMergeSum;
}

}  // namespace

Estimate BestSplit(const Capabilities& device, const Pace& pace, const Workload& work,
                   int64_t most) {
  Estimate best{Predict(device, pace, work, 1), 1};
  for (int64_t splits = 2; splits <= std::min(most, work.steps); ++splits) {
    const double time = Predict(device, pace, work, splits);
    if (time < best.nanoseconds) best = {time, splits};
  }
  return best;
}

}  // namespace ferrite::gpu
