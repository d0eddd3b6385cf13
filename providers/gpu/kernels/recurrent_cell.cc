#include "providers/gpu/kernels/recurrent_cell.h"

#include <optional>
#include <string_view>

#include "core/kernel/math.h"

namespace ferrite::gpu {
namespace {

using Activation = Expr (*)(const Expr& x);

Activation ActivationNamed(std::string_view name) {
  if (name == "Sigmoid") return kernel::Sigmoid;
  if (name == "Tanh") return kernel::Tanh;
  if (name == "Relu") return [](const Expr& x) { return Max(x, 0); };
  return nullptr;
}

struct Activations {
  // Of a gate, whose sum is clipped first.
  Expr operator()(int k, const Expr& sum) const {
    return functions[k](clip ? Clamp(sum, -*clip, *clip) : sum);
  }

  std::vector<Activation> functions;
  std::optional<double> clip;
};

StatusOr<Activations> ReadActivations(const abi::Node& node,
                                      const std::vector<std::string_view>& defaults) {
  std::vector<std::string_view> names = sdk::StringsAttribute(node, "activations");
  if (names.empty()) names = defaults;
  Activations activations;
  for (size_t k = 0; k < names.size(); ++k) {
    if (names[k] != names[k % defaults.size()])
      return Unsupported("its directions differ in their activations");
    if (activations.functions.emplace_back(ActivationNamed(names[k])) == nullptr)
      return Unsupported("an activation is not Sigmoid, Tanh or Relu");
  }
  if (const std::vector<float> clip = sdk::FloatsAttribute(node, "clip"); !clip.empty())
    activations.clip = clip.front();
  return activations;
}

Expr Gate(const Cell::Terms& terms, int gate) {
  return terms.from_input[gate] + terms.from_state[gate];
}

StatusOr<Cell> Rnn(const abi::Node& node) {
  FERRITE_ASSIGN(const Activations activate, ReadActivations(node, {"Tanh"}));
  const auto advance = [=](const Cell::Terms& terms) {
    return Values{activate(0, Gate(terms, 0))};
  };
  return Cell{.phases = {{0, 1, advance}}};
}

StatusOr<Cell> Gru(const abi::Node& node) {
  enum { kUpdate, kReset, kCandidate, kGates };
  FERRITE_ASSIGN(const Activations activate, ReadActivations(node, {"Sigmoid", "Tanh"}));
  const auto blend = [=](const Expr& update, const Expr& candidate, const Expr& previous) {
    return (1 - update) * activate(1, candidate) + update * previous;
  };
  if (sdk::IntAttribute(node, "linear_before_reset", 0) == 0) {
    // The candidate needs every unit's hidden value after its reset.
    const auto reset = [=](const Cell::Terms& terms) {
      return Values{activate(0, Gate(terms, kReset)) * terms.state[0], terms.state[0],
                    activate(0, Gate(terms, kUpdate))};
    };
    const auto finish = [=](const Cell::Terms& terms) {
      return Values{blend(terms.state[2], Gate(terms, 0), terms.state[1]), Zeros(1)[0],
                    Zeros(1)[0]};
    };
    return Cell{kGates, 3, {{kUpdate, 2, reset}, {kCandidate, 1, finish}}};
  }
  const auto advance = [=](const Cell::Terms& terms) {
    Expr from_state = terms.from_state[kCandidate];
    if (!terms.constants.empty()) from_state = from_state + terms.constants[0];
    return Values{
        blend(activate(0, Gate(terms, kUpdate)),
              terms.from_input[kCandidate] + activate(0, Gate(terms, kReset)) * from_state,
              terms.state[0])};
  };
  Cell cell{kGates, 1, {{0, kGates, advance}}, kCandidate, recurrent::kBias};
  if (sdk::HasInput(node, recurrent::kBias)) cell.constant_rows = {kGates + kCandidate};
  return cell;
}

StatusOr<Cell> Lstm(const abi::Node& node) {
  enum { kInput, kOutput, kForget, kCandidate, kGates };
  FERRITE_ASSIGN(const Activations activate, ReadActivations(node, {"Sigmoid", "Tanh", "Tanh"}));
  const bool coupled = sdk::IntAttribute(node, "input_forget", 0) != 0;
  const auto advance = [=](const Cell::Terms& terms) {
    const auto gate = [&](int which, const Expr& seen) {
      const Expr sum = Gate(terms, which);
      return activate(0, terms.constants.empty() ? sum : sum + terms.constants[which] * seen);
    };
    const Expr& previous = terms.state[1];
    const Expr input = gate(kInput, previous);
    const Expr forget = coupled ? 1 - input : gate(kForget, previous);
    const Expr next = forget * previous + input * activate(1, Gate(terms, kCandidate));
    return Values{gate(kOutput, next) * activate.functions[2](next), next};
  };
  Cell cell{kGates, 2, {{0, kGates, advance}}, kGates, recurrent::kPeepholes};
  if (sdk::HasInput(node, recurrent::kPeepholes)) cell.constant_rows = {kInput, kOutput, kForget};
  return cell;
}

}  // namespace

StatusOr<Cell> ReadCell(const abi::Node& node) {
  const std::string_view op = node.op()->c_str();
  if (op == "LSTM") return Lstm(node);
  return op == "GRU" ? Gru(node) : Rnn(node);
}

}  // namespace ferrite::gpu
