#include <algorithm>
#include <bit>
#include <cstring>

#include "providers/cpu/native/byte_panels.h"
#include "providers/cpu/native/row_kernel.h"
#include "providers/cpu/native/window_product.h"
#include "providers/cpu/native/zero_points.h"

// ConvInteger, and MatMulInteger as its pointwise case. The kernels multiply unsigned activations
// by signed weights as they are, and the zero points enter through
//
//   sum (a - za)(b - zb) = sum a b + za (depth zb - sum b) - zb sum a.
//
// The middle term is where each column's sums start. The last is skipped while every zb is 0.
// All of it wraps as the operators' own 32-bit sums do.
namespace ferrite::cpu {
namespace {

// Narrower groups would fill too little of a vector.
constexpr int64_t kFewestGroupColumns = 8;
constexpr int64_t kTaskBytes = 64 << 10;

bool IsMatrixProduct(const abi::Node& node) { return node.op()->string_view() == "MatMulInteger"; }

// What the weights alone decide.
struct Form {
  static StatusOr<Form> Of(const abi::Node& node) {
    View weights = ViewOf(Input(node, kWeights));
    if (!IsPackable(Input(node, kWeights))) return Unsupported("its weights are not constant");
    if (!IsMatrixProduct(node)) {
      FERRITE_ASSIGN(const Window window, Window::Of(node));
      return Form{window, Picture(weights), IsPointwise(node, window)};
    }
    if (weights.rank != 2) return Unsupported("its weights are a stack of matrices");
    std::swap(weights.shape[0], weights.shape[1]);
    std::swap(weights.strides[0], weights.strides[1]);
    return Form{{}, Picture(weights), true};
  }

  BytePanels Panels(const Isa& isa) const { return {PanelWidth(isa), window, filter}; }

  Window window;
  Picture filter;
  bool pointwise;
};

// Copies rows of a group's channels as unsigned bytes, and fills each up to whole words.
// Sizes: rows, and the filling.
StatusOr<RowKernel> CompileWordCopy(Jit& jit, int64_t channels, bool is_signed) {
  kernel::Builder b({RowKernel::Size(0)});
  const int from = b.AddBuffer(DType::kUint8, false);
  const int to = b.AddBuffer(DType::kUint8, true);
  const kernel::Expr row = b.GridIndex(0);
  const int64_t stride = RoundUp(channels, kWordBytes);
  b.ParallelFor(Dim(channels), [&](const kernel::Expr& c) {
    b.Store(to, row * stride + c, b.Load(from, row * channels + c) ^ (is_signed ? 0x80 : 0));
  });
  for (int64_t c = channels; c < stride; ++c) {
    b.Store(to, row * stride + c, Convert(kernel::Expr(RowKernel::Size(1)), kernel::Type::kU32));
  }
  return RowKernel::Compile(jit, b);
}

// As that kernel does, for rows shorter than a word, which it would copy byte by byte. Leaves the
// last few rows, whose words would be read beyond the end, and returns how many it has copied.
int64_t CopyShortRows(const char* from, int64_t rows, int64_t channels, bool is_signed,
                      uint32_t filling, float* words) {
  const uint32_t own = (1u << 8 * channels) - 1;
  const uint32_t flips = (is_signed ? own & 0x80808080 : 0) | (~own & filling * 0x01010101);
  int64_t row = 0;
  for (; row + kWordBytes <= rows; ++row) {
    uint32_t word;
    std::memcpy(&word, from + row * channels, sizeof(word));
    word = (word & own) ^ flips;
    std::memcpy(words + row, &word, sizeof(word));
  }
  return row;
}

// Subtracts the last term. Sizes: rows, columns, and the strides of the sums and of the rows' sums.
StatusOr<RowKernel> CompileSubtraction(Jit& jit) {
  kernel::Builder b({RowKernel::Size(0)});
  const int sums = b.AddBuffer(DType::kUint32, true);
  const int row_sums = b.AddBuffer(DType::kUint32, false);
  const int zeros = b.AddBuffer(DType::kUint32, false);
  const kernel::Expr row = b.GridIndex(0);
  const kernel::Expr row_sum = b.Load(row_sums, row * RowKernel::Size(3));
  b.ParallelFor(RowKernel::Size(1), [&](const kernel::Expr& column) {
    const kernel::Expr place = row * RowKernel::Size(2) + column;
    b.Store(sums, place, b.Load(sums, place) - b.Load(zeros, column) * row_sum);
  });
  return RowKernel::Compile(jit, b);
}

struct IntegerKernels {
  Gemm gemm;
  RowKernel word_copy;
  RowKernel subtraction;
};

class IntegerProduct final : public NativeOp {
 public:
  IntegerProduct(const abi::Node& node, const Form& form, const Isa& isa, IntegerKernels kernels)
      : node_(node), form_(form), panels_(form.Panels(isa)), kernels_(std::move(kernels)) {}

