// The batched kernel's part of the cost model.
#include <algorithm>

#include "runtime/cost_model.h"

namespace cutlass_ext::runtime {
namespace {

constexpr double kBatchedLaunchUs = 0.344;
constexpr double kBatchedUsPerBlock = 0.000652;
constexpr double kBatchedMemoryCost = 1.26;

// A warp's instructions.
constexpr double kShareInstructions = 102;
constexpr double kChunkInstructions = 18;
constexpr double kWarpTileInstructions = 42;
constexpr double kWarpStepInstructions = 54.7;
constexpr double kMatrixInstructionsPerRow = 1.16;
constexpr double kGatherInstructionsPerRow = 1.11;
constexpr double kMmaInstructionsPerResult = 0.00889;
constexpr double kPairInstructionsPerResult = 0.0882;
constexpr double kElementInstructionsPerResult = 0.0877;

constexpr double kBatchedIssueCycles = 0.409;  // Of a multiprocessor, for each instruction.
constexpr double kBatchedWarpCycles = 6.81;    // Of a warp.
constexpr double kShareLatencyCycles = 806;
constexpr double kShareBytesPerCycle = 26.6;

}  // namespace

double batched_kernel_us(const Problem& problem, const Plan& plan, const Device& device) {
  const KernelShape& shape = plan.shape();
  const auto read = [](const Operand& operand, int rows) {
    return rows * (batched::read_of(operand) == batched::Read::kElements
                       ? kGatherInstructionsPerRow
                       : kMatrixInstructionsPerRow);
  };
  const int results = shape.tile_m * shape.tile_n;
  const double step = kWarpStepInstructions + read(problem.operand_a(), shape.tile_m) +
                      read(problem.operand_b(), shape.tile_n) + kMmaInstructionsPerResult * results;
  const double tile =
      kWarpTileInstructions + ceil_div(problem.k, 16) * step +
      results * (problem.n % 2 == 0 ? kPairInstructionsPerResult : kElementInstructionsPerResult);
  const int tiles = plan.share.batches * ceil_div(plan.share.rows, shape.tile_m) *
                    ceil_div(problem.n, shape.tile_n);
  const double copies = kChunkInstructions * plan.shared_bytes / (kWarpSize * kChunkBytes);

  const double blocks = ceil_div(plan.blocks, device.sms);  // Of the busiest multiprocessor.
  const double issue =
      blocks * kBatchedIssueCycles * (plan.warps * kShareInstructions + copies + tiles * tile);
  const double block = kShareLatencyCycles + plan.shared_bytes / kShareBytesPerCycle +
                       kBatchedWarpCycles * (kShareInstructions + copies / plan.warps +
                                             ceil_div(tiles, plan.warps) * tile);
  const double latency = std::max(blocks / plan.blocks_per_sm - 1, 0.0) * block;
  const double intake = blocks * plan.shared_bytes / kShareBytesPerCycle;
  return kBatchedLaunchUs + block / 2 / kCyclesPerUs +
         slowest(slowest(issue, latency + block / 2, intake) / kCyclesPerUs,
                 kBatchedUsPerBlock * plan.blocks,
                 kBatchedMemoryCost * memory_us(problem, plan, device));
}

}  // namespace cutlass_ext::runtime
