#include <algorithm>

#include "core/kernel/math.h"
#include "providers/cpu/native/gate_product.h"

// RNN, GRU and LSTM. One product gives the inputs' share of the gates for all steps. Each step then
// computes the hidden state's share, and runs the cell.
namespace ferrite::cpu {
namespace {

using kernel::Expr;

enum { kX, kW, kR, kBias, kLengths, kInitialHidden, kInitialCell, kPeepholes };
enum { kY, kLastHidden, kLastCell };

// Below this size of R, in elements, rounding to bytes would lose precision and gain no time.
constexpr int64_t kFewestByteWeights = 1 << 13;
// With fewer rows than this for each thread, threads are better off sharing the weights out.
constexpr int64_t kFewestStrandRows = 4;

bool IsGru(const abi::Node& node) { return node.op()->string_view() == "GRU"; }
// Whether the candidate's product must wait for the reset gate.
bool ResetsFirst(const abi::Node& node) {
  return IsGru(node) && !IntAttribute(node, "linear_before_reset", 0);
}

// Writes the element-wise part of a step. Sizes: rows.
class CellWriter {
 public:
  CellWriter(const abi::Node& node, const GateMatrix& matrix, int64_t stride)
      : node_(node), matrix_(matrix), stride_(stride) {}

  // Stores the reset state in place of an LSTM's cell.
  StatusOr<RowKernel> Reset(Jit& jit) {
    return Compile(jit, [&] { Store(cell_, Sigmoid(Gate(kReset)) * Load(hidden_)); });
  }

  StatusOr<RowKernel> Advance(Jit& jit) {
    return Compile(jit, [&] {
      Store(hidden_, matrix_.gates == 1 ? Rnn() : IsGru(node_) ? Gru() : Lstm());
    });
  }

 private:
  enum { kUpdate, kReset, kGruCandidate };
  enum { kInputGate, kOutputGate, kForgetGate, kLstmCandidate };

  StatusOr<RowKernel> Compile(Jit& jit, const std::function<void()>& body) {
    b_.ParallelFor(Dim(matrix_.units), [&](const Expr& unit) {
      unit_ = unit;
      body();
    });
    return RowKernel::Compile(jit, b_);
  }

  Expr Load(int state) { return b_.Load(state, b_.GridIndex(0) * matrix_.units + unit_); }
  void Store(int state, const Expr& value) {
    b_.Store(state, b_.GridIndex(0) * matrix_.units + unit_, value);
  }

  Expr Share(int buffer, int gate) {
    Expr sum = b_.Load(buffer, b_.GridIndex(0) * stride_ + gate * matrix_.gate_columns() + unit_);
    if (!HasInput(node_, kBias)) return sum;
    return sum + b_.Load(bias_, unit_ + (buffer == recalled_ ? matrix_.gates + gate : gate) *
                                            matrix_.units);
  }
  Expr Gate(int gate) { return Share(projected_, gate) + Share(recalled_, gate); }

  Expr Rnn() {
    return StringAttribute(node_, "activations", "") == "Relu" ? Max(Gate(0), 0) : Tanh(Gate(0));
  }

  Expr Gru() {
    Expr recalled = Share(recalled_, kGruCandidate);
    if (!ResetsFirst(node_)) recalled = recalled * Sigmoid(Gate(kReset));
    const Expr candidate = Tanh(Share(projected_, kGruCandidate) + recalled);
    return MulAdd(Sigmoid(Gate(kUpdate)), Load(hidden_) - candidate, candidate);
  }

  Expr Lstm() {
    const Expr kept = Sigmoid(Gate(kForgetGate)) * Load(cell_);
    const Expr state = MulAdd(Sigmoid(Gate(kInputGate)), Tanh(Gate(kLstmCandidate)), kept);
    Store(cell_, state);
    return Sigmoid(Gate(kOutputGate)) * Tanh(state);
  }