  Status Run(const NativeCall& call) const override {
    const WindowProduct::Geometry geometry = GeometryOf(call);
    if (Volume(geometry.output) == 0) return OkStatus();
    const void* packed = call.inputs[kWeights];
    const Gemm& gemm = kernels_.gemm;
    const bool in_place = !is_signed() && form_.filter.channels % kWordBytes == 0 &&
                          std::bit_cast<uintptr_t>(call.inputs[kActivations]) % kWordBytes == 0;
    const int64_t group_rows = Volume(geometry.input.extent) * panels_.groups();
    const uint32_t zero = InputBytes(node_, call, kActivationZero)[0] + (is_signed() ? 128 : 0);

    Workspace workspace;
    const WindowProduct product(gemm, geometry, call, workspace);
    const int width = gemm.width();
    const auto words = workspace.Add<float>(in_place ? 0 : group_rows * panels_.channel_words());
    const auto start = workspace.Add<uint32_t>(panels_.packed_columns());
    const auto zeros = workspace.Add<uint32_t>(panels_.groups() * panels_.columns());
    const auto ones = workspace.Add<float>(panels_.depth() * width);
    const auto grades = workspace.Add<Grade>(panels_.panel_grades());
    const auto row_sums = workspace.Add<float>(product.block_rows() * width, product.workers());
    FERRITE_TRY(workspace.Reserve(call.scratch));

    if (!in_place) CopyAsWords(call, group_rows, zero, workspace(words));
    const bool needs_row_sums = ListColumns(call, zero, workspace(start), workspace(zeros));
    if (needs_row_sums) {
      std::memset(workspace(ones), 1, panels_.depth() * width * kWordBytes);
      std::fill_n(workspace(grades), panels_.panel_grades(), Grade::kQuads);
    }
    const auto subtract = [&](int worker, const Rows& windows, const Tile& sums,
                              const ProductSize& size, int64_t column) {
      if (!needs_row_sums) return;
      const Tile totals{workspace(row_sums, worker), width};
      gemm.Multiply(windows, {workspace(ones), 0, workspace(grades)}, totals,
                    {size.rows, 1, size.depth});
      kernels_.subtraction.Run({sums.data, totals.data, workspace(zeros) + column},
                               {size.rows, size.columns, sums.stride, totals.stride});
    };
    product.Run({in_place ? static_cast<const float*>(call.inputs[kActivations]) : workspace(words),
                 panels_.PanelsOf(packed), reinterpret_cast<const float*>(workspace(start)),
                 static_cast<uint8_t>(zero)},
                subtract);
    return OkStatus();
  }

 private:
  bool is_signed() const { return InputType(node_, kActivations) == DType::kInt8; }

  // In words.
  WindowProduct::Geometry GeometryOf(const NativeCall& call) const {
    const View y = ViewOf(Output(node_, 0), call.sizes);
    View activations = ViewOf(Input(node_, kActivations), call.sizes);
    if (IsMatrixProduct(node_)) {
      activations = {2, {ElementCount(activations) / form_.filter.channels, form_.filter.channels}};
    }
    Picture x(activations);
    x.channels = panels_.groups() * panels_.channel_words();
    x.channel_stride = 1;
    x.strides = DenseStrides(x.extent, x.channels);
    const Point output = IsMatrixProduct(node_) ? x.extent : Picture(y).extent;
    return {form_.window, form_.pointwise, x, output, panels_.columns()};
  }

  void CopyAsWords(const NativeCall& call, int64_t rows, uint32_t filling, float* words) const {
    const int64_t channels = form_.filter.channels;
    const auto* bytes = static_cast<const char*>(call.inputs[kActivations]);
    const int64_t step = DivideUp(kTaskBytes, channels);
    call.threads.ForEach(DivideUp(rows, step), [&](int64_t task, int) {
      int64_t row = task * step;
      const int64_t end = std::min(row + step, rows);
      if (channels < kWordBytes) {
        row += CopyShortRows(bytes + row * channels, end - row, channels, is_signed(), filling,
                             words + row);
      }
      kernels_.word_copy.Run({bytes + row * channels, words + row * panels_.channel_words()},
                             {end - row, filling});
    });
  }

