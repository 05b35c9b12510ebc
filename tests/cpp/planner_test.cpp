#include "runtime/planner.h"

#include <gtest/gtest.h>

#include <cmath>
#include <random>

namespace cutlass_ext::runtime {
namespace {

constexpr Device kH100{
    132, 228 << 10, 50 << 20, 3.35e6, true, true, {0, 132, 66, 39, 30, 22, 17, 15, 15}};
constexpr Device kA10{72, 100 << 10, 6 << 20, 0.6e6, false, false, {}};

alignas(kLineBytes) char memory[kLineBytes];

// A linear layer: both operands are contiguous along K.
Problem linear(int m, int n, int k, DType dtype = DType::kBFloat16) {
  Problem problem{.m = m, .n = n, .k = k};
  problem.a = {memory, k, 1, 0, 0, dtype};
  problem.b = {memory, 1, k, 0, 0, dtype};
  problem.out = {memory, n, 1, 0, 0, dtype == DType::kInt8 ? DType::kInt32 : dtype};
  return problem;
}

Plan only_plan(const Problem& problem, const Device& device = kH100) {
  const std::vector<Piece> pieces = plan(problem, device);
  EXPECT_EQ(pieces.size(), 1);
  return pieces.front().plan;
}

void expect_runnable(const Plan& plan, const Device& device) {
  SCOPED_TRACE(describe(plan));
  EXPECT_GT(plan.blocks, 0);
  EXPECT_TRUE(std::isfinite(plan.estimated_us));
  if (!plan.shape().is_hopper()) {
    EXPECT_LE(plan.shared_bytes, device.shared_budget(plan.blocks_per_sm));
    return;
  }
  EXPECT_TRUE(device.runs_hopper_kernels);
  EXPECT_GE(plan.shared.stages, 2);
  EXPECT_LE(plan.shared.bytes(), device.shared_budget(plan.blocks_per_sm));
  EXPECT_GE(plan.grid.k_blocks, plan.order.splits * plan.order.parts);
  // Blocks that exchange sums through their ring cannot go on to another tile.
  EXPECT_TRUE(plan.cluster.k == 1 || plan.items() * plan.cluster.blocks() == plan.blocks);
}

TEST(Planner, EveryCandidateFitsTheDevice) {
  std::mt19937 random(1);
  const auto extent = [&] {
    return static_cast<int>(std::exp2(std::uniform_real_distribution<>(0, 14)(random)));
  };
  for (int round = 0; round < 100; ++round) {
    for (const DType dtype : {DType::kFloat16, DType::kFloat32, DType::kInt8}) {
      const Problem problem = linear(extent(), extent(), extent(), dtype);
      for (const Device& device : {kH100, kA10}) {
        const std::vector<Plan> plans = ranked_candidates(problem, device);
        ASSERT_FALSE(plans.empty());
        for (const Plan& candidate : plans) expect_runnable(candidate, device);
      }
    }
  }
}

TEST(Planner, ReadsAlignedOperandsInPlace) {
  const Plan plan = only_plan(linear(4096, 4096, 4096));
  EXPECT_TRUE(plan.shape().is_hopper());
  EXPECT_EQ(plan.scratch_bytes(), 0);
}

TEST(Planner, RepacksOnlyTheMisalignedOperand) {
  Problem problem = linear(4096, 4096, 4096);
  problem.b.data = memory + 6;
  const Plan plan = only_plan(problem);
  EXPECT_EQ(plan.a.repack, Repack::kNo);
  EXPECT_EQ(plan.b.repack, Repack::kMisaligned);
}

TEST(Planner, SpreadsADeepProductOverTheDevice) {
  EXPECT_GT(only_plan(linear(64, 64, 1 << 20)).blocks, kH100.sms / 4);
}

TEST(Planner, CutsALargeFloat32ProductIntoPiecesThatCoverIt) {
  int64_t results = 0;
  for (const Piece& piece : plan(linear(30000, 20000, 16384, DType::kFloat32), kH100)) {
    EXPECT_TRUE(piece.plan.shape().splits_float32());
    EXPECT_LE(piece.plan.scratch_bytes(), kMaxScratchBytes);
    results += int64_t{piece.problem.m} * piece.problem.n;
  }
  EXPECT_EQ(results, int64_t{30000} * 20000);
}

TEST(Planner, PiecesAreNoSlowerThanOnePlanWithinTheLimit) {
  const Problem problem = linear(256, 256, 1 << 23, DType::kFloat32);
  double total_us = 0;
  for (const Piece& piece : plan(problem, kH100)) total_us += piece.plan.estimated_us;
  EXPECT_LE(total_us, ranked_candidates(problem, kH100).front().estimated_us);
}

TEST(Planner, FindsAPlanWhenTheDeviceReportsNoBandwidth) {
  Device device = kA10;
  device.memory_bytes_per_us = 0;
  const Plan plan = only_plan(linear(512, 512, 512), device);
  EXPECT_FALSE(plan.shape().is_hopper());
  EXPECT_GT(plan.blocks, 0);
}

TEST(Planner, WidensInt8SumsOnlyWhereWrappingWouldBeWrong) {
  Problem problem = linear(64, 64, 1 << 17, DType::kInt8);
  EXPECT_EQ(only_plan(problem).shape().arithmetic, Arithmetic::kInt8);
  problem.out.dtype = DType::kInt8;
  EXPECT_EQ(only_plan(problem).shape().arithmetic, Arithmetic::kInt8Wide);
}

TEST(Planner, AnEmptyDepthNeedsNoTensorMap) {
  EXPECT_FALSE(only_plan(linear(4096, 4096, 0)).shape().is_hopper());
}

}  // namespace
}  // namespace cutlass_ext::runtime