  const abi::Node& node_;
  const GateMatrix& matrix_;
  int64_t stride_;
  kernel::Builder b_{{RowKernel::Size(0)}};
  int projected_ = b_.AddBuffer(DType::kFloat32, false);
  int recalled_ = b_.AddBuffer(DType::kFloat32, false);
  int bias_ = b_.AddBuffer(DType::kFloat32, false);
  int hidden_ = b_.AddBuffer(DType::kFloat32, true);
  int cell_ = b_.AddBuffer(DType::kFloat32, true);
  Expr unit_;
};

struct RecurrenceCode {
  GateCode inputs;
  GateCode states;
  int64_t stride;  // Of the sums of the gates.
  bool reverse;
  RowKernel advance;
  std::optional<RowKernel> reset;
};

// One run.
class RecurrencePass {
 public:
  RecurrencePass(const abi::Node& node, const RecurrenceCode& code, const NativeCall& call)
      : node_(node),
        code_(code),
        matrix_(code.states.matrix),
        call_(call),
        units_(matrix_.units),
        steps_(ViewOf(Input(node, kX), call.sizes).shape[0]),
        batch_(ViewOf(Input(node, kX), call.sizes).shape[1]),
        lengths_(HasInput(node, kLengths) ? static_cast<const int32_t*>(call.inputs[kLengths])
                                          : nullptr) {}

  Status Run() {
    if (batch_ == 0) return OkStatus();
    for (int64_t row = 0; lengths_ && row < batch_; ++row) {
      if (lengths_[row] >= 0 && lengths_[row] <= steps_) continue;
      return Invalid("sequence length ", lengths_[row], " is not from 0 to ", steps_);
    }
    const int64_t directions = matrix_.directions;
    const double step_cost = ProductSize{batch_, matrix_.columns(), units_}.Cost();
    const ProductSize all_inputs{steps_ * batch_, matrix_.columns(), code_.inputs.matrix.depth};
    const int workers = WorkersFor(call_.threads, step_cost * steps_ + all_inputs.Cost());
    shares_columns_ = directions == 1 && batch_ < kFewestStrandRows * workers &&
                      WorkersFor(call_.threads, step_cost / 2) > 1;
    const int64_t slice =
        shares_columns_ ? batch_ : DivideUp(batch_, DivideUp(workers, directions));
    const int64_t slices = DivideUp(batch_, slice);
    const Blocking block = code_.inputs.gemm.Block(
        {std::max<int64_t>(all_inputs.rows, 1), all_inputs.columns, all_inputs.depth}, workers,
        directions);

    Workspace workspace;
    const GateProduct inputs(code_.inputs, call_, workspace, block.rows, call_.threads.count());
    const GateProduct states(code_.states, call_, workspace, slice, call_.threads.count());
    const auto projected = workspace.Add<float>(directions * all_inputs.rows * code_.stride);
    const auto recalled = workspace.Add<float>(slice * code_.stride, workers);
    const auto hidden = workspace.Add<float>(slice * units_, workers);
    const auto cell = workspace.Add<float>(slice * units_, workers);
    FERRITE_TRY(workspace.Reserve(call_.scratch));
    inputs.Prepare();
    states.Prepare();

    Project(inputs, all_inputs, block, workers, workspace(projected));
    RunTasks(call_.threads, workers, directions * slices, [&](int64_t task, int worker) {
      const int64_t direction = task / slices;
      const int64_t first = task % slices * slice;
      Recur(states,
            {worker, direction, first, std::min(slice, batch_ - first),
             workspace(projected) + direction * all_inputs.rows * code_.stride,
             workspace(recalled, worker), workspace(hidden, worker), workspace(cell, worker)});
    });
    return OkStatus();
  }

 private:
  // Some rows of the batch, in one direction.
  struct Strand {
    int worker;
    int64_t direction;
    int64_t first;
    int64_t rows;
    const float* projected;
    float* recalled;
    float* hidden;
    float* cell;
  };

  void Project(const GateProduct& product, const ProductSize& size, const Blocking& block,
               int workers, float* sums) const {
    const int64_t column_blocks = DivideUp(size.columns, block.columns);
    const int64_t blocks = DivideUp(size.rows, block.rows) * column_blocks;
    RunTasks(call_.threads, workers, matrix_.directions * blocks, [&](int64_t task, int worker) {
      const int64_t direction = task / blocks;
      const int64_t row = task % blocks / column_blocks * block.rows;
      const int64_t column = task % column_blocks * block.columns;
      product.Multiply(worker,
                       {direction, static_cast<const float*>(call_.inputs[kX]) + row * size.depth,
                        std::min(block.rows, size.rows - row), column,
                        std::min(column + block.columns, size.columns)},
                       {sums + (direction * size.rows + row) * code_.stride, code_.stride});
    });
  }

