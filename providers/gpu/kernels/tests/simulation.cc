#include "providers/gpu/kernels/tests/simulation.h"

#include <algorithm>

#include "providers/differential/native_node.h"

namespace ferrite::gpu {

std::vector<Capabilities> TestDevices() {
  std::vector<Capabilities> devices;
  for (const DeviceClass type :
       {DeviceClass::kSoftware, DeviceClass::kIntegrated, DeviceClass::kDiscrete}) {
    const bool software = type == DeviceClass::kSoftware;
    devices.push_back({.device_class = type});
    devices.push_back({.device_class = type,
                       .max_workgroup_size = 1024,
                       .max_workgroup_bytes = 48 << 10,
                       .subgroup_size = software ? 8 : 32,
                       .matrix = software ? MatrixShape{8, 8, 8} : MatrixShape{16, 8, 16}});
  }
  return devices;
}

flatbuffers::Offset<abi::Launch> WriteLaunch(flatbuffers::FlatBufferBuilder& builder,
                                             const Shape& grid, const kernel::BuiltKernel& built,
                                             const std::vector<int>& buffers,
                                             std::span<const int64_t> typical) {
  const auto size_of = [&](const Dim& dim) {
    return abi::Size(dim.Evaluate(typical), dim.is_constant() ? -1 : dim.terms()[0].factors[0].id);
  };
  std::vector<abi::Size> axes, parameters;
  std::vector<abi::Binding> bindings;
  for (const Dim& axis : grid) axes.push_back(size_of(axis));
  for (const kernel::Parameter& parameter : built.parameters)
    parameters.push_back(size_of(parameter.size));
  for (const int buffer : buffers) bindings.emplace_back(size_of(0), size_of(0), buffer);
  return abi::CreateLaunchDirect(builder, 0, &axes, &parameters, &bindings);
}

std::optional<kernel::Fault> Simulate(const StepDispatches& step, std::span<const int64_t> given,
                                      std::span<void* const> buffers) {
  std::vector<int64_t> sizes(given.begin(), given.end());
  sizes.push_back(0);
  const Repetition& repetition = step.repetition;
  std::vector<std::pair<size_t, int64_t>> launches;  // A dispatch, and its iteration.
  for (size_t k = 0; k < repetition.first; ++k) launches.emplace_back(k, 0);
  for (int64_t iteration = 0; iteration < repetition.count.Evaluate(sizes); ++iteration) {
    for (size_t k = repetition.first; k < repetition.end; ++k) launches.emplace_back(k, iteration);
  }
  for (size_t k = repetition.end; k < step.dispatches.size(); ++k) launches.emplace_back(k, 0);

  const std::shared_ptr<void> scratch = differential::Fenced(step.scratch_bytes.Evaluate(sizes));
  for (const auto& [number, iteration] : launches) {
    const Dispatch& dispatch = step.dispatches[number];
    if (repetition.counter_slot >= 0) sizes[repetition.counter_slot] = iteration;
    std::vector<int64_t> groups, parameters;
    std::vector<void*> memory;
    for (const Dim& count : dispatch.groups) groups.push_back(count.Evaluate(sizes));
    for (const Dim& parameter : dispatch.parameters)
      parameters.push_back(parameter.Evaluate(sizes));
    for (const Range& range : dispatch.ranges) {
      void* start = range.buffer == Range::kScratch ? scratch.get() : buffers[range.buffer];
      memory.push_back(static_cast<char*>(start) + range.offset.Evaluate(sizes));
    }
    if (auto fault = Interpret(dispatch.kernel, {groups, parameters, memory})) return fault;
  }
  return std::nullopt;
}

bool Uses(const Dispatch& dispatch, kernel::Op op) {
  return std::ranges::count(dispatch.kernel.instructions, op, &kernel::Instruction::op) > 0;
}

}  // namespace ferrite::gpu
