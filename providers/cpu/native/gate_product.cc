#include "providers/cpu/native/gate_product.h"

#include <algorithm>

#include "providers/cpu/native/byte_codes.h"

namespace ferrite::cpu {
namespace {

// The weights are read in pieces of whole passes, of about this many floats.
constexpr int64_t kPieceFloats = 48 << 10;
constexpr int64_t kPassColumns = 192;
// The byte that stands for zero in a rounded row.
constexpr int kMiddleByte = 128;

// In DynamicQuantizeLSTM. The zero points follow.
int ScalesInput(int input) { return 6 + 2 * input; }

// Also writes two statistics for each row: its scale, and the sum of its codes. Sizes: rows.
StatusOr<RowKernel> CompileQuantise(Jit& jit, int64_t depth) {
  using kernel::Expr;
  kernel::Builder b({RowKernel::Size(0)});
  const int from = b.AddBuffer(DType::kFloat32, false);
  const int bytes = b.AddBuffer(DType::kUint8, true);
  const int statistics = b.AddBuffer(DType::kFloat32, true);
  const Expr row = b.GridIndex(0);
  const ByteCodes codes(b, depth, [&](const Expr& k) { return b.Load(from, row * depth + k); });
  b.ParallelFor(Dim(depth), [&](const Expr& k) {
    b.Store(bytes, row * RoundUp(depth, kWordBytes) + k,
            Convert(Convert(codes(k), kernel::Type::kI32) + kMiddleByte, kernel::Type::kU32));
  });
  b.Store(statistics, row * 2, codes.scale());
  b.Store(statistics, row * 2 + 1, b.Sum(Dim(depth), codes));
  return RowKernel::Compile(jit, b);
}

// The first two buffers are the same memory. Sizes: rows, columns, and the stride of the sums.
StatusOr<RowKernel> CompileDequantise(Jit& jit) {
  using kernel::Expr;
  kernel::Builder b({RowKernel::Size(0)});
  const int sums = b.AddBuffer(DType::kInt32, false);
  const int reals = b.AddBuffer(DType::kFloat32, true);
  const int scales = b.AddBuffer(DType::kFloat32, false);
  const int zeros = b.AddBuffer(DType::kFloat32, false);
  const int statistics = b.AddBuffer(DType::kFloat32, false);
  const Expr row = b.GridIndex(0);
  b.ParallelFor(RowKernel::Size(1), [&](const Expr& column) {
    const Expr place = row * RowKernel::Size(2) + column;
    const Expr sum = Convert(b.Load(sums, place), kernel::Type::kF32) -
                     b.Load(zeros, column) * b.Load(statistics, row * 2 + 1);
    b.Store(reals, place, sum * b.Load(scales, column) * b.Load(statistics, row * 2));
  });
  return RowKernel::Compile(jit, b);
}

}  // namespace

GateMatrix::GateMatrix(const Isa& isa, const abi::Node& recurrence, int k)
    : node(recurrence), input(k), width(PanelWidth(isa)), weights(ViewOf(Input(node, input))) {
  const std::string_view op = node.op()->string_view();
  gates = op == "RNN" ? 1 : op == "GRU" ? 3 : 4;
  const bool quantised = InputType(node, input) != DType::kFloat32;
  if (quantised) {
    std::swap(weights.shape[1], weights.shape[2]);
    std::swap(weights.strides[1], weights.strides[2]);
  }
  directions = weights.shape[0];
  units = weights.shape[1] / gates;
  depth = weights.shape[2];
  if (!quantised) return;
  const View filter{2, {weights.shape[1], depth}, {weights.strides[1], weights.strides[2]}};
  bytes.emplace(width, Window{.groups = gates}, Picture(filter));
}

int64_t GateMatrix::DirectionBytes() const {
  return bytes ? bytes->bytes() : columns() * depth * kFloatBytes;
}

ferrite_layout_request GateMatrix::Request() const {
  const std::string name = absl::StrCat(bytes ? "graded gates" : "gate panels", width, " ", gates);
  const DType dtype = InputType(node, input);
  Digits digits = FilterDigits({2, {gates * units, depth}}, gates, width, bytes ? kWordBytes : 1);
  for (ferrite_digit& digit : digits) digit.axis = bytes ? 2 - digit.axis : 1 + digit.axis;
  digits.push_back({0, 1, DirectionBytes() / static_cast<int64_t>(ByteSize(dtype))});
  if (dtype == DType::kUint8) digits.clear();  // Packing changes them.
  return sdk::Packed(name, directions * DirectionBytes(), digits,
                     bytes ? sizeof(BytePanels::Header) : 0);
}

void GateMatrix::Pack(const Threads& threads, const void* source, void* packed) const {
  for (int64_t direction = 0; direction < directions; ++direction) {
    void* const target = static_cast<char*>(packed) + direction * DirectionBytes();
    const int64_t first = direction * weights.strides[0];
    if (bytes) {
      bytes->Pack(threads, InputType(node, input), static_cast<const char*>(source) + first,
                  target);
      continue;
    }
    const StridedMatrix all{static_cast<const float*>(source) + first, depth, gates * units,
                            weights.strides[2], weights.strides[1]};
    for (int gate = 0; gate < gates; ++gate) {
      PackPanels(threads, all.Columns(gate * units, units), width,
                 static_cast<float*>(target) + gate * gate_columns() * depth);
    }
  }
}

StatusOr<GateCode> GateCode::Compile(Jit& jit, const abi::Node& node, int input) {
  GateCode code{GateMatrix(jit.isa(), node, input)};
  FERRITE_ASSIGN(code.gemm, Gemm::Compile(jit, Gemm::Addressing::kDense, InputType(node, input)));
  if (!code.matrix.bytes) return code;
  FERRITE_ASSIGN(code.quantise, CompileQuantise(jit, code.matrix.depth));
  FERRITE_ASSIGN(code.dequantise, CompileDequantise(jit));
  return code;
}

GateProduct::GateProduct(const GateCode& code, const NativeCall& call, Workspace& workspace,
                         int64_t most_rows, int workers)
    : code_(code), matrix_(code.matrix), call_(call), workspace_(workspace) {
  if (!matrix_.bytes) return;
  const int64_t columns = matrix_.directions * matrix_.columns();
  starts_ = workspace.Add<uint32_t>(columns);
  scales_ = workspace.Add<float>(columns);
  zeros_ = workspace.Add<float>(columns);
  words_ = workspace.Add<float>(most_rows * matrix_.bytes->depth(), workers);
  statistics_ = workspace.Add<float>(most_rows * 2, workers);
}

const void* GateProduct::WeightsOf(int64_t direction) const {
  return static_cast<const char*>(call_.inputs[matrix_.input]) +
         direction * matrix_.DirectionBytes();
}

void GateProduct::Prepare() const {
  if (!matrix_.bytes) return;
  const int scales = ScalesInput(matrix_.input);
  const View scale_view = ViewOf(Input(matrix_.node, scales), call_.sizes);
  const View zero_view = ViewOf(Input(matrix_.node, scales + 1), call_.sizes);
  const InputBytes zeros(matrix_.node, call_, scales + 1);
  const int64_t gate_columns = matrix_.gate_columns();
  for (int64_t direction = 0; direction < matrix_.directions; ++direction) {
    const void* const weights = WeightsOf(direction);
    const int32_t* const sums = matrix_.bytes->SumsOf(weights);
    for (int gate = 0; gate < matrix_.gates; ++gate) {
      for (int64_t j = 0; j < gate_columns; ++j) {
        const int64_t column = gate * gate_columns + j;
        const int64_t place = direction * matrix_.gates * gate_columns + column;
        const auto own = [&](const View& view) {
          return direction * view.strides[0] +
                 (gate * matrix_.units + std::min(j, matrix_.units - 1)) * view.strides[1];
        };
        workspace_(starts_)[place] = static_cast<uint32_t>(int64_t{sums[column]} * -kMiddleByte);
        workspace_(scales_)[place] =
            static_cast<const float*>(call_.inputs[scales])[own(scale_view)];
        workspace_(zeros_)[place] =
            static_cast<float>(zeros[own(zero_view)] - BytePanels::HeaderOf(weights).offset);
      }
    }
  }
}

void GateProduct::Multiply(int worker, const Part& part, const Tile& sums) const {
  const void* const weights = WeightsOf(part.direction);
  const int64_t first = part.direction * matrix_.columns();
  Rows rows{part.rows, matrix_.depth};
  Panels panels = code_.gemm.PanelsAt(static_cast<const float*>(weights), matrix_.depth);
  if (matrix_.bytes) {
    rows = {workspace_(words_, worker), matrix_.bytes->depth()};
    panels = matrix_.bytes->PanelsOf(weights);
    code_.quantise.Run({part.rows, rows.data, workspace_(statistics_, worker)}, {part.row_count});
  }
  const int64_t piece_columns = RoundUp(DivideUp(kPieceFloats, rows.stride), kPassColumns);
  const int64_t pieces = DivideUp(part.end - part.begin, piece_columns);
  for (int64_t piece = 0; piece < pieces; ++piece) {
    const int64_t column =
        part.begin + (part.backwards ? pieces - 1 - piece : piece) * piece_columns;
    const Start start{matrix_.bytes
                          ? reinterpret_cast<const float*>(workspace_(starts_) + first + column)
                          : nullptr};
    code_.gemm.Multiply(
        rows, panels.From(column / matrix_.width), {sums.data + column, sums.stride},
        {part.row_count, std::min(piece_columns, part.end - column), rows.stride}, start);
  }
  if (!matrix_.bytes) return;
  code_.dequantise.Run(
      {sums.data + part.begin, sums.data + part.begin, workspace_(scales_) + first + part.begin,
       workspace_(zeros_) + first + part.begin, workspace_(statistics_, worker)},
      {part.row_count, part.end - part.begin, sums.stride});
}

}  // namespace ferrite::cpu
