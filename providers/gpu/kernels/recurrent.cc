// RNN, GRU and LSTM. One product gives the inputs' share of the gates for all time steps. The steps
// then run in one workgroup for each sequence if R fits its registers, or else as a dispatch each.

#include <algorithm>
#include <utility>

#include "providers/gpu/kernels/product.h"
#include "providers/gpu/kernels/recurrent_cell.h"
#include "providers/gpu/kernels/tuning.h"

namespace ferrite::gpu {
namespace {

using namespace recurrent;

constexpr int64_t kFloatBytes = sizeof(float);
// Scratch ranges of one dispatch start on multiples of this, so that their bindings do not overlap.
constexpr int64_t kRangeAlignment = 256;
// Stands for the scratch memory of the projection until the product's own has been moved past it.
constexpr int kProjectionBuffer = -100;

// Small workgroups spread the reading of R over the whole device.
constexpr int kStepWorkgroup = 128;
// The invocations that share a unit's sums where there are no subgroups.
constexpr int kTeamWithoutSubgroups = 16;
// The sequences that share one reading of R.
constexpr int kStepSequences = 4;

// What one workgroup may keep of R in registers, by DeviceClass.
struct Residence {
  int64_t per_invocation;
  int64_t in_all;
};
constexpr Residence kResidences[] = {{16, 1 << 10}, {32, 1 << 12}, {128, 3 << 14}};
// The time steps in one dispatch, for the watchdog's sake.
constexpr int64_t kResidentSteps = 512;

Dim AlignedBytes(const Dim& floats) {
  return CeilDiv(floats * kFloatBytes, kRangeAlignment) * kRangeAlignment;
}

// A slot that no size of the node has.
int FreeSlot(const abi::Node& node) {
  int last = -1;
  for (const auto* operands : {node.inputs(), node.outputs()}) {
    for (const abi::Operand* operand : *operands) {
      for (const auto* sizes : {operand->shape(), operand->strides()}) {
        if (sizes == nullptr) continue;
        for (const abi::Size* size : *sizes) last = std::max(last, size->slot());
      }
      if (const abi::Binding* binding = operand->binding())
        last = std::max({last, binding->offset().slot(), binding->bytes().slot()});
    }
  }
  return last + 1;
}

bool IsBatchFirst(const NativeNode& node) {
  return sdk::IntAttribute(node.abi(), "layout", 0) != 0;
}

struct Unit {
  Dim direction;
  Dim sequence;
  Dim number;
};

// Scratch memory holds two copies of the states, which dispatches read and write by turns, and then
// the projection of the inputs: [direction, time, sequence, gate, unit].
struct Recurrence {
  Recurrence(const NativeNode& node, Cell read)
      : node(node),
        cell(std::move(read)),
        weights(node.Input(kR)),
        batch_first(IsBatchFirst(node)),
        directions(weights.shape[0]),
        steps(node.Input(kX).shape[batch_first ? 1 : 0]),
        batch(node.Input(kX).shape[batch_first ? 0 : 1]),
        units(weights.shape[2].constant()),
        counter_slot(FreeSlot(node.abi())),
        iteration(Dim::Symbol(counter_slot, 0, INT64_MAX)) {}

  Dim UnitCount() const { return directions * batch * units; }
  Range States(const Dim& turn) const {
    const Dim bytes = AlignedBytes(UnitCount() * cell.state_size);
    return {.offset = turn % 2 * bytes, .bytes = bytes};
  }
  Dim StateAt(int value, const Unit& unit) const {
    return ((value * directions + unit.direction) * batch + unit.sequence) * units + unit.number;
  }
  Range Projection() const {
    return {.offset = States(0).bytes * 2, .bytes = AlignedBytes(UnitCount() * steps * cell.gates)};
  }
  // A unit's element in an initial or a last state.
  Dim Address(const Tensor& state, const Unit& unit) const {
    return state.Address(batch_first ? Shape{unit.sequence, unit.direction, unit.number}
                                     : Shape{unit.direction, unit.sequence, unit.number});
  }
  Dim TimeOf(const Dim& step, const Dim& direction) const {
    const bool reverse = sdk::StringAttribute(node.abi(), "direction", "forward") == "reverse";
    return step + (reverse ? 1 : direction) * (steps - 1 - 2 * step);
  }

