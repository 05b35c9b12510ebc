// The direct kernel's part of the cost model: it weighs one warp's instructions.
#include <algorithm>

#include "runtime/cost_model.h"

namespace cutlass_ext::runtime {
namespace {

constexpr double kDirectLaunchUs = 1.38;
constexpr double kDirectUsPerBlock = 0.000239;
constexpr double kDirectLateStartUs = 0.0577;

constexpr double kSetupInstructions = 30.1;
constexpr double kCopyInstructionsPerLine = 3.34;
constexpr double kShiftedCopyInstructions = 79.4;
constexpr double kGatherInstructionsPerElement = 0.5;
constexpr double kStepInstructions = 113;
constexpr double kReadInstructionsPerRow = 2.47;
constexpr double kShiftedReadInstructionsPerRow = 1.2;  // For each element of a word.
constexpr double kTransposedReadInstructionsPerRow = 1.02;
constexpr double kMmaInstructionsPerSum = 0.0352;
constexpr double kFmaInstructionsPerSum = 0.183;
constexpr double kFmaReadCost = 0.119;
constexpr double kSlabInstructions = 157;
constexpr double kStoreInstructionsPerColumn = 0.696;
constexpr double kDrainInstructionsPerColumn = 7.39;
constexpr double kScatterInstructionsPerColumn = 2.81;
constexpr double kIntegerInstructionsPerColumn = 0.633;
constexpr double kTermInstructions = 107;
constexpr double kMemberInstructions = 37.7;

constexpr double kCyclesPerInstruction = 1.91;  // Of a warp that has a scheduler to itself.
constexpr double kIssueCycles = 0.343;          // Of a multiprocessor, for each instruction.
constexpr double kRoundLatencyCycles = 462;
constexpr double kDirectL2BytesPerCycle = 138;  // Of a multiprocessor.
constexpr double kLineOverheadBytes = 155;
constexpr double kDirectMemoryCost = 1.73;
constexpr double kShortLineMemoryCost = 0.266;  // More, where lines are shorter than a cache line.

struct OperandCost {
  double copy = 0;  // Instructions a round.
  double read = 0;  // Instructions a step.
  double bytes = 0;
  double line_bytes = 0;
};

OperandCost operand_cost(const Operand& operand, Major major, int tile_rows,
                         const KernelShape& shape) {
  const double rows = std::min(tile_rows, operand.rows);
  const double depth = std::clamp(operand.depth, 1, shape.tile_k());
  const bool along_depth = major == Major::kDepth;
  const bool is_aligned = operand.is_aligned(major);
  const double per_word = 4.0 / shape.element_bytes();
  OperandCost cost;
  cost.copy = operand.major() ? tile_rows * kCopyInstructionsPerLine +
                                    (is_aligned ? 0 : kShiftedCopyInstructions)
                              : rows * shape.tile_k() * kGatherInstructionsPerElement;
  cost.read = tile_rows * (!along_depth ? per_word * kTransposedReadInstructionsPerRow
                           : is_aligned ? kReadInstructionsPerRow
                                        : per_word * kShiftedReadInstructionsPerRow);
  if (shape.arithmetic == Arithmetic::kFloat32) cost.read *= kFmaReadCost;
  cost.line_bytes = (along_depth ? depth : rows) * shape.element_bytes();
  cost.bytes =
      (along_depth ? rows : depth) * (cost.line_bytes + kLineOverheadBytes * (is_aligned ? 1 : 2));
  return cost;
}

double slab_instructions(const Problem& problem, const Plan& plan) {
  const EpilogueParams epilogue(problem);
  const double members = kMemberInstructions * plan.team_size * plan.shape().tile_n / kFragmentRows;
  if (plan.order.splits > 1) return members;
  const double per_column =
      (epilogue.stores_pairs ? kStoreInstructionsPerColumn : kDrainInstructionsPerColumn) +
      (problem.out.column_stride > 1 ? kScatterInstructionsPerColumn : 0) +
      (epilogue.is_integer ? kIntegerInstructionsPerColumn : 0);
  return members + kSlabInstructions + kTermInstructions * epilogue.term_count +
         per_column * plan.shape().tile_n;
}

}  // namespace

double direct_kernel_us(const Problem& problem, const Plan& plan, const Device& device) {
  const KernelShape& shape = plan.shape();
  const bool uses_fma = shape.arithmetic == Arithmetic::kFloat32;
  const OperandCost a = operand_cost(problem.operand_a(), plan.a.major, shape.tile_m, shape);
  const OperandCost b = operand_cost(problem.operand_b(), plan.b.major, shape.tile_n, shape);
  const auto steps = static_cast<double>(
      std::min(ceil_div(problem.k * int64_t{shape.element_bytes()}, uses_fma ? 16 : 32),
               int64_t{uses_fma ? 8 : 4}));
  const double arithmetic =
      shape.tile_m * shape.tile_n *
      (uses_fma ? kFmaInstructionsPerSum
                : kMmaInstructionsPerSum * (shape.arithmetic == Arithmetic::kFp8 ||
                                                    shape.arithmetic == Arithmetic::kFloat64
                                                ? 4
                                                : 1));
  const double round = a.copy + b.copy + steps * (kStepInstructions + a.read + b.read + arithmetic);
  const double k_blocks = 1.0 * plan.grid.k_blocks / plan.order.splits;
  const double rounds = std::ceil(std::ceil(k_blocks) / plan.team_size);
  const double slabs = ceil_div(std::min(shape.tile_m, problem.m), kFragmentRows);
  const double finish = slab_instructions(problem, plan);

  const double blocks = ceil_div(plan.blocks, device.sms);  // Of the busiest multiprocessor.
  const double items = blocks * plan.warps / plan.team_size;
  const double waves = std::max(blocks / plan.blocks_per_sm, 1.0);
  const double own_path = kSetupInstructions + std::ceil(slabs / plan.team_size) * finish;
  const double latency =
      waves *
      (kCyclesPerInstruction * own_path +
       rounds * slowest(kCyclesPerInstruction * round, kRoundLatencyCycles) + kRoundLatencyCycles);
  const double issue = items * kIssueCycles *
                       (plan.team_size * kSetupInstructions + k_blocks * round + slabs * finish);
  const double l2 = items * k_blocks * (a.bytes + b.bytes) / kDirectL2BytesPerCycle;
  const double line_bytes = problem.m > problem.n ? a.line_bytes : b.line_bytes;
  const double memory =
      memory_us(problem, plan, device) *
          (kDirectMemoryCost + kShortLineMemoryCost * (1 - line_bytes / kLineBytes)) +
      partial_sector_us(problem, shape.tile_n, device);
  return kDirectLaunchUs + kDirectUsPerBlock * plan.blocks +
         (plan.starts_early(device.sms) ? 0 : kDirectLateStartUs) +
         slowest(slowest(latency, issue, l2) / kCyclesPerUs, memory);
}

}  // namespace cutlass_ext::runtime
