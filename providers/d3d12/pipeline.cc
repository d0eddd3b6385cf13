#include "providers/d3d12/pipeline.h"

namespace ferrite::d3d12 {
namespace {

// The optimiser's time grows with the square of the length, and the driver optimises again anyway.
constexpr size_t kLongestOptimised = 600;

}  // namespace

StatusOr<std::unique_ptr<gpu::Pipeline>> Pipeline::Create(Device& device,
                                                          const kernel::Kernel& kernel) {
  const Configuration& use = device.configuration();
  hlsl::Options options = use.shaders;
  options.optimised = use.optimise_shaders && kernel.instructions.size() <= kLongestOptimised;
  FERRITE_ASSIGN(const std::string source, hlsl::Emit(kernel, options));
  FERRITE_ASSIGN(const std::string bytecode,
                 use.bundle->Compile(device.shaders(), source, options.optimised));

  std::unique_ptr<Pipeline> pipeline(new Pipeline(kernel));
  FERRITE_ASSIGN(pipeline->root_signature_,
                 device.RootSignature(pipeline->signature().written.size()));
  const D3D12_COMPUTE_PIPELINE_STATE_DESC description = {
      .pRootSignature = pipeline->root_signature_, .CS = {bytecode.data(), bytecode.size()}};
  const Status status =
      device.Check(device->CreateComputePipelineState(&description, IID_ID3D12PipelineState,
                                                      Out(pipeline->state_)),
                   "create a pipeline");
  if (absl::IsInternal(status)) return Unsupported(status.message());
  FERRITE_TRY(status);
  return pipeline;
}

}  // namespace ferrite::d3d12
