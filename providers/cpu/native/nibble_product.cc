#include <algorithm>
#include <cstring>

#include "providers/cpu/native/byte_codes.h"
#include "providers/cpu/native/gemm.h"
#include "providers/cpu/native/node.h"
#include "providers/cpu/native/row_kernel.h"

// MatMulNBits with four bits. The weights, the scales and the zero points are each packed as panels
// of one vector of columns, and expand in registers.
namespace ferrite::cpu {
namespace {

enum NibbleInput { kRealRows, kCodes, kBlockScales, kBlockZeros };

constexpr int64_t kLargestBlock = 256;  // The kernel unrolls a block.
// The accuracy_level that allows activations to be rounded to bytes.
constexpr int64_t kByteAccuracy = 4;
constexpr int64_t kNibbleRows = 8 * kTileRows;
constexpr int64_t kNibbleColumns = 256;

NibbleSpec NibbleSpecOf(const Isa& isa, const abi::Node& node) {
  return {isa.lanes,
          1,
          static_cast<int>(IntAttribute(node, "block_size", 0)),
          IntAttribute(node, "accuracy_level", 0) == kByteAccuracy,
          HasInput(node, kBlockZeros),
          isa.vnni};
}

// Writes runs as NibbleSpec describes them. Both outputs are the same memory. Sizes: runs.
StatusOr<RowKernel> CompileRuns(Jit& jit, const NibbleSpec& spec) {
  using kernel::Expr;
  kernel::Builder b({RowKernel::Size(0)});
  const int from = b.AddBuffer(DType::kFloat32, false);
  const int words = b.AddBuffer(DType::kFloat32, true);
  const int bytes = b.AddBuffer(DType::kInt8, true);
  const Dim count = spec.run();
  const Expr first = b.GridIndex(0) * spec.run_words();
  const auto value = [&](const Expr& k) { return b.Load(from, b.GridIndex(0) * count + k); };
  if (!spec.bytes) {
    b.ParallelFor(count, [&](const Expr& k) { b.Store(words, first + k, value(k)); });
    b.Store(words, first + spec.value_words() + 1, b.Sum(count, value));
    return RowKernel::Compile(jit, b);
  }
  const ByteCodes code(b, spec.run(), value);
  b.ParallelFor(count / 2, [&](const Expr& k) {
    for (const int odd : {0, 1}) {
      b.Store(bytes, first * 4 + odd * spec.run() / 2 + k,
              Convert(code(k * 2 + odd), kernel::Type::kI32));
    }
  });
  b.Store(words, first + spec.value_words(), code.scale());
  b.Store(words, first + spec.value_words() + 1, b.Sum(count, code) * code.scale());
  return RowKernel::Compile(jit, b);
}

class NibbleProduct final : public NativeOp {
 public:
  using Kernels = std::array<NibbleKernel, kTileRows + 1>;  // By rows.

  NibbleProduct(const abi::Node& node, const NibbleSpec& spec, const Kernels& kernels,
                RowKernel runs)
      : node_(node),
        spec_(spec),
        kernels_(kernels),
        runs_(std::move(runs)),
        columns_(IntAttribute(node, "N", 0)),
        depth_(IntAttribute(node, "K", 0)),
        blocks_(DivideUp(depth_, spec.block)),
        row_runs_(blocks_ * spec.block / spec.run()) {}

