#include "core/exec/host/counting.h"

#include <algorithm>

#include "core/base/hash.h"
#include "core/exec/engine.h"

namespace ferrite::exec {

struct Counting::Operation {
  std::string_view op;
  size_t operands;
  int64_t (*apply)(int64_t a, int64_t b);
  DType dtype = DType::kUndefined;
};

namespace {

using Operation = Counting::Operation;

constexpr size_t kIteration = 0;
constexpr size_t kCondition = 1;

int64_t Same(int64_t a, int64_t /*b*/) { return a; }

template <typename Function>
int64_t Wrapping(int64_t a, int64_t b) {
  return static_cast<int64_t>(Function()(static_cast<uint64_t>(a), static_cast<uint64_t>(b)));
}

template <typename Function>
int64_t Test(int64_t a, int64_t b) {
  return Function()(a, b) ? 1 : 0;
}

constexpr Operation kOperations[] = {
    {"Identity", 1, Same},
    {"Cast", 1, Same},
    {"Reshape", 1, Same},
    {"Squeeze", 1, Same},
    {"Unsqueeze", 1, Same},
    {"Not", 1, [](int64_t a, int64_t) { return 1 - a; }},
    {"Add", 2, Wrapping<std::plus<>>},
    {"Sub", 2, Wrapping<std::minus<>>},
    {"Mul", 2, Wrapping<std::multiplies<>>},
    {"Min", 2, [](int64_t a, int64_t b) { return std::min(a, b); }},
    {"Max", 2, [](int64_t a, int64_t b) { return std::max(a, b); }},
    {"And", 2, Test<std::logical_and<>>},
    {"Or", 2, Test<std::logical_or<>>},
    {"Equal", 2, Test<std::equal_to<>>, DType::kBool},
    {"Less", 2, Test<std::less<>>, DType::kBool},
    {"LessOrEqual", 2, Test<std::less_equal<>>, DType::kBool},
    {"Greater", 2, Test<std::greater<>>, DType::kBool},
    {"GreaterOrEqual", 2, Test<std::greater_equal<>>, DType::kBool},
};

bool CanCount(DType dtype) {
  return dtype == DType::kInt64 || dtype == DType::kInt32 || dtype == DType::kBool;
}

bool CanCount(const Tensor* tensor) {
  return tensor != nullptr && CanCount(tensor->dtype()) && tensor->element_count() == 1;
}

const Operation* OperationOf(const Node& node) {
  const Operation* found = std::ranges::find(kOperations, node.op, &Operation::op);
  if (found == std::end(kOperations) || (found->operands == 2 && node.inputs.size() != 2)) {
    return nullptr;
  }
  const bool fits = node.op != "Cast" || CanCount(static_cast<DType>(node.attributes.Int("to")));
  return fits ? found : nullptr;
}

}  // namespace

std::optional<Counting> Counting::Of(const Graph& body, size_t state_count) {
  HashMap<ValueId, const Node*> producers;
  for (const Node& node : body.nodes) {
    for (const ValueId output : node.outputs) producers[output] = &node;
  }
  std::vector<ValueId> needed;  // By register.
  HashMap<ValueId, size_t> registers;
  const auto need = [&](ValueId id) {
    const auto [entry, is_new] = registers.try_emplace(id, needed.size());
    if (is_new) needed.push_back(id);
    return entry->second;
  };
  need(body.inputs[kIteration]);
  need(body.inputs[kCondition]);

  Counting counting;
  std::vector<std::pair<const Node*, Instruction>> found;
  for (size_t k = 0; k < needed.size(); ++k) {
    const ValueId id = needed[k];
    if (body[id].is_constant()) {
      if (!CanCount(&body[id].constant)) return std::nullopt;
      counting.constants_.emplace_back(k, body[id].constant);
    } else if (const auto producer = producers.find(id); producer != producers.end()) {
      const Node& node = *producer->second;
      const Operation* operation = OperationOf(node);
      if (operation == nullptr) return std::nullopt;
      const auto dtype = node.attributes.Int("to", static_cast<int64_t>(operation->dtype));
      found.push_back({&node,
                       {operation, k, need(node.inputs[0]),
                        need(node.inputs[operation->operands - 1]), static_cast<DType>(dtype)}});
    } else {
      const auto input =
          static_cast<size_t>(std::ranges::find(body.inputs, id) - body.inputs.begin());
      counting.inputs_.emplace_back(k, input);
      if (input >= kCondition && input <= kCondition + state_count) {
        counting.carried_.emplace_back(k, need(body.outputs[input - kCondition]));
      }
    }
  }
  std::ranges::sort(found, {}, &std::pair<const Node*, Instruction>::first);
  for (const auto& [node, instruction] : found) counting.instructions_.push_back(instruction);
  counting.register_count_ = needed.size();
  return counting;
}

StatusOr<std::optional<Counting::Registers>> Counting::Start(std::span<const Value> inputs) const {
  Registers registers(register_count_);
  for (const auto& [k, constant] : constants_) {
    registers[k] = {constant.ToInts().front(), constant.dtype()};
  }
  for (const auto& [k, input] : inputs_) {
    if (!CanCount(inputs[input].tensor())) return std::nullopt;
    FERRITE_ASSIGN(const Tensor host, OnHost(*inputs[input].tensor()));
    registers[k] = {host.ToInts().front(), host.dtype()};
  }
  return registers;
}

int64_t Counting::Advance(Registers& registers, int64_t most) const {
  Registers next(carried_.size());
  int64_t count = 0;
  for (; count < most && registers[kCondition].value != 0; ++count) {
    for (const Instruction& step : instructions_) {
      int64_t value = step.operation->apply(registers[step.a].value, registers[step.b].value);
      const DType dtype = step.dtype == DType::kUndefined ? registers[step.a].dtype : step.dtype;
      if (dtype == DType::kInt32) value = static_cast<int32_t>(value);
      if (dtype == DType::kBool) value = value != 0 ? 1 : 0;
      registers[step.result] = {value, dtype};
    }
    for (size_t k = 0; k < next.size(); ++k) next[k] = registers[carried_[k].second];
    for (size_t k = 0; k < next.size(); ++k) registers[carried_[k].first] = next[k];
    ++registers[kIteration].value;
  }
  return count;
}

}  // namespace ferrite::exec
