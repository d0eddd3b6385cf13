#include "core/plan/write_steps.h"

#include <algorithm>
#include <numeric>

#include "api/abi/ferrite_provider.h"
#include "api/abi/steps_generated.h"
#include "core/base/hash.h"
#include "core/kernel/serialise.h"

namespace ferrite::plan {
namespace {

using flatbuffers::Offset;

constexpr int64_t kCacheLine = 64;

class Writer {
 public:
  // Without a region, bindings are left out.
  Writer(std::span<const int64_t> samples, const Region* region, const WrittenRegion* written)
      : samples_(samples), region_(region), written_(written) {}

  Offset<abi::Node> Write(const NativeNode& node) {
    std::vector<Offset<abi::Attribute>> attributes;
    for (const auto& [name, value] : node.attributes.entries()) {
      attributes.push_back(Write(name, value));
    }
    const auto inputs = WriteEach(node.inputs);
    const auto outputs = WriteEach(node.outputs);
    return abi::CreateNodeDirect(out_, node.op.c_str(), &attributes, &inputs, &outputs);
  }

  Offset<abi::Program> WriteProgram() {
    std::vector<Offset<abi::Kernel>> kernels;
    for (const kernel::Kernel& each : region_->kernels)
      kernels.push_back(kernel::Write(out_, each));
    const auto steps = WriteEach(region_->steps);
    return abi::CreateProgramDirect(
        out_, FERRITE_KERNEL_LANGUAGE_VERSION, static_cast<int32_t>(sizes_.size()),
        static_cast<int32_t>(written_->first_weight() + written_->weights.size()), &kernels,
        &steps);
  }

  template <typename T>
  std::vector<uint8_t> Finish(Offset<T> root) {
    out_.Finish(root);
    return {out_.GetBufferPointer(), out_.GetBufferPointer() + out_.GetSize()};
  }

  std::vector<Dim> TakeSizes() { return std::move(sizes_); }

 private:
  abi::Size SizeOf(const Dim& dim) {
    if (dim.is_constant()) return {dim.constant(), -1};
    const auto [entry, is_new] = slots_.try_emplace(dim, static_cast<int32_t>(sizes_.size()));
    if (is_new) sizes_.push_back(dim);
    return {dim.Evaluate(samples_), entry->second};
  }

  std::vector<abi::Size> SizesOf(const Shape& shape) {
    std::vector<abi::Size> sizes;
    sizes.reserve(shape.size());
    for (const Dim& dim : shape) sizes.push_back(SizeOf(dim));
    return sizes;
  }

  size_t BufferNumber(const Allocation& allocation) const {
    switch (allocation.kind) {
      case Allocation::Kind::kTemporary:
        return WrittenRegion::kArena;
      case Allocation::Kind::kInput:
        return WrittenRegion::kFirstInput + allocation.index;
      case Allocation::Kind::kOutput:
        return written_->first_output() + allocation.index;
      case Allocation::Kind::kWeight:
        break;
    }
    return written_->first_weight() + allocation.index;
  }

  abi::Binding BindingOf(const Binding& binding) {
    const Allocation& allocation = region_->allocations[binding.allocation.index()];
    return {SizeOf(allocation.offset + binding.byte_offset),
            SizeOf(allocation.bytes - binding.byte_offset),
            static_cast<int32_t>(BufferNumber(allocation))};
  }

  // Every repeat counts in the same slot, which the host leaves at zero.
  int32_t CounterSlot() {
    if (counter_slot_ < 0) {
      counter_slot_ = static_cast<int32_t>(sizes_.size());
      sizes_.emplace_back(0);
    }
    return counter_slot_;
  }

  Offset<abi::Attribute> Write(const std::string& name, const Attribute& value) {
    const auto [ints, floats, strings] = AsLists(value);
    std::vector<Offset<flatbuffers::String>> texts;
    texts.reserve(strings.size());
    for (const std::string& text : strings) texts.push_back(out_.CreateString(text));
    return abi::CreateAttributeDirect(out_, name.c_str(), ints.empty() ? nullptr : &ints,
                                      floats.empty() ? nullptr : &floats,
                                      texts.empty() ? nullptr : &texts);
  }

  Offset<abi::Operand> Write(const NativeOperand& operand) {
    const std::vector<abi::Size> shape = SizesOf(operand.type.shape);
    const std::vector<abi::Size> strides = SizesOf(operand.strides.value_or(Shape()));
    const bool bound = operand.binding && region_ != nullptr;
    const abi::Binding binding = bound ? BindingOf(*operand.binding) : abi::Binding();
    return abi::CreateOperandDirect(out_, static_cast<uint8_t>(operand.type.dtype), &shape,
                                    operand.constant, operand.strides ? &strides : nullptr,
                                    bound ? &binding : nullptr, bound ? AlignmentOf(operand) : 0);
  }