  void Recall(const GateProduct& product, const Strand& strand,
              const GateProduct::Part& part) const {
    const Tile sums{strand.recalled, code_.stride};
    if (!shares_columns_) return product.Multiply(strand.worker, part, sums);
    const int64_t share =
        RoundUp(DivideUp(part.end - part.begin, call_.threads.count()), matrix_.width);
    call_.threads.ForEach(DivideUp(part.end - part.begin, share), [&](int64_t task, int worker) {
      GateProduct::Part own = part;
      own.begin += task * share;
      own.end = std::min(own.begin + share, part.end);
      product.Multiply(worker, own, sums);
    });
  }

  // Runs a cell's kernel on the rows whose sequences reach `time`.
  void RunCell(const RowKernel& kernel, const Strand& strand, int64_t time) const {
    const float* bias = HasInput(node_, kBias) ? static_cast<const float*>(call_.inputs[kBias]) +
                                                     strand.direction * 2 * matrix_.gates * units_
                                               : nullptr;
    const int64_t count = lengths_ ? 1 : strand.rows;
    for (int64_t row = 0; row < strand.rows; row += count) {
      if (HasEnded(strand.first + row, time)) continue;
      kernel.Run({strand.projected + (time * batch_ + strand.first + row) * code_.stride,
                  strand.recalled + row * code_.stride, bias, strand.hidden + row * units_,
                  strand.cell + row * units_},
                 {count});
    }
  }

  bool HasEnded(int64_t row, int64_t time) const { return lengths_ && time >= lengths_[row]; }

  // Writes each row of a state, or zeros for a sequence that does not reach `time`.
  void Emit(const Strand& strand, const float* state, int64_t time, float* target,
            int64_t stride) const {
    for (int64_t row = 0; row < strand.rows; ++row, target += stride) {
      if (HasEnded(strand.first + row, time)) {
        std::fill_n(target, units_, 0.0f);
      } else {
        std::copy_n(state + row * units_, units_, target);
      }
    }
  }

  void Recur(const GateProduct& product, const Strand& strand) const {
    const int64_t state_offset = (strand.direction * batch_ + strand.first) * units_;
    for (const auto& [input, state] :
         {std::pair{kInitialHidden, strand.hidden}, {kInitialCell, strand.cell}}) {
      if (HasInput(node_, input)) {
        std::copy_n(static_cast<const float*>(call_.inputs[input]) + state_offset,
                    strand.rows * units_, state);
      } else {
        std::fill_n(state, strand.rows * units_, 0.0f);
      }
    }
    const int64_t columns = matrix_.columns();
    const int64_t early = columns - (code_.reset ? matrix_.gate_columns() : 0);
    const int64_t y_stride = matrix_.directions * units_;
    for (int64_t step = 0; step < steps_; ++step) {
      const int64_t time = code_.reverse || strand.direction == 1 ? steps_ - 1 - step : step;
      Recall(product, strand,
             {strand.direction, strand.hidden, strand.rows, 0, early, step % 2 == 1});
      if (code_.reset) {
        RunCell(*code_.reset, strand, time);
        Recall(product, strand, {strand.direction, strand.cell, strand.rows, early, columns});
      }
      RunCell(code_.advance, strand, time);
      if (!HasOutput(node_, kY)) continue;
      Emit(strand, strand.hidden, time,
           static_cast<float*>(call_.outputs[kY]) + (time * batch_ + strand.first) * y_stride +
               strand.direction * units_,
           y_stride);
    }
    for (const auto& [output, state] :
         {std::pair{kLastHidden, strand.hidden}, {kLastCell, strand.cell}}) {
      if (!HasOutput(node_, output)) continue;
      Emit(strand, state, 0, static_cast<float*>(call_.outputs[output]) + state_offset, units_);
    }
  }

