// The shallow kernel's part of the cost model.
#include <algorithm>

#include "cutlass_ext/gemm/shallow/params.h"
#include "runtime/cost_model.h"

namespace cutlass_ext::runtime {
namespace {

constexpr double kShallowLaunchUs = 1.12;
constexpr double kShallowLateStartUs = 0.0286;
constexpr double kShallowUsPerBlock = 0.000684;

// One warp's instructions.
constexpr double kShallowSetupInstructions = 21.6;
constexpr double kShallowLoadInstructionsPerRow = 4.53;
constexpr double kShallowSplitInstructionsPerRow = 3.77;
constexpr double kShallowFmaInstructionsPerRow = 0.988;  // For each two of K.
constexpr double kShallowStreamInstructionsPerColumn = 4.49;
constexpr double kShallowRaggedInstructions = 169;
constexpr double kShallowFullInstructionsPerColumn = 9.44;
constexpr double kShallowTermInstructions = 110;

constexpr double kShallowCyclesPerInstruction = 2.79;  // Of a warp that has a scheduler to itself.
constexpr double kShallowIssueCycles = 0.426;          // Of a multiprocessor, for each instruction.
constexpr double kShallowStepLatencyCycles = 227;
constexpr double kShallowCyclesPerTouchedLine = 1.11;
constexpr double kShallowMemoryCost = 0.395;

double instructions_per_row(const Problem& problem, Arithmetic arithmetic) {
  const int steps = ceil_div(problem.k, shallow::kStepDepth);
  if (arithmetic != Arithmetic::kFloat32) return steps * kShallowLoadInstructionsPerRow;
  const double split = kShallowLoadInstructionsPerRow + kShallowSplitInstructionsPerRow;
  const int rest = problem.k % shallow::kStepDepth;
  if (rest == 0 || rest > shallow::kFmaDepth) return steps * split;
  return (steps - 1) * split + kShallowLoadInstructionsPerRow / 2 +
         kShallowFmaInstructionsPerRow * std::min(rest, kLanesPerRow);
}

double finish_instructions(const Problem& problem, const Plan& plan) {
  const int columns = plan.shape().tile_n;
  const EpilogueParams epilogue(problem);
  const bool is_ragged = splits_sectors(problem) && problem.n > columns && plan.overlap == 0;
  return kShallowTermInstructions * epilogue.term_count +
         (epilogue.is_light ? kShallowStreamInstructionsPerColumn * columns +
                                  (is_ragged ? kShallowRaggedInstructions : 0)
                            : kShallowFullInstructionsPerColumn * columns);
}

}  // namespace

double shallow_kernel_us(const Problem& problem, const Plan& plan, const Device& device) {
  const KernelShape& shape = plan.shape();
  const double steps = ceil_div(problem.k, shallow::kStepDepth);
  const double instructions =
      kShallowSetupInstructions +
      instructions_per_row(problem, shape.arithmetic) * (shape.tile_m + shape.tile_n) +
      finish_instructions(problem, plan);
  const double lines = ceil_div(problem.k, 4) *
                       (shape.tile_m * touched_lines(problem.operand_a(), 8, 4) +
                        shape.tile_n * touched_lines(problem.operand_b(), 8, 4)) /
                       8;

  const double blocks = ceil_div(plan.blocks, device.sms);
  const double warps =
      blocks * static_cast<double>(std::min<int64_t>(shallow::kWarps, plan.items()));
  const double latency =
      std::max(blocks / plan.blocks_per_sm, 1.0) *
      (kShallowCyclesPerInstruction * instructions + kShallowStepLatencyCycles * steps);
  const double cycles = slowest(latency, warps * instructions * kShallowIssueCycles,
                                warps * lines * kShallowCyclesPerTouchedLine);
  const double memory = memory_us(problem, plan, device) * kShallowMemoryCost +
                        streamed_partial_sector_us(problem, plan, device);
  return kShallowLaunchUs + kShallowUsPerBlock * plan.blocks +
         (plan.starts_early(device.sms) ? 0 : kShallowLateStartUs) +
         slowest(cycles / kCyclesPerUs, memory);
}

}  // namespace cutlass_ext::runtime
