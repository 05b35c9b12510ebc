#include <gtest/gtest.h>

#include <set>

#include "cutlass_ext/fast_divisor.h"
#include "cutlass_ext/gemm/problem.h"
#include "cutlass_ext/transform/repack_params.h"

namespace cutlass_ext {
namespace {

alignas(kLineBytes) char memory[kLineBytes];

Operand half_operand(int rows, int depth, int64_t row_stride, int64_t depth_stride,
                     int offset = 0) {
  return {{memory + offset, row_stride, depth_stride, 0, 0, DType::kFloat16}, rows, depth};
}

TEST(FastDivisor, AgreesWithDivision) {
  for (const int divisor : {1, 2, 3, 7, 132, 4096, 50257, (1 << 30) + 1, INT32_MAX}) {
    for (const int dividend : {0, 1, divisor - 1, divisor, 1234567891, INT32_MAX - 1, INT32_MAX}) {
      const auto [quotient, remainder] = FastDivisor(divisor).divide(dividend);
      EXPECT_EQ(quotient, dividend / divisor);
      EXPECT_EQ(remainder, dividend % divisor);
    }
  }
}

template <int kRowBytes>
size_t banks_of_a_column() {
  std::set<int> chunks;
  for (int row = 0; row < 8; ++row) chunks.insert(swizzle<kRowBytes>(row * kRowBytes) % kLineBytes);
  return chunks.size();
}

TEST(Swizzle, SpreadsEightRowsOverAllBanks) {
  EXPECT_EQ(banks_of_a_column<128>(), 8);
  EXPECT_EQ(banks_of_a_column<64>(), 8);
  EXPECT_EQ(banks_of_a_column<32>(), 8);
  EXPECT_EQ(banks_of_a_column<16>(), 8);
}

TEST(Swizzle, IsItsOwnInverse) {
  for (int offset = 0; offset < 2048; ++offset)
    EXPECT_EQ(swizzle<128>(swizzle<128>(offset)), offset);
}

TEST(TensorView, OffsetsPass32Bits) {
  const TensorView view{memory, 28672, 1, 0, 0, DType::kInt32};
  EXPECT_EQ(view.offset({}, 79999, 28671), int64_t{80000} * 28672 - 1);
}

TEST(Operand, FindsItsContiguousDirection) {
  EXPECT_EQ(half_operand(8, 16, 16, 1).major(), Major::kDepth);
  EXPECT_EQ(half_operand(8, 16, 1, 8).major(), Major::kRows);
  EXPECT_EQ(half_operand(1, 16, 0, 5).major(), Major::kRows);
  EXPECT_EQ(half_operand(8, 16, 32, 2).major(), std::nullopt);
}

TEST(Operand, IsAlignedOnlyIfEveryLineIs) {
  EXPECT_TRUE(half_operand(8, 13, 16, 1).is_aligned(Major::kDepth));
  EXPECT_TRUE(half_operand(1, 13, 13, 1).is_aligned(Major::kDepth));
  EXPECT_FALSE(half_operand(8, 13, 13, 1).is_aligned(Major::kDepth));
  EXPECT_FALSE(half_operand(8, 16, 16, 1, 6).is_aligned(Major::kDepth));
  EXPECT_FALSE(half_operand(8, 16, 16, 1).is_aligned(Major::kRows));
}

TEST(Packing, StoresWhatIsBroadcastOnce) {
  const repack::Packing packing(half_operand(4096, 1001, 0, 0), Major::kDepth, false, 7, 9);
  EXPECT_EQ(packing.bytes(), 2048);
  EXPECT_EQ(packing.packed(memory).row_stride, 0);
}

TEST(Problem, TransposingExchangesTheOperands) {
  Problem problem{.m = 3, .n = 5, .k = 7};
  problem.b = {memory, 5, 1, 0, 0, DType::kFloat16};
  problem.bias = {memory, 0, 1, 0, 0, DType::kFloat32};
  const Problem transposed = problem.transposed();
  EXPECT_EQ(transposed.m, 5);
  EXPECT_EQ(transposed.a.column_stride, 5);
  EXPECT_EQ(transposed.bias.row_stride, 1);
  EXPECT_EQ(transposed.bias.column_stride, 0);
}

}  // namespace
}  // namespace cutlass_ext
