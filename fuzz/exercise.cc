#include "fuzz/exercise.h"

#include <algorithm>

namespace fuzz {
namespace {

using ferrite::Value;

constexpr double kMostElements = 1 << 14;

Value TensorFor(int32_t dtype, const ferrite::Shape& shape) {
  double count = 1;
  for (const int64_t size : shape) count *= static_cast<double>(size);
  if (count > kMostElements)
    throw ferrite::Error(FERRITE_ERROR_EXHAUSTED, "the input is too large");
  if (dtype == FERRITE_STRING)
    return Value::Copy(std::vector<std::string>(static_cast<size_t>(count), "1 b"), shape);
  std::vector<int64_t> numbers(static_cast<size_t>(count));
  for (size_t k = 0; k < numbers.size(); ++k) numbers[k] = static_cast<int64_t>((k + 1) % 3);
  return Value::Copy(numbers, shape).Convert(dtype);
}

Value ValueFor(const ferrite_port& port, int64_t free_size) {
  switch (port.kind) {
    case FERRITE_VALUE_SEQUENCE:
      return Value::Sequence(
          std::vector(static_cast<size_t>(free_size), ValueFor(*port.element, free_size)));
    case FERRITE_VALUE_MAP:
      return Value::Map(TensorFor(port.dtype, {1}), TensorFor(port.element->dtype, {1}));
    case FERRITE_VALUE_OPTIONAL:
      return ValueFor(*port.element, free_size);
    default:
      ferrite::Shape shape =
          port.rank < 0 ? ferrite::Shape{-1} : ferrite::Shape(port.shape, port.shape + port.rank);
      std::ranges::replace(shape, -1, free_size);
      return TensorFor(port.dtype, shape);
  }
}

}  // namespace

ferrite::SessionOptions SmallOptions(const std::string& provider) {
  return {{{"provider", provider}, {"threads", "1"}, {"memory_budget", "256K"}, {"seed", "1"}}};
}

void Exercise(const ferrite::Session& session) {
  for (const int64_t free_size : {2, 3}) {
    ferrite::NamedValues inputs;
    for (const ferrite_port& port : session.inputs())
      inputs.emplace_back(port.name, ValueFor(port, free_size));
    for (const Value& output : session.Run(inputs, {.deadline_seconds = 0.1})) output.Encode();
  }
}

void ExerciseFile(std::span<const uint8_t> bytes) try {
  for (const char* provider : {"cpu", "reference"}) {
    Exercise(ferrite::Session(bytes.data(), bytes.size(), SmallOptions(provider)));
  }
} catch (const ferrite::Error&) {
}

}  // namespace fuzz
