// RNN, GRU, LSTM and their variants. They share one recurrence, and differ in how a step combines
// its gates.

#include <algorithm>
#include <array>
#include <string>

#include "absl/strings/match.h"
#include "core/kernel/math.h"
#include "core/ops/indexing.h"
#include "core/ops/quantising.h"
#include "core/ops/reducing.h"
#include "core/ops/registry.h"
#include "core/ops/requirements.h"

namespace ferrite::ops {
namespace {

using kernel::Type;

enum RecurrentInput { kX, kW, kR, kLstmInputs = 8, kAbsent = 12 };

// Of W or R in DynamicQuantizeLSTM. Its zero points follow.
int ScalesOf(int input) { return kLstmInputs + 2 * (input - kW); }

// Where an operator has its other inputs.
struct Inputs {
  int bias = kAbsent;
  int lengths = kAbsent;
  int initial_hidden = kAbsent;
  int initial_cell = kAbsent;
  int peepholes = kAbsent;
  int attention = kAbsent;
  int projection = kAbsent;
  bool quantised = false;
};

constexpr Inputs kStandard = {
    .bias = 3, .lengths = 4, .initial_hidden = 5, .initial_cell = 6, .peepholes = 7};
constexpr Inputs kQuantisedInputs = [] {
  Inputs in = kStandard;
  in.quantised = true;
  return in;
}();
constexpr Inputs kAttending = {.bias = 4, .initial_hidden = 5, .attention = 3};
constexpr Inputs kProjecting = {
    .bias = 4, .initial_hidden = 5, .initial_cell = 6, .peepholes = 7, .projection = 3};

struct Activation {
  const char* name;
  Expr (*function)(const Expr& x, double alpha, double beta);
  int parameter_count = 0;
  double alpha = 0;
  double beta = 0;

  Expr operator()(const Expr& x) const { return function(x, alpha, beta); }
};

constexpr Activation kActivations[] = {
    {"Relu", [](const Expr& x, double, double) { return Max(x, 0); }},
    {"Tanh", [](const Expr& x, double, double) { return Tanh(x); }},
    {"Sigmoid", [](const Expr& x, double, double) { return Sigmoid(x); }},
    {"Softsign", [](const Expr& x, double, double) { return x / (Abs(x) + 1); }},
    {"Softplus", [](const Expr& x, double, double) { return Max(x, 0) + Log1p(Exp(-Abs(x))); }},
    {"LeakyRelu", [](const Expr& x, double a, double) { return Select(x < 0, x * a, x); }, 1, 0.01},
    {"ThresholdedRelu", [](const Expr& x, double a, double) { return Select(x > a, x, 0); }, 1, 1},
    {"Elu", [](const Expr& x, double a, double) { return Select(x < 0, Expm1(x) * a, x); }, 1, 1},
    {"Affine", [](const Expr& x, double a, double b) { return x * a + b; }, 2, 1, 0},
    {"ScaledTanh", [](const Expr& x, double a, double b) { return Tanh(x * b) * a; }, 2, 1, 1},
    {"HardSigmoid", [](const Expr& x, double a, double b) { return Clamp(x * a + b, 0, 1); }, 2,
     0.2, 0.5},
};

// As many as `defaults` for each direction. Those that have parameters take them in order.
StatusOr<std::vector<Activation>> ReadActivations(const Attributes& attributes, int directions,
                                                  const std::vector<std::string>& defaults) {
  std::vector<std::string> names = attributes.Strings("activations");
  if (names.empty()) {
    for (int d = 0; d < directions; ++d)
      names.insert(names.end(), defaults.begin(), defaults.end());
  }
  if (names.size() < directions * defaults.size()) {
    return Invalid(directions * defaults.size(), " activations are needed, not ", names.size());
  }
  std::vector<float> alphas = attributes.Floats("activation_alpha");
  std::vector<float> betas = attributes.Floats("activation_beta");
  size_t alphas_taken = 0, betas_taken = 0;
  std::vector<Activation> activations;
  for (const std::string& name : names) {
    const Activation* found = std::ranges::find_if(kActivations, [&](const Activation& known) {
      return absl::EqualsIgnoreCase(name, known.name);
    });
    if (found == std::end(kActivations)) return Invalid("unknown activation '", name, "'");
    Activation& added = activations.emplace_back(*found);
    if (added.parameter_count > 0 && alphas_taken < alphas.size())
      added.alpha = alphas[alphas_taken++];
    if (added.parameter_count > 1 && betas_taken < betas.size()) added.beta = betas[betas_taken++];
  }
  return activations;
}

// The tensors of a recurrence, with time and direction first whatever the node's layout.
struct Recurrence {
  int directions = 1;
  bool first_is_reversed = false;
  bool batch_first = false;
  int gates = 1;
  Dim steps, batch, units;
  Dim width;  // Of the hidden state. Only a projection makes it differ from `units`.
  std::optional<double> clip;
  std::vector<Activation> activations;
  int activations_per_direction = 1;

