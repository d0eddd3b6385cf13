#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "api/abi/ferrite_provider.h"
#include "core/base/status.h"
#include "core/tensor/weight.h"

// A provider's answer to the offer of a node.
namespace ferrite::plugin {

struct Claim {
  enum class Answer : uint8_t { kKernels, kNative, kNo };

  Answer answer = Answer::kKernels;
  std::string reason;
  bool takes_epilogue = false;
  std::vector<ferrite_layout_request> inputs;
  std::vector<ferrite_layout_request> outputs;
};

// Empty unless the request has digits.
Addressing AddressingOf(const ferrite_layout_request& request);

// `node` is an abi::Node. Fails if the answer asks for what that node cannot have.
StatusOr<Claim> AskForClaim(const ferrite_provider& table, ferrite_device* device,
                            ferrite_bytes node);

}  // namespace ferrite::plugin