  const abi::Node& node_;
  const RecurrenceCode& code_;
  const GateMatrix& matrix_;
  const NativeCall& call_;
  const int64_t units_, steps_, batch_;
  const int32_t* const lengths_;
  bool shares_columns_ = false;
};

class Recurrence final : public NativeOp {
 public:
  Recurrence(const abi::Node& node, RecurrenceCode code) : node_(node), code_(std::move(code)) {}

  Status Run(const NativeCall& call) const override {
    return RecurrencePass(node_, code_, call).Run();
  }

 private:
  const abi::Node& node_;
  RecurrenceCode code_;
};

bool HasUsualActivations(const abi::Node& node, int gates) {
  const std::vector<std::string_view> names = StringsAttribute(node, "activations");
  for (size_t index = 0; index < names.size(); ++index) {
    const std::string_view usual = gates == 1 ? (names[0] == "Relu" ? "Relu" : "Tanh")
                                   : index % (gates - 1) == 0 ? "Sigmoid"
                                                              : "Tanh";
    if (names[index] != usual) return false;
  }
  return true;
}

Status ClaimRecurrence(const Isa& isa, const abi::Node& node, ferrite_claim& claim) {
  if (InputType(node, kX) != DType::kFloat32) return Unsupported("an operand is not float32");
  if (HasInput(node, kLengths) && InputType(node, kLengths) != DType::kInt32) {
    return Unsupported("its sequence lengths are not int32");
  }
  if (HasInput(node, kPeepholes)) return Unsupported("it has peepholes");
  if (!FloatsAttribute(node, "clip").empty()) return Unsupported("it clips its gates");
  if (IntAttribute(node, "input_forget", 0)) return Unsupported("it couples its gates");
  if (IntAttribute(node, "layout", 0)) return Unsupported("its batch axis comes first");
  if (!IsPackable(Input(node, kW)) || !IsPackable(Input(node, kR))) {
    return Unsupported("its weights are not constant");
  }
  const GateMatrix states(isa, node, kR);
  if (!HasUsualActivations(node, states.gates))
    return Unsupported("its activations are not the default ones");
  if (states.bytes && states.gates * states.units * states.depth < kFewestByteWeights) {
    return Unsupported("its weights are too few to be worth rounding its state");
  }
  claim.inputs[kW] = GateMatrix(isa, node, kW).Request();
  claim.inputs[kR] = states.Request();
  // The directions are joined next, which this order makes free.
  if (HasOutput(node, kY)) claim.outputs[kY] = Ordered({0, 2, 1, 3});
  return OkStatus();
}

void PackRecurrence(const Isa& isa, const Threads& threads, const abi::Node& node,
                    const void* source, int input, void* packed) {
  GateMatrix(isa, node, input).Pack(threads, source, packed);
}

StatusOr<std::unique_ptr<NativeOp>> CompileRecurrence(Jit& jit, const abi::Node& node) {
  FERRITE_ASSIGN(GateCode inputs, GateCode::Compile(jit, node, kW));
  FERRITE_ASSIGN(GateCode states, GateCode::Compile(jit, node, kR));
  const int64_t stride = states.gemm.TileStride(states.matrix.columns());
  RecurrenceCode code{std::move(inputs), std::move(states), stride,
                      StringAttribute(node, "direction", "forward") == "reverse"};
  FERRITE_ASSIGN(code.advance, CellWriter(node, code.states.matrix, stride).Advance(jit));
  if (ResetsFirst(node)) {
    FERRITE_ASSIGN(code.reset, CellWriter(node, code.states.matrix, stride).Reset(jit));
  }
  return std::make_unique<Recurrence>(node, std::move(code));
}

constexpr Implementation RecurrenceNamed(std::string_view op) {
  return {op, ClaimRecurrence, PackRecurrence, CompileRecurrence, /*checks_types=*/true};
}

}  // namespace

constinit const Implementation kRnn = RecurrenceNamed("RNN");
constinit const Implementation kGru = RecurrenceNamed("GRU");
constinit const Implementation kLstm = RecurrenceNamed("LSTM");
constinit const Implementation kQuantisedLstm =
    RecurrenceNamed("com.microsoft.DynamicQuantizeLSTM");

}  // namespace ferrite::cpu