  Operand projected;  // [direction, time, batch, gate * unit]: X W^T and its bias.
  Operand weights;    // R
  Operand bias;       // Optional.
  Operand lengths;    // Optional: [batch], within the number of steps.
  Operand hidden;     // [2, direction, batch, unit]. Steps read one half and write the other.
  Operand outputs;    // Y, in the node's layout, if it is wanted.
};

// One unit of one sequence, in one step of one direction.
class Step {
 public:
  Step(const Recurrence& recurrence, int direction, const Index& i)
      : r_(recurrence), direction_(direction), i_(i), number_(i.body().Iteration()) {
    Expr length = r_.steps;
    active_ = true;
    if (r_.lengths.defined()) {
      length = Convert(r_.lengths[i.At({i[0]})], Type::kIndex);
      active_ = number_ < length;
    }
    // The steps after a sequence's end visit its padding, in order, to clear the output there.
    bool reversed = direction == 1 || r_.first_is_reversed;
    time_ = reversed ? Select(active_, length - 1 - number_, number_) : number_;
  }

  // This unit's place in a [direction, batch, unit] tensor.
  Index state() const { return i_.At({direction_, i_[0], i_[1]}); }
  Expr Previous() const { return PreviousOf(i_[1]); }
  // This sequence's element of a [time, batch, 1] tensor.
  Expr Current(const Operand& values) const { return values[i_.At({time_, i_[0], 0})]; }
  // This row of a [direction, row, column] matrix times a [direction, batch, column] tensor.
  Expr Product(const Operand& matrix, const Operand& values) const {
    return i_.body().Sum(values.size(2), [&](const Expr& k) {
      return values[state().With(2, k)] * matrix[i_.At({direction_, i_[1], k})];
    });
  }

  // The gate's element of a [direction, gate * unit] tensor, or 0 if that is omitted.
  Expr Parameter(const Operand& values, int gate) const {
    return values.defined() ? values[i_.At({direction_, Row(gate)})] : Expr(0);
  }
  Expr FromInput(int gate) const {
    return r_.projected[i_.At({direction_, time_, i_[0], Row(gate)})];
  }
  // The product with R, and its bias, of the previous state or else of `replacement`.
  Expr FromState(int gate, const Operand& replacement = {}) const {
    Expr sum = i_.body().Sum(r_.width, [&](const Expr& k) {
      Expr value = replacement.defined() ? replacement[state().With(2, k)] : PreviousOf(k);
      return value * r_.weights[i_.At({direction_, Row(gate), k})];
    });
    return sum + Parameter(r_.bias, r_.gates + gate);
  }
  Expr Gate(int gate) const { return FromInput(gate) + FromState(gate); }

  const Activation& activation(int k) const {
    return r_.activations[direction_ * r_.activations_per_direction + k];
  }
  Expr Activate(int k, const Expr& x) const {
    return activation(k)(r_.clip ? Clamp(x, -*r_.clip, *r_.clip) : x);
  }

  // `next`, unless the sequence has ended.
  Expr Advanced(const Expr& next, const Expr& otherwise) const {
    return Select(active_, next, otherwise);
  }
  void Finish(const Expr& hidden) const {
    r_.hidden.Store(i_.At({(number_ + 1) % 2, direction_, i_[0], i_[1]}),
                    Advanced(hidden, Previous()));
    if (!r_.outputs.defined()) return;
    Index at = r_.batch_first ? i_.At({i_[0], time_, direction_, i_[1]})
                              : i_.At({time_, direction_, i_[0], i_[1]});
    r_.outputs.Store(at, Advanced(hidden, 0));
  }

 private:
  Expr Row(int gate) const { return i_[1] + r_.units * gate; }
  Expr PreviousOf(const Expr& unit) const {
    return r_.hidden[i_.At({number_ % 2, direction_, i_[0], unit})];
  }

