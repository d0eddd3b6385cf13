#include "core/kernel/builder.h"
#include "gtest/gtest.h"
#include "providers/cpu/native/streams.h"

namespace ferrite::cpu {
namespace {

TEST(Streams, AreTheOutputAndTheResidualButNotABiasOrATransposedRead) {
  kernel::Builder b({10, 24});
  const int bias = b.AddBuffer(DType::kFloat32, false);
  const int transposed = b.AddBuffer(DType::kFloat32, false);
  const int residual = b.AddBuffer(DType::kFloat32, false);
  const int output = b.AddBuffer(DType::kFloat32, true);
  const kernel::Expr row = b.GridIndex(0);
  const kernel::Expr column = b.GridIndex(1);
  kernel::Expr sum = b.Accumulator(kernel::Type::kF32) + b.Load(bias, column);
  sum = sum + b.Load(transposed, column * 10 + row);
  sum = sum + b.Load(residual, row * 24 + column);
  b.Store(output, row * 40 + column + 16, sum);
  const auto built = b.Finish();
  ASSERT_EQ(built.status(), OkStatus());

  float memory[4][400];
  void* const buffers[] = {memory[0], memory[1], memory[2], memory[3]};
  const Streams streams = StreamPattern(built->kernel).Bind(buffers);
  EXPECT_EQ(streams[0].data, memory[output] + 16);
  EXPECT_EQ(streams[0].stride, 40);
  EXPECT_EQ(streams[1].data, memory[residual]);
  EXPECT_EQ(streams[1].stride, 24);
}

}  // namespace
}  // namespace ferrite::cpu
