// The batched kernel's part of the cost model.
#include <algorithm>

#include "runtime/cost_model.h"

namespace cutlass_ext::runtime {
namespace {

constexpr double kBatchedLaunchUs = 1.3;
constexpr double kBatchedUsPerBlock = 0.0005;
constexpr double kBatchedMemoryCost = 1.2;

// A warp's instructions.
constexpr double kShareInstructions = 200;
constexpr double kChunkInstructions = 8;
constexpr double kWarpTileInstructions = 60;
constexpr double kWarpStepInstructions = 15;
constexpr double kMatrixInstructionsPerRow = 0.5;
constexpr double kGatherInstructionsPerRow = 1.6;
constexpr double kMmaInstructionsPerResult = 0.01;
constexpr double kPairInstructionsPerResult = 0.1;
constexpr double kElementInstructionsPerResult = 0.12;

constexpr double kBatchedIssueCycles = 0.35;  // Of a multiprocessor, for each instruction.
constexpr double kBatchedWarpCycles = 3;      // Of a warp.
constexpr double kShareLatencyCycles = 1500;
constexpr double kShareBytesPerCycle = 40;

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
