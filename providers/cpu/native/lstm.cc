#include <algorithm>

#include "core/kernel/math.h"
#include "providers/cpu/native/gemm.h"
#include "providers/cpu/native/node.h"
#include "providers/cpu/native/row_kernel.h"

// One product gives the inputs' share of the gates for all steps. Each step then adds the hidden
// state's share, and runs the cell.
namespace ferrite::cpu {
namespace {

using kernel::Expr;

enum { kX, kW, kR, kBias, kLengths, kInitialHidden, kInitialCell, kPeepholes };
enum { kY, kLastHidden, kLastCell };
enum { kInputGate, kOutputGate, kForgetGate, kCandidate, kGates };

// The recurrent weights are read in pieces of this many columns.
constexpr int64_t kPieceColumns = 192;

// Sizes: rows, and the gates' stride.
StatusOr<RowKernel> CompileCell(Jit& jit, int64_t hidden_size, bool has_bias) {
  kernel::Builder b({RowKernel::Size(0)});
  const int gates = b.AddBuffer(DType::kFloat32, false);
  const int bias = b.AddBuffer(DType::kFloat32, false);
  const int hidden = b.AddBuffer(DType::kFloat32, true);
  const int cell = b.AddBuffer(DType::kFloat32, true);
  const Expr row = b.GridIndex(0);
  b.ParallelFor(Dim(hidden_size), [&](const Expr& unit) {
    const auto gate = [&](int which) {
      const Expr column = unit + which * hidden_size;
      const Expr sum = b.Load(gates, row * RowKernel::Size(1) + column);
      if (!has_bias) return sum;
      const Expr input_bias = b.Load(bias, column);
      return sum + (input_bias + b.Load(bias, column + kGates * hidden_size));
    };
    const Expr index = row * hidden_size + unit;
    const Expr kept = kernel::Sigmoid(gate(kForgetGate)) * b.Load(cell, index);
    const Expr admitted = kernel::Sigmoid(gate(kInputGate));
    const Expr state = kernel::MulAdd(admitted, kernel::Tanh(gate(kCandidate)), kept);
    b.Store(cell, index, state);
    b.Store(hidden, index, kernel::Sigmoid(gate(kOutputGate)) * kernel::Tanh(state));
  });
  return RowKernel::Compile(jit, b);
}

class Lstm final : public NativeOp {
 public:
  Lstm(const abi::Node& node, const Gemm& gemm, RowKernel cell)
      : node_(node),
        gemm_(gemm),
        cell_(std::move(cell)),
        directions_(ViewOf(Input(node, kR)).shape[0]),
        units_(ViewOf(Input(node, kR)).shape[2]),
        columns_(kGates * units_),
        gate_stride_(gemm.TileStride(columns_)),
        reverse_(StringAttribute(node, "direction", "forward") == "reverse") {}

  Status Run(const NativeCall& call) const override {
    const View x = ViewOf(Input(node_, kX), call.sizes);
    const int64_t steps = x.shape[0];
    const int64_t batch = x.shape[1];
    if (batch == 0) return OkStatus();
    const int64_t direction_floats = steps * batch * gate_stride_;
    const int workers =
        WorkersFor(call.threads, ProductSize{batch, columns_, units_}.Cost() * steps);
    const int64_t slice = DivideUp(batch, DivideUp(workers, directions_));
    const int64_t slices = DivideUp(batch, slice);

    Workspace workspace;
    const auto gates = workspace.Add<float>(directions_ * direction_floats);
    const auto hidden = workspace.Add<float>(slice * units_, workers);
    const auto cell = workspace.Add<float>(slice * units_, workers);
    FERRITE_TRY(workspace.Reserve(call.scratch));

    if (steps > 0) MultiplyInputs(call, {steps * batch, columns_, x.shape[2]}, workspace(gates));
    RunTasks(call.threads, workers, directions_ * slices, [&](int64_t task, int worker) {
      const int64_t direction = task / slices;
      const int64_t first = task % slices * slice;
      Recur(call, {direction, steps, batch, first, std::min(slice, batch - first),
                   workspace(gates) + direction * direction_floats, workspace(hidden, worker),
                   workspace(cell, worker)});
    });
    return OkStatus();
  }

 private:
  // Some rows of the batch, in one direction.
  struct Strand {
    int64_t direction;
    int64_t steps;
    int64_t batch;
    int64_t first;
    int64_t rows;
    float* gates;
    float* hidden;
    float* cell;
  };

  Panels Weights(const NativeCall& call, int input, int64_t direction, int64_t depth,
                 int64_t column) const {
    const auto* data = static_cast<const float*>(call.inputs[input]);
    return gemm_.PanelsAt(data + direction * PackedFloats(gemm_.width(), depth, columns_), depth,
                          column);
  }

  void MultiplyInputs(const NativeCall& call, const ProductSize& size, float* gates) const {
    const int workers = WorkersFor(call.threads, size.Cost() * directions_);
    const Blocking block = gemm_.Block(size, workers, directions_);
    const int64_t column_blocks = DivideUp(size.columns, block.columns);
    const int64_t blocks = DivideUp(size.rows, block.rows) * column_blocks;
    const Rows x{static_cast<const float*>(call.inputs[kX]), size.depth};
    RunTasks(call.threads, workers, directions_ * blocks, [&](int64_t task, int) {
      const int64_t direction = task / blocks;
      const int64_t row = task % blocks / column_blocks * block.rows;
      const int64_t column = task % column_blocks * block.columns;
      gemm_.Multiply(x.From(row), Weights(call, kW, direction, size.depth, column),
                     {gates + (direction * size.rows + row) * gate_stride_ + column, gate_stride_},
                     {std::min(block.rows, size.rows - row),
                      std::min(block.columns, size.columns - column), size.depth});
    });
  }