  Status Run(const NativeCall& call) const override {
    const int64_t rows = ElementCount(ViewOf(Input(node_, kRealRows), call.sizes)) / depth_;
    if (rows == 0) return OkStatus();
    const double cost = ProductSize{rows, columns_, depth_}.Cost() / 2;
    const int workers = WorkersFor(call.threads, cost);
    const int64_t block_rows = EvenPart(rows, kNibbleRows, kTileRows);
    const int64_t row_blocks = DivideUp(rows, block_rows);
    const int64_t share = DivideUp(columns_, DivideUp(TasksFor(workers, cost), row_blocks));
    const int64_t block_columns = EvenPart(columns_, std::min(share, kNibbleColumns), 16);
    const int64_t column_blocks = DivideUp(columns_, block_columns);
    const int64_t tile_stride = block_columns + kCacheLine / kFloatBytes;

    Workspace workspace;
    const auto runs = workspace.Add<float>(block_rows * row_runs_ * spec_.run_words(), workers);
    const auto tiles = workspace.Add<float>(block_rows * tile_stride, workers);
    const auto filled = workspace.Add<float>(blocks_ * spec_.block, workers);
    const Holdings holdings(workspace, workers);
    FERRITE_TRY(workspace.Reserve(call.scratch));
    holdings.Clear();

    RunTasks(call.threads, workers, row_blocks * column_blocks, [&](int64_t task, int worker) {
      const int64_t row = task / column_blocks * block_rows;
      const int64_t column = task % column_blocks * block_columns;
      const ProductSize part{std::min(block_rows, rows - row),
                             std::min(block_columns, columns_ - column)};
      if (holdings.Take(worker, row)) {
        WriteRuns(static_cast<const float*>(call.inputs[kRealRows]) + row * depth_, part.rows,
                  workspace(filled, worker), workspace(runs, worker));
      }
      const Tile tile{workspace(tiles, worker), tile_stride};
      Multiply(call, workspace(runs, worker), column, part, tile);
      call.epilogue.Apply(worker, tile.data, tile.stride, row, part.rows, column, part.columns);
    });
    return OkStatus();
  }

 private:
  // `filled` has room for a row of whole blocks.
  void WriteRuns(const float* a, int64_t rows, float* filled, float* runs) const {
    if (depth_ % spec_.block == 0) return runs_.Run({a, runs, runs}, {rows * row_runs_});
    std::fill(filled + depth_, filled + blocks_ * spec_.block, 0.0f);
    for (int64_t row = 0; row < rows; ++row, runs += row_runs_ * spec_.run_words()) {
      std::copy_n(a + row * depth_, depth_, filled);
      runs_.Run({filled, runs, runs}, {row_runs_});
    }
  }

  void Multiply(const NativeCall& call, const float* runs, int64_t first_column,
                const ProductSize& part, const Tile& tile) const {
    NibbleArguments arguments{
        .row_stride = row_runs_ * spec_.run_words(), .blocks = blocks_, .c_stride = tile.stride};
    for (int64_t j = 0; j < part.columns; j += spec_.lanes) {
      const int64_t column = first_column + j;
      arguments.words =
          static_cast<const char*>(call.inputs[kCodes]) + column * blocks_ * (spec_.block / 2);
      arguments.scales = static_cast<const float*>(call.inputs[kBlockScales]) + column * blocks_;
      if (spec_.has_zero_points) {
        arguments.zero_points =
            static_cast<const uint8_t*>(call.inputs[kBlockZeros]) + column * DivideUp(blocks_, 2);
      }
      for (int64_t row = 0; row < part.rows; row += kTileRows) {
        arguments.runs = runs + row * arguments.row_stride;
        arguments.c = tile.data + row * tile.stride + j;
        kernels_[std::min<int64_t>(kTileRows, part.rows - row)](&arguments);
      }
    }
  }

