#include "core/exec/engine.h"

#include <algorithm>

#include "core/exec/executable.h"

namespace ferrite::exec {
namespace {

// Whatever the model does not fix is symbolic from the first compilation.
std::vector<passes::InputPolicy> DeclaredPolicies(const Model& model) {
  std::vector<passes::InputPolicy> policies;
  for (const Port& port : model.inputs) {
    auto& names = policies.emplace_back().axis_names;
    if (!port.shape) continue;
    for (const DeclaredDim& dim : *port.shape) {
      names.push_back(dim.size < 0 ? std::optional(dim.name) : std::nullopt);
    }
  }
  return policies;
}

}  // namespace

struct Engine::State {
  State(const Model& model, EngineOptions options)
      : resources(std::move(options)), main(model.graph, DeclaredPolicies(model), resources) {}

  Resources resources;
  Executable main;
};

Engine::Engine(const Model& model, EngineOptions options)
    : state_(std::make_unique<State>(model, std::move(options))) {}

Engine::~Engine() = default;

StatusOr<Report> Engine::Prepare(std::span<const TensorType> inputs) {
  std::vector<Tensor> samples;
  for (const TensorType& type : inputs) {
    std::vector<int64_t> shape(type.shape.size());
    std::ranges::transform(type.shape, shape.begin(), &Dim::constant);
    FERRITE_TRY(CheckedByteSize(type.dtype, shape).status());
    samples.push_back(ShapeOnly(type.dtype, std::move(shape)));
  }
  std::vector<int64_t> symbols;
  FERRITE_ASSIGN(const auto variant, state_->main.VariantFor(samples, symbols));
  return variant->Describe(symbols);
}

StatusOr<std::vector<Tensor>> Engine::Run(std::span<const Tensor> inputs, const RunControl& control,
                                          const std::vector<bool>& keep_on_device) {
  FERRITE_ASSIGN(std::vector<Tensor> outputs,
                 state_->main.Run({inputs.begin(), inputs.end()}, control));
  for (size_t k = 0; k < outputs.size(); ++k) {
    Tensor& output = outputs[k];
    if (output.storage()->device != nullptr) {
      if (k < keep_on_device.size() && keep_on_device[k]) continue;
      FERRITE_ASSIGN(output, OnHost(output));
    } else if (output.storage().use_count() > 1 || !output.is_dense()) {
      // An input, a constant or another output holds this memory too.
      FERRITE_ASSIGN(output, output.Clone());
    }
  }
  return outputs;
}

StatusOr<Tensor> Engine::Upload(const Tensor& tensor) {
  const Resources& resources = state_->resources;
  FERRITE_ASSIGN(Tensor moved, resources.OnDevice(*resources.options.devices.front(), tensor));
  if (moved.storage() == tensor.storage() && moved.storage()->device == nullptr)
    return moved.Clone();
  return moved;
}

uint64_t Engine::compilation_count() const { return state_->resources.compilations; }

}  // namespace ferrite::exec
