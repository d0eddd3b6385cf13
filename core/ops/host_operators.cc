#include "core/ops/host_operators.h"

#include <algorithm>
#include <cstdint>
#include <iterator>

namespace ferrite::ops {
namespace {

constexpr std::string_view kHostOperators[] = {
    "ConcatFromSequence",
    "If",
    "ImageDecoder",
    "Loop",
    "Optional",
    "OptionalGetElement",
    "OptionalHasElement",
    "RegexFullMatch",
    "SequenceAt",
    "SequenceConstruct",
    "SequenceEmpty",
    "SequenceErase",
    "SequenceInsert",
    "SequenceLength",
    "SequenceMap",
    "SplitToSequence",
    "StringConcat",
    "StringNormalizer",
    "StringSplit",
    "ai.onnx.ml.CastMap",
    "ai.onnx.ml.DictVectorizer",
    "ai.onnx.ml.ZipMap",
    "ferrite.Custom",
    "ferrite.FindStrings",
    "ferrite.Segment",
};

constexpr uint8_t kEveryInput = 0xFF;

struct Mover {
  std::string_view op;
  uint8_t element_inputs = 0b1;  // Bit k stands for input k.
};

constexpr Mover kMovers[] = {
    {"CenterCropPad"},
    {"Compress"},
    {"Concat", kEveryInput},
    {"DepthToSpace"},
    {"Equal", 0b11},
    {"Expand"},
    {"Flatten"},
    {"Gather"},
    {"GatherElements"},
    {"GatherND"},
    {"GridSample"},
    {"NonZero"},
    {"OneHot", 0b100},
    {"Pad", 0b101},
    {"RandomNormalLike"},
    {"RandomUniformLike"},
    {"Reshape"},
    {"Resize"},
    {"ReverseSequence"},
    {"ScatterElements", 0b101},
    {"ScatterND", 0b101},
    {"Slice"},
    {"SpaceToDepth"},
    {"Split"},
    {"Squeeze"},
    {"TensorScatter", 0b11},
    {"Tile"},
    {"Transpose"},
    {"Trilu"},
    {"Unique"},
    {"Unsqueeze"},
    {"Where", 0b110},
};

uint8_t ElementInputs(std::string_view op) {
  const auto* found = std::ranges::find(kMovers, op, &Mover::op);
  return found == std::end(kMovers) ? 0 : found->element_inputs;
}

}  // namespace

bool IsHostOperator(std::string_view op) { return std::ranges::count(kHostOperators, op) != 0; }

std::span<const std::string_view> HostOperatorNames() { return kHostOperators; }

bool RunsOnCodes(std::string_view op) { return ElementInputs(op) != 0; }

bool IsElementInput(std::string_view op, size_t k) {
  return ((ElementInputs(op) >> std::min<size_t>(k, 7)) & 1) != 0;
}

}  // namespace ferrite::ops