  const abi::Node& node_;
  NibbleSpec spec_;
  Kernels kernels_;
  RowKernel runs_;
  int64_t columns_;
  int64_t depth_;
  int64_t blocks_;
  int64_t row_runs_;
};

Status ClaimNibbles(const Isa& isa, const abi::Node& node, ferrite_claim& claim) {
  const int64_t block = IntAttribute(node, "block_size", 0);
  if (IntAttribute(node, "bits", 4) != 4) return Unsupported("its weights do not have four bits");
  if (block % 16 != 0 || block > kLargestBlock)
    return Unsupported("its blocks are of an unusual size");
  if (InputType(node, kRealRows) != DType::kFloat32)
    return Unsupported("an operand is not float32");
  if (HasInput(node, kBlockZeros) && InputType(node, kBlockZeros) != DType::kUint8) {
    return Unsupported("its zero points are not packed");
  }
  const int64_t lanes = isa.lanes;
  for (const int input : {kCodes, kBlockScales, kBlockZeros}) {
    if (!HasInput(node, input)) continue;
    if (!IsPackable(Input(node, input))) return Unsupported("its weights are not constant");
    const View view = ViewOf(Input(node, input));
    if (view.rank != (input == kCodes ? 3 : 2)) return Unsupported("its weights are flat");
    const int64_t depth = ElementCount(view) / view.shape[0];
    Digits digits = PanelDigits(isa.lanes, depth, 1, 0);
    if (input == kCodes) {
      digits = {{0, lanes, depth * lanes},
                {0, 1, 4},
                {1, 1, view.shape[2] * lanes},
                {2, 4, 4 * lanes},
                {2, 1, 1}};
    }
    claim.inputs[input] =
        Packed(absl::StrCat(input == kCodes ? "nibbles" : "blocks", lanes),
               PackedFloats(isa.lanes, depth, view.shape[0]), digits, InputType(node, input));
  }
  claim.takes_epilogue = 1;
  return OkStatus();
}

// Interleaves the columns of a panel in units of `kBytes`.
template <size_t kBytes>
void InterleaveColumns(const Threads& threads, int lanes, const View& view, size_t element_bytes,
                       const char* source, char* packed) {
  const int64_t block_units = view.rank == 3 ? view.shape[2] / 4 : 1;
  const int64_t panel_bytes = view.shape[1] * block_units * lanes * kBytes;
  threads.ForEach(DivideUp(view.shape[0], lanes), [&](int64_t panel, int) {
    const int64_t columns = std::min<int64_t>(lanes, view.shape[0] - panel * lanes);
    if (columns < lanes) std::memset(packed + panel * panel_bytes, 0, panel_bytes);
    for (int64_t j = 0; j < columns; ++j) {
      char* to = packed + panel * panel_bytes + j * kBytes;
      for (int64_t block = 0; block < view.shape[1]; ++block) {
        const char* from =
            source +
            ((panel * lanes + j) * view.strides[0] + block * view.strides[1]) * element_bytes;
        for (int64_t unit = 0; unit < block_units; ++unit, to += lanes * kBytes) {
          if (view.rank == 2 || view.strides[2] == 1) {
            std::memcpy(to, from + unit * kBytes, kBytes);
            continue;
          }
          for (size_t k = 0; k < kBytes; ++k) to[k] = from[(unit * kBytes + k) * view.strides[2]];
        }
      }
    }
  });
}

void PackNibbles(const Isa& isa, const Threads& threads, const abi::Node& node, const void* source,
                 int input, void* packed) {
  (input == kBlockZeros ? InterleaveColumns<1>
                        : InterleaveColumns<4>)(threads, isa.lanes, ViewOf(Input(node, input)),
                                                ByteSize(InputType(node, input)),
                                                static_cast<const char*>(source),
                                                static_cast<char*>(packed));
}

StatusOr<std::unique_ptr<NativeOp>> CompileNibbles(Jit& jit, const abi::Node& node) {
  NibbleSpec spec = NibbleSpecOf(jit.isa(), node);
  NibbleProduct::Kernels kernels{};
  for (spec.rows = 1; spec.rows <= kTileRows; ++spec.rows) {
    FERRITE_ASSIGN(kernels[spec.rows], Assemble<NibbleKernel>(jit, spec, EmitNibbles));
  }
  FERRITE_ASSIGN(RowKernel runs, CompileRuns(jit, spec));
  return std::make_unique<NibbleProduct>(node, spec, kernels, std::move(runs));
}

}  // namespace

constinit const Implementation kMatMulNBits{"com.microsoft.MatMulNBits", ClaimNibbles, PackNibbles,
                                            CompileNibbles, /*checks_types=*/true};

}  // namespace ferrite::cpu
