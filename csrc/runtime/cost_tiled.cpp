// The tiled kernel's part of the cost model.
#include <algorithm>

#include "cutlass_ext/gemm/tiled/params.h"
#include "runtime/cost_model.h"

namespace cutlass_ext::runtime {
namespace {

constexpr double kTiledLaunchUs = 0.631;
constexpr double kTiledLateStartUs = 0.176;

// Cycles that another block of the multiprocessor can fill.
constexpr double kTiledSetupCycles = 1410;
constexpr double kTiledStageWaitCycles = 293;
constexpr double kTiledAlignWaitCycles = 224;
constexpr double kTiledLoadLatencyCycles = 636;

// Cycles of the multiprocessor, for a stage.
constexpr double kTiledCopyCyclesPerRow = 1.42;
constexpr double kTiledAlignCyclesPerRow = 2.53;
constexpr double kTiledReadCyclesPerRow = 0.661;  // Of each warp's share.
constexpr double kTiledMmaCyclesPerSum = 0.0399;
constexpr double kTiledFp8Cost = 3;
constexpr double kTiledSplitCyclesPerRow = 3.99;
constexpr double kTiledSplitCyclesPerSum = 0.077;
constexpr double kTiledReadAheadCost = 0.7;
constexpr double kTiledFmaCyclesPerSum = 0.449;
constexpr double kTiledL2BytesPerCycle = 42.7;
constexpr double kTiledLineOverheadBytes = 47.2;

// And for a tile.
constexpr double kTiledBlockCycles = 1310;
constexpr double kTiledExchangeCyclesPerSum = 0.0863;
constexpr double kTiledFinishCyclesPerColumn = 4.19;  // Of a warp's run, in which others can work.
constexpr double kTiledStreamCyclesPerByte = 0.0556;
constexpr double kTiledFullCyclesPerResult = 0.107;
constexpr double kTiledScatterCyclesPerResult = 0.132;
constexpr double kTiledPartialCyclesPerResult = 0.0529;

// For float64, whose sums are twice as wide and have no light epilogue.
constexpr double kFloat64MmaCost = 1.84;
constexpr double kFloat64ReadAheadCost = 0.972;
constexpr double kFloat64FinishCost = 1.26;
constexpr double kFloat64PartialCost = 2.78;

constexpr double kTiledMemoryCost = 1.04;
constexpr double kTiledShortLineMemoryCost = 0.162;

struct StageCost {
  double cycles = 0;
  double wait_cycles = 0;
  double l2_bytes = 0;
  double line_bytes = 0;
};

StageCost stage_cost(const Operand& operand, const OperandPlan& copy, int tile_rows,
                     const KernelShape& shape) {
  const bool along_depth = copy.major == Major::kDepth;
  const bool is_aligned = copy.repack != Repack::kNo || operand.is_aligned(copy.major);
  const double rows = std::min(tile_rows, operand.rows);
  const double depth = std::min(operand.depth, shape.tile_k());
  const double lines = along_depth ? rows : depth;
  const double line_bytes = (along_depth ? depth : rows) * shape.element_bytes();
  const double shifted_rows = along_depth ? rows : tile_rows * depth / shape.tile_k();
  return {tile_rows * kTiledCopyCyclesPerRow +
              (is_aligned ? 0 : shifted_rows * kTiledAlignCyclesPerRow),
          is_aligned ? 0 : kTiledAlignWaitCycles,
          lines * (line_bytes + (is_aligned ? 0 : kTiledLineOverheadBytes)), line_bytes};
}

double multiply_cycles(const Problem& problem, const tiled::Geometry& geometry) {
  const KernelShape& shape = geometry.shape;
  if (geometry.uses_fma()) {
    return std::min(1.0 * round_up(problem.k, 4) / shape.tile_k(), 1.0) * geometry.area() *
           kTiledFmaCyclesPerSum;
  }
  const double rows =
      1.0 * (geometry.warp_m() + geometry.warp_n()) * tiled::kWarps / geometry.k_warps();
  if (shape.is_splitting())
    return kTiledSplitCyclesPerRow * rows + kTiledSplitCyclesPerSum * geometry.area();
  const double cost = shape.arithmetic == Arithmetic::kFp8       ? kTiledFp8Cost
                      : shape.arithmetic == Arithmetic::kFloat64 ? kFloat64MmaCost
                                                                 : 1;
  return slowest(kTiledReadCyclesPerRow * rows, geometry.area() * kTiledMmaCyclesPerSum * cost);
}

double finish_cycles(const Problem& problem, const tiled::Geometry& geometry, bool is_partial) {
  const double results = std::min(round_up(problem.m, kFragmentRows), geometry.shape.tile_m) *
                         std::min(round_up(problem.n, 8), geometry.shape.tile_n);
  const double full = kTiledFullCyclesPerResult +
                      (problem.out.column_stride > 1 ? kTiledScatterCyclesPerResult : 0);
  const double streamed = kTiledStreamCyclesPerByte * size_of(problem.out.dtype);
  const double each = is_partial                         ? kTiledPartialCyclesPerResult
                      : EpilogueParams(problem).is_light ? streamed
                                                         : full;
  const double cycles = kTiledBlockCycles +
                        geometry.area() * geometry.k_warps() * kTiledExchangeCyclesPerSum +
                        results * each;
  if (geometry.shape.arithmetic != Arithmetic::kFloat64) return cycles;
  return cycles * (is_partial ? kFloat64PartialCost : kFloat64FinishCost);
}

}  // namespace

double tiled_kernel_us(const Problem& problem, const Plan& plan, const Device& device) {
  const KernelShape& shape = plan.shape();
  const tiled::Geometry geometry{shape};
  const StageCost a = stage_cost(problem.operand_a(), plan.a, shape.tile_m, shape);
  const StageCost b = stage_cost(problem.operand_b(), plan.b, shape.tile_n, shape);
  const double read_ahead =
      shape.arithmetic == Arithmetic::kFloat64 ? kFloat64ReadAheadCost : kTiledReadAheadCost;
  const double stage =
      slowest((a.cycles + b.cycles + multiply_cycles(problem, geometry)) *
                  (geometry.reads_ahead() && a.wait_cycles + b.wait_cycles == 0 ? read_ahead : 1),
              (a.l2_bytes + b.l2_bytes) / kTiledL2BytesPerCycle);

  // The busiest multiprocessor's time for some of the items. Its blocks fill each other's waits.
  const auto cycles_of = [&](int64_t items, int k_blocks, bool is_partial) {
    const auto blocks = static_cast<double>(ceil_div(items, device.sms));
    const double finish = finish_cycles(problem, geometry, is_partial);
    const double alone =
        kTiledSetupCycles + kTiledFinishCyclesPerColumn * geometry.run_columns() + finish +
        k_blocks * slowest(stage + kTiledStageWaitCycles + a.wait_cycles + b.wait_cycles,
                           kTiledLoadLatencyCycles / (plan.stages - 1));
    return slowest(blocks * (k_blocks * stage + finish),
                   std::ceil(blocks / plan.blocks_per_sm) * alone);
  };
  const double cycles = cycles_of(plan.order.whole_tiles, plan.grid.k_blocks, false) +
                        cycles_of(plan.split_tiles() * plan.order.splits,
                                  ceil_div(plan.grid.k_blocks, plan.order.splits), true);
  const double line_bytes = problem.m > problem.n ? a.line_bytes : b.line_bytes;
  const double memory = memory_us(problem, plan, device) *
                            (kTiledMemoryCost + kTiledShortLineMemoryCost * kLineBytes /
                                                    std::max(line_bytes, 1.0 * kLineBytes)) +
                        streamed_partial_sector_us(problem, geometry.run_columns(), device);
  return kTiledLaunchUs + (plan.starts_early(device.sms) ? 0 : kTiledLateStartUs) +
         slowest(cycles / kCyclesPerUs, memory);
}

}  // namespace cutlass_ext::runtime
