#include "core/partition/cost.h"

#include <algorithm>
#include <cmath>

namespace ferrite::partition {
namespace {

// Those of a mid-range desktop. They are constants so that a placement never depends on timing.
struct Speeds {
  double multiplications;  // Each is per second.
  double bytes;
};
constexpr Speeds kProcessor = {1e11, 2e10};
constexpr Speeds kGpu = {3e12, 3e11};
constexpr double kBusBytesPerSecond = 8e9;
constexpr double kCopyLatencySeconds = 10e-6;

double SampleCount(const ValueInfo& value, std::span<const int64_t> samples) {
  return static_cast<double>(ElementCount(value.type.shape).Evaluate(samples));
}

double SampleBytes(const ValueInfo& value, std::span<const int64_t> samples) {
  return SampleCount(value, samples) * static_cast<double>(ByteSize(value.type.dtype));
}

}  // namespace

double ProductWork(const Graph& graph, const Node& node, std::span<const int64_t> samples) {
  double squared = 1;
  for (const ValueId id : {node.input(0), node.input(1), node.outputs.front()}) {
    if (id.valid()) squared *= SampleCount(graph[id], samples);
  }
  return std::sqrt(squared);
}

double RunSeconds(const Graph& graph, const Node& node, bool is_product, bool on_gpu,
                  std::span<const int64_t> samples) {
  double bytes = 0;
  for (const std::vector<ValueId>* operands : {&node.inputs, &node.outputs}) {
    for (const ValueId id : *operands) bytes += id.valid() ? SampleBytes(graph[id], samples) : 0;
  }
  const Speeds& speeds = on_gpu ? kGpu : kProcessor;
  const double work = is_product ? ProductWork(graph, node, samples) : 0;
  return std::max(bytes / speeds.bytes, work / speeds.multiplications);
}

double CopySeconds(const ValueInfo& value, std::span<const int64_t> samples) {
  return kCopyLatencySeconds + SampleBytes(value, samples) / kBusBytesPerSecond;
}

}  // namespace ferrite::partition