  const NativeNode& node;
  Cell cell;
  Tensor weights;
  bool batch_first;
  Dim directions;
  Dim steps;
  Dim batch;
  int64_t units;
  int counter_slot;
  Dim iteration;
};

// The operands of a kernel that runs time steps.
class Operands {
 public:
  Operands(DispatchWriter& out, const Recurrence& r, const Dim& turn, bool writes_output)
      : weights(out.Bind(r.weights.dtype, false, r.weights.range)),
        states(out.Bind(DType::kFloat32, false, r.States(turn))),
        out_(out),
        r_(r),
        next_states_(out.Bind(DType::kFloat32, true, r.States(turn + 1))),
        projection_(out.Bind(DType::kFloat32, false, r.Projection())) {
    if (!r.cell.constant_rows.empty())
      constants_ = out.Bind(r.weights.dtype, false, r.node.Input(r.cell.constants_input).range);
    if (writes_output && sdk::HasOutput(r.node.abi(), kY))
      output_ = out.Bind(r.weights.dtype, true, r.node.Output(kY).range);
  }

  // These three load at once, so that the waiting overlaps the work that follows.
  Values State(const Unit& unit) const {
    return Fetch(states, r_.cell.state_size, [&](int value) { return r_.StateAt(value, unit); });
  }
  Values Constants(const Unit& unit) const {
    const std::vector<int>& rows = r_.cell.constant_rows;
    return Fetch(constants_, static_cast<int>(rows.size()), [&](int k) {
      return r_.node.Input(r_.cell.constants_input)
          .Address(Shape{unit.direction, rows[k] * r_.units + unit.number});
    });
  }
  Values FromInput(const Cell::Phase& phase, const Dim& step, const Unit& unit) const {
    const Dim time = r_.TimeOf(step, unit.direction);
    const Dim row = (unit.direction * r_.steps + time) * r_.batch + unit.sequence;
    return Fetch(projection_, phase.gates, [&](int gate) {
      return (row * r_.cell.gates + phase.first_gate + gate) * r_.units + unit.number;
    });
  }

  void StoreState(const Unit& unit, const Values& state) const {
    for (int value = 0; value < r_.cell.state_size; ++value)
      out_.Store(next_states_, r_.StateAt(value, unit), state[value]);
  }
  void StoreOutput(const Dim& step, const Unit& unit, const Expr& hidden) const {
    if (output_ < 0) return;
    const Dim time = r_.TimeOf(step, unit.direction);
    const Shape at = r_.batch_first ? Shape{unit.sequence, time, unit.direction, unit.number}
                                    : Shape{time, unit.direction, unit.sequence, unit.number};
    out_.Store(output_, r_.node.Output(kY).Address(at), hidden);
  }

  const int weights;
  const int states;

 private:
  Values Fetch(int buffer, int count, const std::function<Dim(int)>& address) const {
    Values values;
    for (int k = 0; k < count; ++k)
      out_.Evaluate(values.emplace_back(out_.Load(buffer, address(k))));
    return values;
  }