  // Writes where each packed column starts, and each output column's zb. True if any zb is not 0.
  bool ListColumns(const NativeCall& call, uint32_t zero, uint32_t* start, uint32_t* zeros) const {
    const int64_t columns = panels_.columns();
    const int64_t count = panels_.groups() * columns;
    const int32_t offset = BytePanels::HeaderOf(call.inputs[kWeights]).offset;
    const InputBytes given(node_, call, kWeightZeros);
    if (WeightZeroCount(node_) > 1) {
      for (int64_t j = 0; j < count; ++j) zeros[j] = given[j] - offset;
    } else {
      std::fill_n(zeros, count, given[0] - offset);
    }
    const int32_t* sums = panels_.SumsOf(call.inputs[kWeights]);
    const auto depth = static_cast<uint32_t>(panels_.depth() * kWordBytes);
    const int64_t padded = panels_.packed_columns() / panels_.groups();
    uint32_t any = 0;
    for (int64_t group = 0; group < panels_.groups(); ++group) {
      for (int64_t j = 0; j < columns; ++j) {
        const uint32_t own = zeros[group * columns + j];
        start[group * padded + j] = zero * (depth * own - sums[group * padded + j]);
        any |= own;
      }
    }
    return any != 0;
  }

  const abi::Node& node_;
  Form form_;
  BytePanels panels_;
  IntegerKernels kernels_;
};

// None for unsigned weights, which packing changes.
Digits WeightDigits(const Isa& isa, const abi::Node& node, const Form& form) {
  if (InputType(node, kWeights) != DType::kInt8) return {};
  View filter = ViewOf(Input(node, kWeights));
  if (IsMatrixProduct(node)) std::swap(filter.shape[0], filter.shape[1]);
  Digits digits = FilterDigits(filter, form.window.groups, PanelWidth(isa), kWordBytes);
  for (ferrite_digit& digit : digits) {
    if (IsMatrixProduct(node)) digit.axis = 1 - digit.axis;
  }
  return digits;
}

Status ClaimInteger(const Isa& isa, const abi::Node& node, ferrite_claim& claim) {
  FERRITE_ASSIGN(const Form form, Form::Of(node));
  const BytePanels panels = form.Panels(isa);
  if (panels.groups() > 1 && panels.columns() < kFewestGroupColumns) {
    return Unsupported("its groups have too few outputs");
  }
  FERRITE_TRY(CheckZeroPoints(node));
  claim.takes_epilogue = 1;
  if (!IsMatrixProduct(node)) {
    claim.inputs[kActivations] = claim.outputs[0] = ChannelsLast(ViewOf(Output(node, 0)).rank);
  }
  const std::string packing = absl::StrCat(IsMatrixProduct(node) ? "graded" : "conv graded",
                                           PanelWidth(isa), " ", panels.groups());
  claim.inputs[kWeights] = sdk::Packed(packing, panels.bytes(), WeightDigits(isa, node, form),
                                       sizeof(BytePanels::Header));
  return OkStatus();
}

void PackInteger(const Isa& isa, const Threads& threads, const abi::Node& node, const void* source,
                 int input, void* packed) {
  Form::Of(node)->Panels(isa).Pack(threads, InputType(node, input), source, packed);
}

StatusOr<std::unique_ptr<NativeOp>> CompileInteger(Jit& jit, const abi::Node& node) {
  FERRITE_ASSIGN(const Form form, Form::Of(node));
  IntegerKernels kernels;
  FERRITE_ASSIGN(
      kernels.gemm,
      Gemm::Compile(jit, form.pointwise ? Gemm::Addressing::kDense : Gemm::Addressing::kListed,
                    DType::kInt8));
  FERRITE_ASSIGN(kernels.word_copy, CompileWordCopy(jit, form.filter.channels,
                                                    InputType(node, kActivations) == DType::kInt8));
  FERRITE_ASSIGN(kernels.subtraction, CompileSubtraction(jit));
  return std::make_unique<IntegerProduct>(node, form, jit.isa(), std::move(kernels));
}

}  // namespace

constinit const Implementation kConvInteger{"ConvInteger", ClaimInteger, PackInteger,
                                            CompileInteger, /*checks_types=*/true};
constinit const Implementation kMatMulInteger{"MatMulInteger", ClaimInteger, PackInteger,
                                              CompileInteger, /*checks_types=*/true};

}  // namespace ferrite::cpu
