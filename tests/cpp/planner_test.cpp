#include "runtime/planner.h"

#include <gtest/gtest.h>

#include <cmath>
#include <random>

namespace cutlass_ext::runtime {
namespace {

constexpr Device kH100{
    132, 228 << 10, 50 << 20, 3.35e6, true, true, {0, 132, 66, 39, 30, 22, 17, 15, 15}};

// A GPU that runs the portable kernels.
constexpr Device portable(int capability, int sms, int shared_kib, int l2_mib,
                          double bytes_per_us) {
  return {.sms = sms,
          .shared_bytes_per_sm = shared_kib << 10,
          .l2_bytes = int64_t{l2_mib} << 20,
          .memory_bytes_per_us = bytes_per_us,
          .splitting_pays = splitting_pays_on(capability),
          .has_tf32 = capability >= 80};
}

constexpr Device kT4 = portable(75, 40, 64, 4, 0.32e6);
constexpr Device kA100 = portable(80, 108, 164, 40, 2.04e6);
constexpr Device kA10 = portable(86, 72, 100, 6, 0.6e6);
constexpr Device kL40 = portable(89, 142, 100, 96, 0.86e6);
constexpr Device kRtx4090 = portable(89, 128, 100, 72, 1.01e6);
constexpr Device kB200 = portable(100, 148, 228, 126, 8e6);
constexpr std::array kDevices{kH100, kT4, kA100, kA10, kL40, kRtx4090, kB200};

constexpr std::array kDTypes{DType::kFloat16, DType::kBFloat16, DType::kFloat32, DType::kFloat64,
                             DType::kInt8,    DType::kE4M3,     DType::kBits};

alignas(kLineBytes) char memory[kLineBytes];

// A linear layer: both operands are contiguous along K.
Problem linear(int m, int n, int k, DType dtype = DType::kBFloat16) {
  Problem problem{.m = m, .n = n, .k = k};
  problem.a = {memory, k, 1, 0, 0, dtype};
  problem.b = {memory, 1, k, 0, 0, dtype};
  problem.out = {memory,
                 n,
                 1,
                 0,
                 0,
                 problem.has_integer_epilogue() ? DType::kInt32
                 : dtype == DType::kE4M3        ? DType::kBFloat16
                                                : dtype};
  return problem;
}

// The same with quantised weights.
Problem weight_only(int m, int n, int k, DType weights) {
  Problem problem = linear(m, n, k);
  problem.b.dtype = weights;
  problem.b.column_stride = problem.stored_depth(problem.b);
  if (weights == DType::kInt4) problem.groups = {memory, n, 1, 0, 0, DType::kInt32};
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
  for (int round = 0; round < 30; ++round) {
    std::vector<Problem> problems;
    for (const DType dtype : kDTypes)
      problems.push_back(linear(extent(), extent(), extent(), dtype));
    for (const DType weights : {DType::kInt8, DType::kInt4})
      problems.push_back(weight_only(extent(), extent(), round_up(extent(), 8), weights));
    for (const Problem& problem : problems) {
      for (const Device& device : kDevices) {
        const std::vector<Plan> plans = ranked_candidates(problem, device);
        ASSERT_FALSE(plans.empty());
        for (const Plan& candidate : plans) expect_runnable(candidate, device);
      }
    }
  }
}

TEST(Planner, LargeProductsShareTheirStagesOnEveryGpu) {
  for (const Device& device : kDevices) {
    for (const DType dtype : {DType::kFloat16, DType::kBFloat16, DType::kFloat32, DType::kInt8,
                              DType::kE4M3, DType::kBits}) {
      const Plan plan = only_plan(linear(4096, 4096, 4096, dtype), device);
      EXPECT_GE(plan.shape().schedule, Schedule::kTiled) << describe(plan);
    }
  }
}

TEST(Planner, SplitsFloat32OnlyWhereTheTensorCoresAreFastEnough) {
  const Problem problem = linear(4096, 4096, 4096, DType::kFloat32);
  for (const Device& device : {kA100, kB200})
    EXPECT_TRUE(only_plan(problem, device).shape().is_splitting());
  for (const Device& device : {kT4, kA10, kL40, kRtx4090})
    EXPECT_FALSE(only_plan(problem, device).shape().is_splitting());
}

TEST(Planner, ReadsTf32AlongItsRowsWithoutCopyingTheLargeOperand) {
  Problem problem = linear(8192, 128, 4096, DType::kFloat32);
  problem.tf32 = true;
  problem.a = {memory, 1, problem.m};
  EXPECT_EQ(only_plan(problem).a.repack, Repack::kNo);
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

TEST(Planner, ReadsALargeMisalignedFloat32OperandInPlace) {
  const Plan plan = only_plan(linear(9001, 48, 3001, DType::kFloat32));
  EXPECT_TRUE((plan.transposed ? plan.b : plan.a).is_phased) << describe(plan);
}

TEST(Planner, FillsTheDeviceWhenTheTilesAreJustOverHalfAWave) {
  const Plan plan = only_plan(linear(128 * (kH100.sms / 2 + 2), 32, 16384, DType::kFloat32));
  EXPECT_GT(plan.split_rounds(), 1) << describe(plan);
}

TEST(Planner, FillsTheLastWaveOfTheTiledKernelToo) {
  for (const Device& device : {kH100, kA100}) {
    const int tiles = device.sms + device.sms / 2 + 2;
    const Plan plan = only_plan(linear(128 * tiles / 2, 256, 4096, DType::kFloat64), device);
    EXPECT_GT(plan.split_tiles() * plan.order.splits, device.sms) << describe(plan);
  }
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

TEST(Planner, ReadsQuantisedWeightsInPlaceForAFewRowsOnEveryGpu) {
  for (const Device& device : kDevices) {
    for (const DType weights : {DType::kInt8, DType::kInt4})
      EXPECT_TRUE(only_plan(weight_only(8, 4096, 4096, weights), device).shape().is_widening());
  }
}

TEST(Planner, CutsMisalignedWeightsUntilTheirCopyFits) {
  for (const Device& device : kDevices) {
    for (const Piece& piece : plan(weight_only(2375, 129190, 14068, DType::kInt8), device)) {
      expect_runnable(piece.plan, device);
      EXPECT_LE(piece.plan.scratch_bytes(), kMaxScratchBytes);
    }
  }
}

TEST(Planner, CountsTheBlocksOfTheLongestExtent) {
  for (const Device& device : kDevices) {
    for (const Plan& candidate : ranked_candidates(linear(kMaxExtent, 3, 2), device))
      expect_runnable(candidate, device);
  }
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