  void Recur(const NativeCall& call, const Strand& strand) const {
    const int64_t state_offset = (strand.direction * strand.batch + strand.first) * units_;
    const int64_t state_floats = strand.rows * units_;
    for (const auto& [input, state] :
         {std::pair{kInitialHidden, strand.hidden}, {kInitialCell, strand.cell}}) {
      if (HasInput(node_, input)) {
        std::copy_n(static_cast<const float*>(call.inputs[input]) + state_offset, state_floats,
                    state);
      } else {
        std::fill_n(state, state_floats, 0.0f);
      }
    }
    const float* bias = HasInput(node_, kBias) ? static_cast<const float*>(call.inputs[kBias]) +
                                                     strand.direction * 2 * columns_
                                               : nullptr;
    float* const y = HasOutput(node_, kY) ? static_cast<float*>(call.outputs[kY]) : nullptr;
    const int64_t pieces = DivideUp(columns_, kPieceColumns);

    for (int64_t step = 0; step < strand.steps; ++step) {
      const int64_t time = reverse_ || strand.direction == 1 ? strand.steps - 1 - step : step;
      const int64_t first_row = time * strand.batch + strand.first;
      float* gates = strand.gates + first_row * gate_stride_;
      for (int64_t piece = 0; piece < pieces; ++piece) {
        // Going to and fro, each step starts with the weights that the last one left in cache.
        const int64_t column = (step % 2 ? pieces - 1 - piece : piece) * kPieceColumns;
        const Tile sums{gates + column, gate_stride_};
        gemm_.Multiply({strand.hidden, units_}, Weights(call, kR, strand.direction, units_, column),
                       sums, {strand.rows, std::min(kPieceColumns, columns_ - column), units_},
                       AddingTo(sums));
      }
      cell_.Run({gates, bias, strand.hidden, strand.cell}, {strand.rows, gate_stride_});
      for (int64_t row = 0; y && row < strand.rows; ++row) {
        std::copy_n(strand.hidden + row * units_, units_,
                    y + ((first_row + row) * directions_ + strand.direction) * units_);
      }
    }
    for (const auto& [output, state] :
         {std::pair{kLastHidden, strand.hidden}, {kLastCell, strand.cell}}) {
      if (!HasOutput(node_, output)) continue;
      std::copy_n(state, state_floats, static_cast<float*>(call.outputs[output]) + state_offset);
    }
  }

  const abi::Node& node_;
  Gemm gemm_;
  RowKernel cell_;
  int64_t directions_;
  int64_t units_;
  int64_t columns_;
  int64_t gate_stride_;
  bool reverse_;
};

Status ClaimLstm(const Isa& isa, const abi::Node& node, ferrite_claim& claim) {
  if (HasInput(node, kLengths)) return Unsupported("it has sequence lengths");
  if (HasInput(node, kPeepholes)) return Unsupported("it has peepholes");
  if (!FloatsAttribute(node, "clip").empty()) return Unsupported("it clips its gates");
  if (IntAttribute(node, "input_forget", 0)) return Unsupported("it couples its gates");
  if (IntAttribute(node, "layout", 0)) return Unsupported("its batch axis comes first");
  const std::vector<std::string_view> activations = StringsAttribute(node, "activations");
  for (size_t index = 0; index < activations.size(); ++index) {
    if (activations[index] != (index % 3 == 0 ? "Sigmoid" : "Tanh")) {
      return Unsupported("its activations are not the default ones");
    }
  }
  if (!IsPackable(Input(node, kW)) || !IsPackable(Input(node, kR))) {
    return Unsupported("its weights are not constant");
  }
  const int width = PanelWidth(isa);
  for (const int input : {kW, kR}) {
    const View weights = ViewOf(Input(node, input));
    const int64_t floats = PackedFloats(width, weights.shape[2], weights.shape[1]);
    Digits digits = PanelDigits(width, weights.shape[2], 2, 1);
    digits.push_back({0, 1, floats});
    claim.inputs[input] = Packed(absl::StrCat("gates", width), weights.shape[0] * floats, digits);
  }
  // The directions are joined next, which this order makes free.
  if (HasOutput(node, kY)) claim.outputs[kY] = Ordered({0, 2, 1, 3});
  return OkStatus();
}

void PackLstm(const Isa& isa, const Threads& threads, const abi::Node& node, const void* source,
              int input, void* packed) {
  const View weights = ViewOf(Input(node, input));
  const int width = PanelWidth(isa);
  for (int64_t direction = 0; direction < weights.shape[0]; ++direction) {
    const StridedMatrix matrix{static_cast<const float*>(source) + direction * weights.strides[0],
                               weights.shape[2], weights.shape[1], weights.strides[2],
                               weights.strides[1]};
    PackPanels(threads, matrix, width,
               static_cast<float*>(packed) +
                   direction * PackedFloats(width, matrix.depth, matrix.columns));
  }
}

StatusOr<std::unique_ptr<NativeOp>> CompileLstm(Jit& jit, const abi::Node& node) {
  FERRITE_ASSIGN(const Gemm gemm, Gemm::Compile(jit, Gemm::Addressing::kDense));
  FERRITE_ASSIGN(RowKernel cell,
                 CompileCell(jit, ViewOf(Input(node, kR)).shape[2], HasInput(node, kBias)));
  return std::make_unique<Lstm>(node, gemm, std::move(cell));
}

}  // namespace

constinit const Implementation kLstm{"LSTM", ClaimLstm, PackLstm, CompileLstm};

}  // namespace ferrite::cpu