  DispatchWriter& out_;
  const Recurrence& r_;
  int next_states_;
  int projection_;
  int constants_ = -1;
  int output_ = -1;
};

Factor InputWeights(const NativeNode& node, int input) {
  const Tensor w = node.Input(input);
  return {w.dtype,
          w.range,
          w.shape[0],
          w.shape[1],
          w.shape[2],
          [=](const Dim& direction, const Dim& row, const Dim& k) {
            return Place{w.Address(Shape{direction, row, k})};
          },
          true,
          w.HasQuads(2)};
}

// Its scratch memory is all that the recurrence needs.
StatusOr<StepDispatches> Project(const Recurrence& r) {
  const NativeNode& node = r.node;
  const Tensor x = node.Input(kX);
  const auto place = [&](const Dim&, const Dim& row, const Dim& k) {
    Shape at = Unflatten(row, {r.steps, r.batch});
    if (r.batch_first) std::swap(at[0], at[1]);
    at.push_back(k);
    return Place{x.Address(at)};
  };
  Product product{
      {x.dtype, x.range, r.directions, r.steps * r.batch, x.shape[2], place, true, x.HasQuads(2)},
      InputWeights(node, kW)};
  if (sdk::IsPackable(sdk::Input(node.abi(), kW))) product.right = AsPacked(product.right);
  product.bind_result = [&](DispatchWriter& out) {
    const int result = out.Bind(DType::kFloat32, true, {.buffer = kProjectionBuffer});
    const int bias =
        sdk::HasInput(node.abi(), kBias) ? out.Bind(x.dtype, false, node.Input(kBias).range) : -1;
    return [&, result, bias](const Dim& direction, const Dim& row, const Dim& column, Expr sum) {
      if (bias >= 0) {
        const auto load = [&](const Dim& at) {
          return out.Load(bias, node.Input(kBias).Address(Shape{direction, at}));
        };
        Expr second = load(product.columns() + column);
        if (r.cell.first_late_bias < r.cell.gates)
          second = Select(Expr(column) < r.cell.first_late_bias * r.units, second, 0);
        sum = sum + (load(column) + second);
      }
      out.Store(result, (direction * product.rows() + row) * product.columns() + column, sum);
    };
  };
  FERRITE_ASSIGN(StepDispatches step, CompileProduct(node, product));
  const Dim reserved = r.Projection().offset + r.Projection().bytes;
  for (Dispatch& dispatch : step.dispatches) {
    for (Range& range : dispatch.ranges) {
      if (range.buffer == Range::kScratch) range.offset = range.offset + reserved;
      if (range.buffer == kProjectionBuffer) range = r.Projection();
    }
  }
  step.scratch_bytes = step.scratch_bytes + reserved;
  return step;
}

StatusOr<Dispatch> ForEachUnit(const Recurrence& r,
                               const std::function<void(DispatchWriter&, const Unit&)>& body) {
  const int size = WorkgroupSize(r.node.device());
  DispatchWriter out(r.node.device(), {CeilDiv(r.UnitCount(), size)}, size);
  const Dim flat = out.Group(0) * size + out.Local();
  const Shape at = Unflatten(flat, {r.directions, r.batch, r.units});
  out.If(Expr(flat) < r.UnitCount(), [&] { body(out, {at[0], at[1], at[2]}); });
  return out.Conclude(r.node.index_bits());
}

StatusOr<Dispatch> StartStates(const Recurrence& r) {
  return ForEachUnit(r, [&](DispatchWriter& out, const Unit& unit) {
    const int states = out.Bind(DType::kFloat32, true, r.States(0));
    for (int value = 0; value < r.cell.state_size; ++value) {
      Expr start = 0;
      if (sdk::HasInput(r.node.abi(), kInitialHidden + value)) {
        const Tensor given = r.node.Input(kInitialHidden + value);
        start = out.Load(out.Bind(given.dtype, false, given.range), r.Address(given, unit));
      }
      out.Store(states, r.StateAt(value, unit), start);
    }
  });
}

StatusOr<Dispatch> StoreLastStates(const Recurrence& r, const Dim& turn) {
  return ForEachUnit(r, [&](DispatchWriter& out, const Unit& unit) {
    const int states = out.Bind(DType::kFloat32, false, r.States(turn));
    for (const int output : {kLastHidden, kLastCell}) {
      if (!sdk::HasOutput(r.node.abi(), output)) continue;
      const Tensor last = r.node.Output(output);
      out.Store(out.Bind(last.dtype, true, last.range), r.Address(last, unit),
                out.Load(states, r.StateAt(output - kLastHidden, unit)));
    }
  });
}

// One phase of one time step. A team of invocations reads a unit's rows of R side by side, for a
// few sequences, and one member then advances the unit in each sequence.
StatusOr<Dispatch> RunPhase(const Recurrence& r, int number) {
  const Capabilities& device = r.node.device();
  const Cell::Phase& phase = r.cell.phases[number];
  const int phases = static_cast<int>(r.cell.phases.size());
  const int size = std::min(WorkgroupSize(device), kStepWorkgroup);
  const int run = r.weights.HasQuads(2) ? 4 : 1;
  const int widest = device.subgroup_size > 0 ? device.subgroup_size : kTeamWithoutSubgroups;
  const int team =
      TuningFor(device).coalesces ? PowerOfTwoFor(r.units / run, std::min(widest, size)) : 1;
  const int rows = PowerOfTwoFor(r.node.Typical(r.batch), std::min(team, kStepSequences));

  DispatchWriter out(device, {r.directions, CeilDiv(r.batch, rows), CeilDiv(r.units, size / team)},
                     size);
  const Operands operands(out, r, r.iteration * phases + number, number == phases - 1);
  const Dim member = out.Local() % team;
  const Dim position = out.Group(2) * (size / team) + out.Local() / team;
  const auto sequence = [&](const Dim& row) { return Min(out.Group(1) * rows + row, r.batch - 1); };
  const Unit unit{out.Group(0), sequence(member % rows), Min(position, r.units - 1)};
  Cell::Terms terms{.from_input = operands.FromInput(phase, r.iteration, unit),
                    .state = operands.State(unit),
                    .constants = operands.Constants(unit)};

  const auto add_terms = [&](const Expr& round, const Values& sums) {
    const Dim k = (*round.AsDim() * team + member) * run;
    const auto load = [&](Values& lines, int buffer, const Dim& index) {
      const Values line = LoadPlace(out, buffer, {index, Expr(k) < r.units}, run == 4);
      lines.insert(lines.end(), line.begin(), line.end());
    };
    Values hidden;
    Values weights;
    for (int row = 0; row < rows; ++row)
      load(hidden, operands.states, r.StateAt(0, {unit.direction, sequence(row), k}));
    for (int gate = phase.first_gate; gate < phase.first_gate + phase.gates; ++gate) {
      load(weights, operands.weights,
           r.weights.Address(Shape{unit.direction, gate * r.units + unit.number, k}));
    }
    return Accumulate(sums, hidden, weights, run);
  };
  Values sums = out.Fold(DivideUp(r.units, team * run), Zeros(rows * phase.gates), add_terms);
  for (Expr& sum : sums) sum = out.ReduceTeams(kernel::Op::kAdd, sum, {team});

  out.If(Expr(member) < Min(r.batch - out.Group(1) * rows, rows) && Expr(position) < r.units, [&] {
    for (int gate = 0; gate < phase.gates; ++gate)
      terms.from_state.push_back(Pick(sums, member, gate, phase.gates));
    const Values state = phase.advance(terms);
    operands.StoreState(unit, state);
    operands.StoreOutput(r.iteration, unit, state[0]);
  });
  return out.Conclude(r.node.index_bits());
}

bool FitsRegisters(const Recurrence& r) {
  const Capabilities& device = r.node.device();
  const Residence& limit = kResidences[static_cast<int>(device.device_class)];
  const int64_t rows = r.cell.gates * r.units;
  return rows <= device.max_workgroup_size && r.units <= limit.per_invocation &&
         rows * r.units <= limit.in_all;
}

// Up to kResidentSteps time steps. A workgroup has one sequence in one direction, and each of its
// invocations keeps a row of R. Those of the first gate also advance the units.
StatusOr<Dispatch> RunResident(const Recurrence& r) {
  const int units = static_cast<int>(r.units);
  const int size = r.cell.gates * units;
  DispatchWriter out(r.node.device(), {r.directions, r.batch}, size);
  const Operands operands(out, r, r.iteration, true);
  const int hidden = out.AddWorkgroupBuffer(DType::kFloat32, units);
  const int sums = out.AddWorkgroupBuffer(DType::kFloat32, size);
  const Unit unit{out.Group(0), out.Group(1), out.Local() % units};
  const Expr advances = Expr(out.Local()) < units;

  Values row;
  while (std::ssize(row) < units) {
    const Dim at = r.weights.Address(Shape{unit.direction, out.Local(), std::ssize(row)});
    for (const Expr& weight : LoadPlace(out, operands.weights, {at}, r.weights.HasQuads(2)))
      out.Evaluate(row.emplace_back(weight));
  }
  const Values constants = operands.Constants(unit);

  const auto run_phase = [&](const Cell::Phase& phase, const Dim& step, const Values& state) {
    Cell::Terms terms{operands.FromInput(phase, step, unit), {}, state, constants};
    out.If(advances, [&] { out.Store(hidden, unit.number, state[0]); });
    out.Barrier();
    // Separate sums do not wait for each other.
    Values parts = Zeros(4);
    for (int k = 0; k < units; ++k)
      parts[k % 4] = MulAdd(row[k], out.Load(hidden, k), parts[k % 4]);
    out.Store(sums, out.Local(), (parts[0] + parts[1]) + (parts[2] + parts[3]));
    out.Barrier();
    const auto advance = [&] {
      for (int gate = phase.first_gate; gate < phase.first_gate + phase.gates; ++gate)
        terms.from_state.push_back(out.Load(sums, gate * units + unit.number));
      return phase.advance(terms);
    };
    return out.ChooseAll(advances, advance, [&] { return state; });
  };
  const Dim first = r.iteration * kResidentSteps;
  const Values last =
      out.Fold(Min(r.steps - first, kResidentSteps), operands.State(unit),
               [&](const Expr& counter, Values state) {
                 const Dim step = first + *counter.AsDim();
                 for (const Cell::Phase& phase : r.cell.phases)
                   state = run_phase(phase, step, state);
                 out.If(advances, [&] { operands.StoreOutput(step, unit, state[0]); });
                 return state;
               });
  out.If(advances, [&] { operands.StoreState(unit, last); });
  return out.Conclude(r.node.index_bits());
}

Status ClaimRecurrent(const NativeNode& node, ferrite_claim& claim) {
  FERRITE_TRY(ReadCell(node.abi()).status());
  if (!sdk::HasFixedShape(sdk::Input(node.abi(), kR))) return Unsupported("its hidden size varies");
  claim.inputs[kX] = sdk::UnitAxis(2);
  if (sdk::IsPackable(sdk::Input(node.abi(), kW)))
    claim.inputs[kW] = PackedLayout(InputWeights(node, kW), "gates");
  for (const int input : {kInitialHidden, kInitialCell}) {
    if (sdk::HasInput(node.abi(), input)) claim.inputs[input] = sdk::Strided();
  }
  // The directions are joined next, which this order makes free.
  if (sdk::HasOutput(node.abi(), kY) && !IsBatchFirst(node))
    claim.outputs[kY] = sdk::Ordered({0, 2, 1, 3});
  return OkStatus();
}

StatusOr<StepDispatches> CompileRecurrent(const NativeNode& node) {
  FERRITE_ASSIGN(Cell cell, ReadCell(node.abi()));
  const Recurrence r(node, std::move(cell));
  FERRITE_ASSIGN(StepDispatches step, Project(r));
  std::vector<Dispatch>& dispatches = step.dispatches;
  FERRITE_ASSIGN(dispatches.emplace_back(), StartStates(r));

  Repetition& repetition = step.repetition;
  repetition = {.first = dispatches.size(), .counter_slot = r.counter_slot};
  if (FitsRegisters(r)) {
    repetition.count = CeilDiv(r.steps, kResidentSteps);
    FERRITE_ASSIGN(dispatches.emplace_back(), RunResident(r));
  } else {
    repetition.count = r.steps;
    for (int phase = 0; phase < std::ssize(r.cell.phases); ++phase) {
      FERRITE_ASSIGN(dispatches.emplace_back(), RunPhase(r, phase));
    }
  }
  repetition.end = dispatches.size();

  if (sdk::HasOutput(node.abi(), kLastHidden) || sdk::HasOutput(node.abi(), kLastCell)) {
    const Dim turns = repetition.count * static_cast<int64_t>(repetition.end - repetition.first);
    FERRITE_ASSIGN(dispatches.emplace_back(), StoreLastStates(r, turns));
  }
  return step;
}

}  // namespace

constinit const Implementation kRnn{"RNN", ClaimRecurrent, InputWeights, CompileRecurrent};
constinit const Implementation kGru{"GRU", ClaimRecurrent, InputWeights, CompileRecurrent};
constinit const Implementation kLstm{"LSTM", ClaimRecurrent, InputWeights, CompileRecurrent};

}  // namespace ferrite::gpu
