// MatMulNBits is a product whose right factor is decoded as it is read. The weights stay as the
// model has them, column after column, so invocations that share a column's depth read neighbouring
// words.

#include <algorithm>

#include "providers/gpu/kernels/matmul.h"

namespace ferrite::gpu {
namespace {

using kernel::Type;

// B, its scales and its zero points. Each is dense, and is addressed whatever its shape.
class BlockWeights {
 public:
  enum Input : uint8_t { kCodes = 1, kScales, kZeroPoints, kInputCount };

  BlockWeights(DispatchWriter& out, const NativeNode& node)
      : out_(out),
        bits_(BitsOf(node)),
        block_(BlockOf(node)),
        blocks_(DivideUp(sdk::IntAttribute(node.abi(), "K", 0), block_)),
        aligned_(node.Input(kCodes).alignment >= 4),
        codes_(
            out.Bind(aligned_ ? DType::kUint32 : DType::kUint8, false, node.Input(kCodes).range)),
        scales_(out.Bind(node.Input(kScales).dtype, false, node.Input(kScales).range)) {
    if (!sdk::HasInput(node.abi(), kZeroPoints)) return;
    const Tensor zeros = node.Input(kZeroPoints);
    zero_points_ = out.Bind(zeros.dtype, false, zeros.range);
    float_zero_points_ = IsFloat(zeros.dtype);
  }

  static int BitsOf(const NativeNode& node) {
    return static_cast<int>(sdk::IntAttribute(node.abi(), "bits", 4));
  }
  static int64_t BlockOf(const NativeNode& node) {
    return sdk::IntAttribute(node.abi(), "block_size", 0);
  }

  // A Codes::Reader.
  Values operator()(const Dim& column, const Dim& k, int count) const {
    const int per_word = 32 / bits_;
    const Dim block = k / block_;
    const Expr scale = out_.Load(scales_, column * blocks_ + block);
    const Dim first_word = column * (blocks_ * block_ / per_word) + k / per_word;
    const Expr origin = Origin(column, block);
    Values weights;
    for (int first = 0; first < count; first += per_word) {
      Expr word = Word(first_word + first / per_word);
      if (count < per_word) word = word >> Convert(Expr(k % per_word * bits_), Type::kU32);
      for (int code = 0; code < std::min(count, per_word); ++code) {
        Expr centred = RaisedField(word, code * bits_, bits_) - origin;
        if (float_zero_points_)
          centred = centred - out_.Load(zero_points_, column * blocks_ + block);
        weights.push_back(centred * scale);
      }
    }
    return weights;
  }

 private:
  Expr Word(const Dim& number) const {
    if (aligned_) return out_.Load(codes_, number);
    Expr word = out_.Load(codes_, number * 4);
    for (int byte = 1; byte < 4; ++byte)
      word = word | out_.Load(codes_, number * 4 + byte) << 8 * byte;
    return word;
  }

  // The raised code that stands for zero. A float zero point would round if it were raised.
  Expr Origin(const Dim& column, const Dim& block) const {
    if (float_zero_points_) return 1 << bits_;
    if (zero_points_ < 0) return 3 << (bits_ - 1);
    const int per_byte = 8 / bits_;
    const Expr byte =
        out_.Load(zero_points_, column * DivideUp(blocks_, per_byte) + block / per_byte);
    return RaisedField(byte >> Convert(Expr(block % per_byte * bits_), Type::kU32), 0, bits_);
  }

  DispatchWriter& out_;
  int bits_;
  int64_t block_;
  int64_t blocks_;  // In a column.
  bool aligned_;
  int codes_;
  int scales_;
  int zero_points_ = -1;
  bool float_zero_points_ = false;
};

Status ClaimMatMulNBits(const NativeNode& node, ferrite_claim& claim) {
  using enum BlockWeights::Input;
  for (int k = kInputCount; k < static_cast<int>(node.abi().inputs()->size()); ++k) {
    if (sdk::HasInput(node.abi(), k)) return Unsupported("it has g_idx or a bias");
  }
  const int bits = BlockWeights::BitsOf(node);
  const int64_t block = BlockWeights::BlockOf(node);
  if ((bits != 2 && bits != 4 && bits != 8) || block < 1 || block % (32 / bits) != 0)
    return Unsupported("its blocks do not fill whole words");
  const DType real = node.Input(0).dtype;
  const DType zeros = sdk::HasInput(node.abi(), kZeroPoints) ? node.Input(kZeroPoints).dtype : real;
  if (node.Input(kCodes).dtype != DType::kUint8 || node.Input(kScales).dtype != real ||
      (zeros != DType::kUint8 && zeros != DType::kFloat16 && zeros != DType::kFloat32)) {
    return Unsupported("its weights, scales or zero points have an unusual type");
  }
  claim.takes_epilogue = 1;
  claim.inputs[0] = sdk::Strided();
  return OkStatus();
}

StatusOr<StepDispatches> CompileMatMulNBits(const NativeNode& node) {
  const Tensor a = node.Input(0);
  Product product{RowsOf(a, {}, {a.shape.begin(), a.shape.end() - 1}),
                  {a.dtype,
                   {},
                   1,
                   sdk::IntAttribute(node.abi(), "N", 0),
                   sdk::IntAttribute(node.abi(), "K", 0),
                   nullptr}};
  product.right.codes = {32 / BlockWeights::BitsOf(node), BlockWeights::BlockOf(node),
                         [&](DispatchWriter& out) { return BlockWeights(out, node); }};
  return CompileMatrixProduct(node, std::move(product));
}

}  // namespace

constinit const Implementation kMatMulNBits{"com.microsoft.MatMulNBits", ClaimMatMulNBits, nullptr,
                                            CompileMatMulNBits, 1};

}  // namespace ferrite::gpu
