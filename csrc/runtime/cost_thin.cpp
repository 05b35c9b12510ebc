// The thin kernel's part of the cost model.
#include <algorithm>

#include "cutlass_ext/gemm/thin/params.h"
#include "runtime/cost_model.h"

namespace cutlass_ext::runtime {
namespace {

constexpr double kThinLaunchUs = 1.08;
constexpr double kThinRoundLatencyCycles = 778;
constexpr double kThinCyclesPerDoubling = 7.04;  // Of the threads that share a row.
constexpr double kThinTermCycles = 200;
constexpr double kThinUsPerBlock = 0.000774;
constexpr double kThinCyclesPerLoad = 4.32;
constexpr double kThinCyclesPerStoredLine = 5.74;

// Cycles of a multiprocessor.
constexpr double kThinBlockCycles = 8.14;
constexpr double kThinWarpCycles = 43.5;
constexpr double kLoneColumnRoundCycles = 68.3;
constexpr double kSharedRoundCycles = 57.5;
constexpr double kCyclesPerTouchedLine = 1.28;

constexpr double kThinL2BytesPerCycle = 40.1;
constexpr double kStridedFetchCost = 0.244;
constexpr double kThinLoadCycles = 1.44;
constexpr double kThinMemoryCost = 1.11;
constexpr double kShortRunMemoryCost = 0.0843;  // More, where a block reads less than a cache line.

}  // namespace

double thin_kernel_us(const Problem& problem, const Plan& plan, const Device& device) {
  const KernelShape& shape = plan.shape();
  const bool along_depth = plan.a.major == Major::kDepth;
  const int columns = std::min(problem.n, shape.tile_n);
  const int rows = std::min(problem.m, shape.tile_m);
  const double depth = std::min<double>(
      problem.k, 1.0 * ceil_div(plan.grid.k_blocks, plan.order.splits) * shape.tile_k());
  const double loads = std::ceil(depth / plan.team_size);
  const double rounds =
      std::ceil(loads / (columns == 1 ? thin::kLoneColumnLoads : thin::kSharedLoads));
  const int along = along_depth ? std::min(plan.team_size, kWarpSize) : kWarpSize / shape.tile_m;
  const double lines = touched_lines(problem.operand_a(), kWarpSize / along, along) +
                       columns * touched_lines(problem.operand_b(), 1, along);

  const double blocks = ceil_div(plan.blocks, device.sms);
  const double waves = std::max(blocks / plan.blocks_per_sm, 1.0);
  const double latency = waves * (rounds * kThinRoundLatencyCycles +
                                  loads * (kThinCyclesPerLoad + lines * kThinLoadCycles) +
                                  kThinCyclesPerDoubling * std::log2(plan.team_size) +
                                  kThinTermCycles * EpilogueParams(problem).term_count);
  const double round = columns == 1 ? kLoneColumnRoundCycles : kSharedRoundCycles;
  const double issue =
      blocks * (kThinBlockCycles + plan.warps * (kThinWarpCycles + rounds * round));
  const double cache = blocks * plan.warps * loads * lines * kCyclesPerTouchedLine;
  const int row_run = rows * shape.element_bytes();
  const auto fetched_bytes = [&](const Operand& operand, int count) {
    const int run = count * shape.element_bytes();
    return depth * (operand.view.column_stride <= count
                        ? run
                        : round_up(run, kSectorBytes) * kStridedFetchCost);
  };
  const double l2 =
      blocks *
      (fetched_bytes(problem.operand_a(), rows) + fetched_bytes(problem.operand_b(), columns)) /
      kThinL2BytesPerCycle;
  const double shortfall =
      along_depth || rows == problem.m ? 0 : 1 - std::min(1.0 * row_run / kLineBytes, 1.0);
  const double memory =
      memory_us(problem, plan, device) * (kThinMemoryCost + kShortRunMemoryCost * shortfall);
  const double stores = blocks * kThinCyclesPerStoredLine *
                        touched_lines({problem.out, problem.m, problem.n}, rows, columns);
  return kThinLaunchUs + kThinUsPerBlock * plan.blocks + stores / kCyclesPerUs +
         slowest(slowest(latency, issue, cache, l2) / kCyclesPerUs, memory);
}

}  // namespace cutlass_ext::runtime
