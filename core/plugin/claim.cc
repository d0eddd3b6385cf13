#include "core/plugin/claim.h"

#include <algorithm>
#include <numeric>

#include "api/abi/steps_generated.h"
#include "core/plugin/host.h"

namespace ferrite::plugin {
namespace {

using Operands = flatbuffers::Vector<flatbuffers::Offset<abi::Operand>>;

bool IsPermutation(std::span<const uint8_t> order) {
  uint8_t axes[FERRITE_PROVIDER_MAX_RANK];
  std::iota(std::begin(axes), std::end(axes), uint8_t{0});
  return std::is_permutation(order.begin(), order.end(), axes);
}

bool HasValidDigits(const abi::Operand& operand, const ferrite_layout_request& request) {
  if (request.digit_count == 0) return true;
  if (request.digit_count < 0 || request.digit_count > FERRITE_PROVIDER_MAX_DIGITS) return false;
  std::vector<int64_t> shape;
  for (const abi::Size* size : *operand.shape()) shape.push_back(size->value());
  const size_t capacity = request.packed_bytes / ByteSize(static_cast<DType>(operand.dtype()));
  return AddressingOf(request).Fits(shape, capacity);
}

bool CanHave(const abi::Operand& operand, const ferrite_layout_request& request, bool is_input) {
  const size_t rank = operand.shape()->size();
  switch (request.kind) {
    case FERRITE_LAYOUT_ROW_MAJOR:
      return true;
    case FERRITE_LAYOUT_PITCHED:
      if (!is_input) return false;
      [[fallthrough]];
    case FERRITE_LAYOUT_ORDERED:
      return rank <= FERRITE_PROVIDER_MAX_RANK && IsPermutation({request.order, rank});
    case FERRITE_LAYOUT_UNIT_AXIS:
      return is_input && static_cast<size_t>(request.unit_axis) < rank;
    case FERRITE_LAYOUT_STRIDED:
      return is_input;
    case FERRITE_LAYOUT_PACKED:
      return is_input && operand.constant() && HasValidDigits(operand, request);
    default:
      return false;
  }
}

Status CheckRequests(const ferrite_provider& table, const Operands& operands, bool are_inputs,
                     std::span<ferrite_layout_request> requests) {
  for (uint32_t k = 0; k < operands.size(); ++k) {
    ferrite_layout_request& request = requests[k];
    request.packing[sizeof(request.packing) - 1] = '\0';
    if (operands[k]->dtype() == 0) {
      request = {};
    } else if (!CanHave(*operands[k], request, are_inputs) ||
               (request.kind == FERRITE_LAYOUT_PACKED && table.pack == nullptr)) {
      return Internal("provider '", table.name, "' asked for an impossible layout of ",
                      are_inputs ? "input " : "output ", k);
    }
  }
  return OkStatus();
}

}  // namespace

Addressing AddressingOf(const ferrite_layout_request& request) {
  Addressing addressing = {.first = request.first};
  for (const auto& [axis, unit, stride] : std::span(request.digits, request.digit_count)) {
    addressing.digits.push_back({static_cast<int>(axis), unit, stride});
  }
  return addressing;
}

StatusOr<Claim> AskForClaim(const ferrite_provider& table, ferrite_device* device,
                            ferrite_bytes node) {
  const abi::Node& offered = *flatbuffers::GetRoot<abi::Node>(node.data);
  Claim claim;
  claim.inputs.resize(offered.inputs()->size());
  claim.outputs.resize(offered.outputs()->size());
  ferrite_claim reply = {sizeof(reply)};
  reply.inputs = claim.inputs.data();
  reply.outputs = claim.outputs.data();
  if (table.claim != nullptr) {
    FERRITE_TRY(TakeError(table, table.claim(device, node, &reply)));
  }
  reply.reason[sizeof(reply.reason) - 1] = '\0';
  claim.reason = reply.reason;

  switch (reply.answer) {
    case FERRITE_CLAIM_KERNELS:
      return claim;
    case FERRITE_CLAIM_NO:
      claim.answer = Claim::Answer::kNo;
      return claim;
    case FERRITE_CLAIM_NATIVE:
      claim.answer = Claim::Answer::kNative;
      claim.takes_epilogue = reply.takes_epilogue != 0;
      FERRITE_TRY(CheckRequests(table, *offered.inputs(), true, claim.inputs));
      FERRITE_TRY(CheckRequests(table, *offered.outputs(), false, claim.outputs));
      return claim;
    default:
      return Internal("provider '", table.name, "' gave the unknown answer ", reply.answer);
  }
}

}  // namespace ferrite::plugin
