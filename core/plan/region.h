#pragma once

#include <map>
#include <optional>
#include <span>
#include <string>
#include <variant>
#include <vector>

#include "core/base/id.h"
#include "core/graph/attributes.h"
#include "core/kernel/builder.h"
#include "core/tensor/layout.h"
#include "core/tensor/weight.h"

// A region is straight-line work for one device, in terms of the symbols of one compilation.
namespace ferrite::plan {

using AllocationId = Id<struct AllocationTag>;

// A block of memory that steps bind.
struct Allocation {
  enum class Kind : uint8_t { kTemporary, kInput, kOutput, kWeight };

  Kind kind = Kind::kTemporary;
  int index = 0;  // Among the region's inputs, outputs or weights.
  Dim bytes;
  Dim offset;  // Of a temporary in the arena. It may use the symbols of an ArenaPlan.
};

struct Binding {
  AllocationId allocation;
  Dim byte_offset;
};

struct Launch {
  int kernel = 0;
  Shape grid;
  std::vector<kernel::Parameter> parameters;
  std::vector<AllocationId> buffers;
};

struct NativeOperand {
  TensorType type;  // Undefined for an omitted operand.
  bool constant = false;
  std::optional<Shape> strides;
  std::optional<Binding> binding;
};

struct NativeNode {
  std::string op;
  Attributes attributes;
  std::vector<NativeOperand> inputs;
  std::vector<NativeOperand> outputs;
};

struct Native {
  NativeNode node;
  std::optional<Launch> epilogue;
};

struct Repeat {
  Dim count;
  std::vector<Launch> launches;
};

// What a kernel's fault means.
struct Check {
  std::string where;    // The node, as a prefix.
  std::string message;  // With "{value}" and "{limit}" to fill in.
  Dim limit;
};

struct Step {
  std::variant<Launch, Native, Repeat> work;
  std::vector<Check> checks;
  // For reports.
  std::string name;
  std::vector<std::string> nodes;
  TensorType result;
};

// Calls `visit` with each allocation that the step reads or writes.
void ForEachAllocation(const Step& step, const std::function<void(AllocationId)>& visit);
void RenameAllocations(Step& step, const std::function<void(AllocationId&)>& rename);

struct Weight {
  // How a native step asked for it.
  struct Packing {
    std::string name;
    size_t bytes = 0;
    Addressing addressing;      // Without digits if the packing is opaque.
    std::vector<uint8_t> node;  // An abi::Node,
    int input = 0;              // and the weight's place in it.
  };

  Tensor tensor;
  std::optional<Packing> packing;

  // As packed, or else from the first element to the end of the last.
  size_t ByteCount() const;
};

// Offsets in the arena for temporaries whose sizes vary. Block k starts where the highest of the
// blocks beneath it ends, and that offset is symbol number `first_symbol + k`.
struct ArenaPlan {
  struct Block {
    Dim bytes;
    std::vector<int> beneath;  // Earlier blocks that are live at the same time.
    // The steps during which it is live.
    size_t first_step = 0;
    size_t last_step = 0;
  };

  size_t first_symbol = 0;
  std::vector<Block> blocks;

  // Appends the offsets to `symbols`, which has `first_symbol` entries. Returns the arena's size.
  int64_t Place(std::vector<int64_t>& symbols) const;
};

// Inputs and outputs are dense and row-major.
struct Region {
  std::vector<TensorType> outputs;
  std::vector<Weight> weights;
  std::vector<Allocation> allocations;
  ArenaPlan arena;
  std::vector<kernel::Kernel> kernels;
  std::vector<Step> steps;
  // By position: for an input or an output that is reordered, the order that would spare that.
  std::map<int, AxisOrder> preferred_inputs;
  std::map<int, AxisOrder> preferred_outputs;
};

}  // namespace ferrite::plan
