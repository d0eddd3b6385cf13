#pragma once

#include <memory>

#include "providers/d3d12/device.h"

namespace ferrite::d3d12 {

class Pipeline final : public gpu::Pipeline {
 public:
  // A shader that the driver refuses is an Unimplemented status.
  static StatusOr<std::unique_ptr<gpu::Pipeline>> Create(Device& device,
                                                         const kernel::Kernel& kernel);

  ID3D12RootSignature* root_signature() const { return root_signature_; }
  ID3D12PipelineState* state() const { return state_.get(); }

 private:
  using gpu::Pipeline::Pipeline;

  ID3D12RootSignature* root_signature_ = nullptr;  // The device owns it.
  Com<ID3D12PipelineState> state_;
};

}  // namespace ferrite::d3d12
