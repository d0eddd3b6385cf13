#include "core/tensor/tensor.h"

#include <bit>
#include <cmath>

#include "core/tensor/descriptor.h"
#include "core/tensor/weight.h"
#include "gmock/gmock.h"

namespace ferrite {
namespace {

using ::testing::ElementsAre;
using Ints = std::vector<int64_t>;

TEST(Float16, HasTheValuesOfIeeeBinary16) {
  EXPECT_EQ(Float16ToFloat(0x3C00), 1.0F);
  EXPECT_EQ(Float16ToFloat(0xC000), -2.0F);
  EXPECT_EQ(Float16ToFloat(0x7BFF), 65504.0F);
  EXPECT_EQ(Float16ToFloat(0x0001), 0x1p-24F);
  EXPECT_EQ(Float16ToFloat(0xFC00), -INFINITY);
  EXPECT_TRUE(std::isnan(Float16ToFloat(0x7C01)));
}

TEST(Float16, RoundsEveryMidpointToEven) {
  for (uint16_t bits = 0; bits < 0x7C00; ++bits) {
    const float low = Float16ToFloat(bits);
    const float middle = (low + (bits == 0x7BFF ? 65536.0F : Float16ToFloat(bits + 1))) / 2;
    ASSERT_EQ(FloatToFloat16(-low), bits | 0x8000);
    ASSERT_EQ(FloatToFloat16(std::nextafter(middle, 0.0F)), bits);
    ASSERT_EQ(FloatToFloat16(middle), bits + (bits & 1));
    ASSERT_EQ(FloatToFloat16(std::nextafter(middle, INFINITY)), bits + 1);
  }
}

TEST(Bfloat16, RoundsToEven) {
  EXPECT_EQ(FloatToBfloat16(1 + 0x1p-8F), 0x3F80);
  EXPECT_EQ(FloatToBfloat16(1 + 0x3p-8F), 0x3F82);
}

TEST(NarrowFloats, KeepANanWhosePayloadIsInTheLowBits) {
  const auto nan = std::bit_cast<float>(0x7F800001U);
  EXPECT_TRUE(std::isnan(Float16ToFloat(FloatToFloat16(nan))));
  EXPECT_TRUE(std::isnan(Bfloat16ToFloat(FloatToBfloat16(nan))));
}

TEST(DType, NamesTypesThatItDoesNotSupport) {
  EXPECT_EQ(DTypeFromOnnx(14), std::nullopt);
  EXPECT_EQ(DTypeFromOnnx(-1), std::nullopt);
  EXPECT_EQ(OnnxTypeName(14), "complex64");
  EXPECT_EQ(DTypeFromOnnx(16), DType::kBfloat16);
}

TEST(AllocateHost, IsAlignedAndNeverNull) {
  for (const size_t size : {0, 1, 100, 3 << 20}) {
    const std::shared_ptr<Storage> storage = AllocateHost(size).value();
    EXPECT_NE(storage->data, nullptr);
    EXPECT_EQ(reinterpret_cast<uintptr_t>(storage->data) % 64, 0U);
  }
  EXPECT_TRUE(absl::IsResourceExhausted(AllocateHost(SIZE_MAX).status()));
}

TEST(CheckedByteSize, RefusesWhatCannotExist) {
  constexpr int64_t kHuge = int64_t{1} << 40;
  EXPECT_EQ(CheckedByteSize(DType::kInt16, Ints{2, 3}).value(), 12U);
  EXPECT_EQ(CheckedByteSize(DType::kInt16, Ints{0, kHuge}).value(), 0U);
  EXPECT_FALSE(CheckedByteSize(DType::kInt16, Ints{0, -1}).ok());
  EXPECT_FALSE(CheckedByteSize(DType::kInt16, Ints{kHuge, kHuge}).ok());
  EXPECT_FALSE(CheckedByteSize(DType::kInt16, Ints(kMaxRank + 1, 1)).ok());
}

TEST(Tensor, ReadsAViewInRowMajorOrder) {
  const auto storage = Tensor::FromInts(DType::kInt16, {6}, Ints{0, 1, 2, 3, 4, 5}).storage();
  const auto view = [&](Ints shape, Ints strides, int64_t offset) {
    return Tensor(DType::kInt16, shape, strides, offset, storage).ToInts();
  };
  EXPECT_THAT(view({3, 2}, {1, 3}, 0), ElementsAre(0, 3, 1, 4, 2, 5));
  EXPECT_THAT(view({2, 2}, {-3, -1}, 5), ElementsAre(5, 4, 2, 1));
  EXPECT_THAT(view({2, 2, 2}, {3, 0, 1}, 1), ElementsAre(1, 2, 1, 2, 4, 5, 4, 5));
}

TEST(Tensor, FloatsSaturateWhenTheyBecomeIntegers) {
  const double values[] = {-1.9, 1e300, -1e300, NAN};
  EXPECT_THAT(Tensor::FromDoubles(DType::kInt64, {4}, values).ToInts(),
              ElementsAre(-1, INT64_MAX, INT64_MIN, 0));
  EXPECT_THAT(Tensor::FromDoubles(DType::kBool, {4}, values).ToInts(), ElementsAre(1, 1, 1, 1));
}

TEST(Weight, RefusesAPackedCopyWithCountlessDigits) {
  const Tensor packed = Tensor::FromInts(DType::kUint8, {4}, Ints{1, 2, 3, 4});
  const auto accepts = [&](size_t digits) {
    const Addressing addressing = {std::vector<Addressing::Digit>(digits, {0, 1, 1})};
    return WeightStorage::Of({{TensorView::Of(packed), "test", addressing, packed.storage()}}, 4)
        .ok();
  };
  EXPECT_TRUE(accepts(12));
  EXPECT_FALSE(accepts(1000));
}

TEST(Descriptor, RefusesStridesThatTheBlocksOfAnEmptyAxisWouldOverflow) {
  constexpr int64_t kVast = int64_t{1} << 40;
  EXPECT_FALSE(Descriptor::Dense(DType::kFloat32, {0, kVast}, {0, 1}, {{0, kVast}}).ok());
}

}  // namespace
}  // namespace ferrite
