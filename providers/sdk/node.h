#pragma once

#include <array>
#include <cstdint>
#include <initializer_list>
#include <string>
#include <string_view>
#include <vector>

#include "api/abi/ferrite_provider.h"
#include "api/abi/steps_generated.h"

// Reads native nodes, and answers claims.
namespace ferrite::sdk {

// An operand's sizes in one run. Strides are in elements, and 0 on an axis of size 1.
struct View {
  int rank = 0;
  std::array<int64_t, FERRITE_PROVIDER_MAX_RANK> shape{};
  std::array<int64_t, FERRITE_PROVIDER_MAX_RANK> strides{};
};

// Without `sizes`, a size that varies has its typical value.
View ViewOf(const abi::Operand& operand, const int64_t* sizes = nullptr);

inline const abi::Operand& Input(const abi::Node& node, int index) {
  return *node.inputs()->Get(index);
}
inline const abi::Operand& Output(const abi::Node& node, int index) {
  return *node.outputs()->Get(index);
}
bool HasInput(const abi::Node& node, int index);
bool HasOutput(const abi::Node& node, int index);
inline bool IsFixed(const abi::Size* size) { return size->slot() < 0; }
bool HasFixedShape(const abi::Operand& operand);
// Whether the operand's elements can be packed ahead of any run.
inline bool IsPackable(const abi::Operand& operand) {
  return operand.constant() && HasFixedShape(operand);
}

// Each is empty, or `fallback`, when the node lacks the attribute.
std::vector<int64_t> IntsAttribute(const abi::Node& node, std::string_view name);
std::vector<float> FloatsAttribute(const abi::Node& node, std::string_view name);
std::vector<std::string_view> StringsAttribute(const abi::Node& node, std::string_view name);
int64_t IntAttribute(const abi::Node& node, std::string_view name, int64_t fallback);
std::string_view StringAttribute(const abi::Node& node, std::string_view name,
                                 std::string_view fallback);

ferrite_layout_request Strided();
ferrite_layout_request UnitAxis(int axis);
ferrite_layout_request Ordered(std::initializer_list<uint8_t> order);
ferrite_layout_request ChannelsLast(int rank);
// The same, but it may be some of the channels of a wider tensor.
ferrite_layout_request PitchedChannelsLast(int rank);
// Too many `digits` are left out, which only costs memory.
ferrite_layout_request Packed(const std::string& packing, int64_t bytes,
                              const std::vector<ferrite_digit>& digits = {}, int64_t first = 0);

}  // namespace ferrite::sdk