  int32_t AlignmentOf(const NativeOperand& operand) const {
    const Dim& start = region_->allocations[operand.binding->allocation.index()].offset;
    const auto element = static_cast<int64_t>(ByteSize(operand.type.dtype));
    // An allocation that moves with the sizes still starts on a cache line.
    int64_t bytes = std::gcd(kCacheLine, start.is_constant() ? start.constant() : 0);
    const auto include = [&](const Dim& step) {
      bytes = std::gcd(bytes, step.constant() % kCacheLine);
      for (const Term& term : step.terms()) bytes = std::gcd(bytes, term.coefficient % kCacheLine);
    };
    include(operand.binding->byte_offset);
    for (const Dim& stride : operand.strides.value_or(Shape())) {
      if (stride != 1) include(stride * element);
    }
    return static_cast<int32_t>(std::max<int64_t>(bytes / element, 1));
  }

  Offset<abi::Launch> Write(const Launch& launch) {
    const std::vector<abi::Size> grid = SizesOf(launch.grid);
    std::vector<abi::Size> parameters;
    for (const kernel::Parameter& parameter : launch.parameters) {
      parameters.push_back(parameter.is_iteration ? abi::Size(0, CounterSlot())
                                                  : SizeOf(parameter.size));
    }
    std::vector<abi::Binding> bindings;
    for (const AllocationId buffer : launch.buffers) bindings.push_back(BindingOf({buffer}));
    return abi::CreateLaunchDirect(out_, launch.kernel, &grid, &parameters, &bindings);
  }

  Offset<abi::Native> Write(const Native& native) {
    const Offset<abi::Node> node = Write(native.node);
    return abi::CreateNative(out_, node,
                             native.epilogue ? Write(*native.epilogue) : Offset<abi::Launch>());
  }

  Offset<abi::Repeat> Write(const Repeat& repeat) {
    const abi::Size count = SizeOf(repeat.count);
    const auto launches = WriteEach(repeat.launches);
    return abi::CreateRepeatDirect(out_, &count, CounterSlot(), &launches);
  }

  Offset<abi::Step> Write(const Step& step) {
    return std::visit([&](const auto& work) { return WriteStep(Write(work)); }, step.work);
  }

  template <typename Table>
  Offset<abi::Step> WriteStep(Offset<Table> work) {
    return abi::CreateStep(out_, abi::WorkTraits<Table>::enum_value, work.Union());
  }

  template <typename T>
  auto WriteEach(const std::vector<T>& items) -> std::vector<decltype(Write(items.front()))> {
    std::vector<decltype(Write(items.front()))> offsets;
    offsets.reserve(items.size());
    for (const T& item : items) offsets.push_back(Write(item));
    return offsets;
  }

  flatbuffers::FlatBufferBuilder out_;
  std::span<const int64_t> samples_;
  const Region* region_;
  const WrittenRegion* written_;
  std::vector<Dim> sizes_;
  HashMap<Dim, int32_t> slots_;
  int32_t counter_slot_ = -1;
};

}  // namespace

std::shared_ptr<const WrittenRegion> WriteRegion(const Region& region, size_t input_count,
                                                 std::span<const int64_t> samples) {
  WrittenRegion written = {input_count, region.outputs, region.weights, region.arena};
  std::vector<int64_t> symbols(samples.begin(), samples.end());
  region.arena.Place(symbols);
  Writer writer(symbols, &region, &written);
  written.program = writer.Finish(writer.WriteProgram());
  written.sizes = writer.TakeSizes();
  for (const Step& step : region.steps) written.steps.push_back(LabelOf(step));
  return std::make_shared<const WrittenRegion>(std::move(written));
}

StepLabel LabelOf(const Step& step) {
  constexpr const char* kKinds[] = {"kernel", "native", "repeat"};
  return {step.name, kKinds[step.work.index()], step.nodes, step.result, step.checks};
}

std::vector<uint8_t> WriteNode(const NativeNode& node, std::span<const int64_t> samples) {
  Writer writer(samples, nullptr, nullptr);
  return writer.Finish(writer.Write(node));
}

NativeNode ToNativeNode(const Graph& graph, const Node& node) {
  const auto operands = [&](const std::vector<ValueId>& ids) {
    std::vector<NativeOperand> result(ids.size());
    for (size_t k = 0; k < ids.size(); ++k) {
      if (ids[k].valid()) result[k] = {graph[ids[k]].type, graph[ids[k]].is_constant()};
    }
    return result;
  };
  return {node.op, node.attributes, operands(node.inputs), operands(node.outputs)};
}

}  // namespace ferrite::plan