  const Recurrence& r_;
  int direction_;
  Index i_;
  Expr number_, active_, time_;
};

Shape StateShape(const Recurrence& r, const Dim& width) {
  return r.batch_first ? Shape{r.batch, r.directions, width} : Shape{r.directions, r.batch, width};
}

// Reads an initial state at the last three axes of an index, which are direction, batch and unit.
ElementFunction InitialState(const Recurrence& r, const Operand& initial) {
  return [initial, batch_first = r.batch_first](const Index& i) {
    if (!initial.defined()) return Expr(0);
    std::vector<Expr> at(i.end() - 3, i.end());
    if (batch_first) std::swap(at[0], at[1]);
    return initial[i.At(at)];
  };
}

// Input `input` holds codes as [direction, depth, gate * unit], and the two from `scales` on hold
// their scales and zero points. Gives floats as [direction, gate * unit, depth].
Operand DequantisedWeights(Lowering& op, int input, int scales) {
  const Operand codes = op.Input(input).Transposed(std::array{0, 2, 1});
  const auto spread = [&](int k) {
    Shape shape = op.InputType(k).shape;
    shape.resize(3, 1);
    return op.Input(k).Reshaped(shape).BroadcastTo(codes.shape());
  };
  const Operand scale = spread(scales), zero_point = spread(scales + 1);
  return Stored(op, DType::kFloat32, codes.shape(), [=](const Index& i) {
    return Convert(Centred(codes, zero_point, i), Type::kF32) * scale[i];
  });
}

// W or R as floats.
Operand RealWeights(Lowering& op, const Inputs& in, int input) {
  return in.quantised ? DequantisedWeights(op, input, ScalesOf(input)) : op.Input(input);
}

Status CheckWeightTypes(const OpContext& op, const Inputs& in) {
  if (!in.quantised) return RequireSameType(op, {kX, kW, kR});
  for (const int input : {kW, kR}) {
    FERRITE_TRY(RequireRank(op, input, 3));
    FERRITE_TRY(RequireByteIntegers(op, input));
    FERRITE_TRY(RequireSameType(op, {input, ScalesOf(input) + 1}));
    FERRITE_TRY(RequireSameType(op, {kX, ScalesOf(input)}));
  }
  return OkStatus();
}

Status ReadSizes(Lowering& op, const Inputs& in, Recurrence& r) {
  FERRITE_TRY(RequireInputs(op, 3));
  FERRITE_TRY(RequireFloat(op, kX));
  FERRITE_TRY(CheckWeightTypes(op, in));
  FERRITE_TRY(RequireSameType(op, {kX, in.bias, in.initial_hidden, in.initial_cell, in.peepholes,
                                   in.attention, in.projection}));
  FERRITE_TRY(RequireInteger(op, in.lengths));
  FERRITE_TRY(RequireRank(op, kX, 3));
  FERRITE_TRY(RequireRank(op, kR, 3));
  std::string direction = op.attributes().String("direction", "forward");
  if (direction != "forward" && direction != "reverse" && direction != "bidirectional") {
    return Invalid("direction '", direction, "' is not forward, reverse or bidirectional");
  }
  r.directions = direction == "bidirectional" ? 2 : 1;
  r.first_is_reversed = direction == "reverse";
  r.batch_first = op.attributes().Int("layout") != 0;
  const Shape& x = op.InputType(kX).shape;
  r.steps = x[r.batch_first ? 1 : 0];
  r.batch = x[r.batch_first ? 0 : 1];
  r.units = op.InputType(kR).shape[in.quantised ? 1 : 2];
  if (op.attributes().Has("hidden_size")) r.units = op.attributes().Int("hidden_size");
  r.width = op.HasInput(in.projection) ? op.InputType(kR).shape[2] : r.units;

  Dim rows = r.units * r.gates;
  const auto matrices = [&](const Dim& depth) {
    return in.quantised ? Shape{r.directions, depth, rows} : Shape{r.directions, rows, depth};
  };
  FERRITE_TRY(RequireShape(op, kW, "W", matrices(x[2])));
  FERRITE_TRY(RequireShape(op, kR, "R", matrices(r.width)));
  FERRITE_TRY(RequireShape(op, in.attention, "A", {r.steps, r.batch, 1}));
  FERRITE_TRY(RequireShape(op, in.projection, "Wp", {r.directions, r.width, r.units}));
  FERRITE_TRY(RequireShape(op, in.bias, "B", {r.directions, rows * 2}));
  FERRITE_TRY(RequireShape(op, in.lengths, "sequence_lens", {r.batch}));
  FERRITE_TRY(RequireShape(op, in.initial_hidden, "initial_h", StateShape(r, r.width)));
  FERRITE_TRY(RequireShape(op, in.initial_cell, "initial_c", StateShape(r, r.units)));
  return RequireShape(op, in.peepholes, "P", {r.directions, r.units * 3});
}

Operand CheckedLengths(Lowering& op, const Operand& given, const Dim& steps) {
  return Stored(op, DType::kInt32, given.shape(), [=](const Index& i) {
    return CheckedCount(i.body(), given[i], steps,
                        "sequence length {value} is not from 0 to {limit}");
  });
}

// Checks the node, and does everything that comes before the first step.
StatusOr<Recurrence> Prepare(Lowering& op, const Inputs& in, int gates,
                             const std::vector<std::string>& activations) {
  Recurrence r;
  r.gates = gates;
  FERRITE_TRY(ReadSizes(op, in, r));
  FERRITE_ASSIGN(r.activations, ReadActivations(op.attributes(), r.directions, activations));
  r.activations_per_direction = static_cast<int>(activations.size());
  if (op.attributes().Has("clip")) r.clip = op.attributes().Float("clip");

  Operand x = op.Input(kX), w = RealWeights(op, in, kW);
  DType dtype = WorkingType(x.dtype());
  r.weights = RealWeights(op, in, kR);
  r.bias = op.Input(in.bias);
  auto project = [x, w, bias = r.bias, batch_first = r.batch_first](const Index& i) {
    Expr sum = i.body().Sum(x.size(2), [&](const Expr& k) {
      Index at = batch_first ? i.At({i[2], i[1], k}) : i.At({i[1], i[2], k});
      return x[at] * w[i.At({i[0], i[3], k})];
    });
    return bias.defined() ? sum + bias[i.At({i[0], i[3]})] : sum;
  };
  r.projected = Stored(op, dtype, {r.directions, r.steps, r.batch, r.units * gates}, project);
  if (op.HasInput(in.lengths)) r.lengths = CheckedLengths(op, op.Input(in.lengths), r.steps);
  r.hidden = Stored(op, dtype, {2, r.directions, r.batch, r.width},
                    InitialState(r, op.Input(in.initial_hidden)));
  if (op.HasOutput(0)) {
    r.outputs =
        op.Scratch(x.dtype(), r.batch_first ? Shape{r.batch, r.steps, r.directions, r.width}
                                            : Shape{r.steps, r.directions, r.batch, r.width});
  }
  return r;
}

// Makes output k the final `state`, which is read by direction, batch and unit. As in ONNX
// Runtime, that of an empty sequence is zero.
Status DefineFinalState(Lowering& op, const Recurrence& r, int k, const Dim& width,
                        const ElementFunction& state) {
  return op.Define(k, op.InputType(kX).dtype, StateShape(r, width), [=](const Index& i) {
    Index at = r.batch_first ? i.At({i[1], i[0], i[2]}) : i;
    if (!r.lengths.defined()) return state(at);
    return Select(r.lengths[i.At({at[1]})] > 0, state(at), 0);
  });
}

// Runs each of the `phases` of a step over all units, for every step, and defines Y and Y_h. The
// last phase makes the hidden state.
Status Run(Lowering& op, const Recurrence& r,
           const std::vector<std::function<void(const Step&)>>& phases) {
  std::vector<LoweredNode::Launch> launches;
  for (const auto& phase : phases) {
    const Dim& width = &phase == &phases.back() ? r.width : r.units;
    for (int direction = 0; direction < r.directions; ++direction) {
      launches.push_back({{r.batch, width}, [=](const Index& i) { phase(Step(r, direction, i)); }});
    }
  }
  op.Repeat(r.steps, std::move(launches));
  if (r.outputs.defined()) FERRITE_TRY(op.SetOutput(0, r.outputs));
  return DefineFinalState(op, r, 1, r.width,
                          [hidden = r.hidden, half = r.steps % 2](const Index& i) {
                            return hidden[i.At({half, i[0], i[1], i[2]})];
                          });
}

Status LowerRnn(Lowering& op) {
  FERRITE_ASSIGN(Recurrence r, Prepare(op, kStandard, 1, {"Tanh"}));
  return Run(op, r, {[](const Step& step) { step.Finish(step.Activate(0, step.Gate(0))); }});
}

Status LowerGru(Lowering& op, const Inputs& in) {
  enum Gate { kUpdate, kReset, kCandidate };
  FERRITE_ASSIGN(Recurrence r, Prepare(op, in, 3, {"Sigmoid", "Tanh"}));
  auto reset = [](const Step& step) { return step.Activate(0, step.Gate(kReset)); };
  auto finish = [attention = op.Input(in.attention)](const Step& step, const Expr& from_state) {
    Expr update = step.Activate(0, step.Gate(kUpdate));
    if (attention.defined()) update = (1 - step.Current(attention)) * update;
    Expr candidate = step.Activate(1, step.FromInput(kCandidate) + from_state);
    step.Finish((1 - update) * candidate + update * step.Previous());
  };
  if (op.attributes().Int("linear_before_reset") != 0) {
    return Run(op, r,
               {[=](const Step& step) { finish(step, reset(step) * step.FromState(kCandidate)); }});
  }
  // The candidate needs every unit's reset state, so that takes a phase of its own.
  Operand kept = op.Scratch(r.hidden.dtype(), {r.directions, r.batch, r.units});
  return Run(op, r,
             {[=](const Step& step) { kept.Store(step.state(), reset(step) * step.Previous()); },
              [=](const Step& step) { finish(step, step.FromState(kCandidate, kept)); }});
}

Status LowerLstm(Lowering& op, const Inputs& in) {
  enum Gate { kInput, kOutput, kForget, kCandidate };
  FERRITE_ASSIGN(Recurrence r, Prepare(op, in, 4, {"Sigmoid", "Tanh", "Tanh"}));
  Operand peepholes = op.Input(in.peepholes);
  Operand cells = Stored(op, r.hidden.dtype(), {r.directions, r.batch, r.units},
                         InitialState(r, op.Input(in.initial_cell)));
  bool coupled = op.attributes().Int("input_forget") != 0;
  Operand projection = op.Input(in.projection);
  Operand unprojected = projection.defined() ? op.Scratch(cells.dtype(), cells.shape()) : Operand();
  auto advance = [=](const Step& step) {
    auto gate = [&](int which, const Expr& cell) {
      Expr sum = step.Gate(which);
      if (peepholes.defined()) sum = sum + step.Parameter(peepholes, which) * cell;
      return step.Activate(0, sum);
    };
    Expr previous = cells[step.state()];
    Expr input = gate(kInput, previous);
    Expr forget = coupled ? 1 - input : gate(kForget, previous);
    Expr cell = forget * previous + input * step.Activate(1, step.Gate(kCandidate));
    Expr hidden = gate(kOutput, cell) * step.activation(2)(cell);
    if (projection.defined()) {
      unprojected.Store(step.state(), hidden);
    } else {
      step.Finish(hidden);
    }
    cells.Store(step.state(), step.Advanced(cell, previous));
  };
  auto project = [=](const Step& step) { step.Finish(step.Product(projection, unprojected)); };
  FERRITE_TRY(projection.defined() ? Run(op, r, {advance, project}) : Run(op, r, {advance}));
  return DefineFinalState(op, r, 2, r.units, [=](const Index& i) { return cells[i]; });
}

// ferrite.GateWeights(codes, scales, zero points) is W or R of DynamicQuantizeLSTM, for an LSTM.
Status LowerGateWeights(Lowering& op) { return op.SetOutput(0, DequantisedWeights(op, 0, 1)); }

// LSTM's inputs with W and R transposed and quantised, then the scale and zero point of each: one
// for each direction, or for each of its gates' columns. Only tuned code quantises X and the state.
Status ExpandDynamicQuantizeLstm(Expansion& op) {
  FERRITE_TRY(RequireFloat(op, kX));
  FERRITE_TRY(CheckWeightTypes(op, kQuantisedInputs));
  if (op.IsTuned()) return OkStatus();
  std::vector<ValueId> inputs(op.node().inputs.begin(), op.node().inputs.begin() + kLstmInputs);
  for (const int k : {kW, kR}) {
    inputs[k] = op.Emit("ferrite.GateWeights",
                        {inputs[k], op.Input(ScalesOf(k)), op.Input(ScalesOf(k) + 1)});
  }
  const std::vector<ValueId> outputs =
      op.EmitMany("LSTM", inputs, op.output_count(), op.attributes());
  for (int k = 0; k < op.output_count(); ++k) op.SetOutput(k, outputs[k]);
  return OkStatus();
}

constexpr Operator kRecurrentOperators[] = {
    {"GRU", [](Lowering& op) { return LowerGru(op, kStandard); }},
    {"LSTM", [](Lowering& op) { return LowerLstm(op, kStandard); }},
    {"RNN", LowerRnn},
    {"ai.ferrite.AUGRU", [](Lowering& op) { return LowerGru(op, kAttending); }},
    {"ai.ferrite.ProjectedLSTM", [](Lowering& op) { return LowerLstm(op, kProjecting); }},
    {"com.microsoft.DynamicQuantizeLSTM",
     [](Lowering& op) { return LowerLstm(op, kQuantisedInputs); }, ExpandDynamicQuantizeLstm},
    {"ferrite.GateWeights", LowerGateWeights},
};

}  // namespace

std::span<const Operator> RecurrentOperators() { return kRecurrentOperators; }

}  // namespace ferrite::ops
