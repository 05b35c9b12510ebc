#include "runtime/cost_model.h"

#include <algorithm>

namespace cutlass_ext::runtime {
namespace {

// The time of a byte, against one at the data sheet's bandwidth. L2 absorbs part of the writes.
constexpr double kReadCost = 0.94;
constexpr double kWriteCost = 0.84;
constexpr double kCachedCopyShare = 0.155;  // Of L2.

// The same for each byte of a copy.
constexpr double kRealignCost = 1.78;
constexpr double kTransposeCost = 2.42;
constexpr double kSplitCost = 0.676;  // A factor on those two.
constexpr double kRepackLaunchUs = 1.89;

constexpr double kReductionLaunchUs = 1.97;
constexpr double kReductionUsPerDoubling = 0.387;  // Of the number of splits.
constexpr double kReductionBytesPerUs = 2.42e6;

constexpr double kExchangeUs = 0.337;
constexpr double kExchangeUsPerPart = 0.0395;
constexpr double kExchangeBytesPerUs = 18800;

constexpr double kRepairLaunchUs = 2.4;

constexpr double kRowSumsLaunchUs = 1.4;
constexpr double kGatedWriteCost = 0.252;
constexpr double kGatePassLaunchUs = 3;
constexpr double kGatePassCost = 3.9;  // For each byte of `a`.

// The bytes that a sector costs if it is written in two parts.
constexpr double kCachedPartialSectorBytes = 80.6;
constexpr double kEvictedPartialSectorBytes = 225;
constexpr double kHalfSectorShare = 0.417;    // Of that, where every other row begins mid-sector.
constexpr double kCachedResultShare = 0.815;  // Of L2.

double stored_bytes(const Operand& operand, const Problem& problem) {
  const TensorView& view = operand.view;
  const auto extent = [](int64_t stride, int size) { return stride == 0 ? 1.0 : size; };
  return extent(view.row_stride, operand.rows) * extent(view.column_stride, operand.depth) *
         extent(view.outer_stride, problem.outer_batches) *
         extent(view.inner_stride, problem.inner_batches) * size_of(view.dtype);
}

double repack_us(const Problem& problem, const Plan& plan, const Device& device) {
  const auto traffic = [&](const Operand& operand, const OperandPlan& copy) {
    return static_cast<double>(copy.scratch_bytes) *
           (copy.repack == Repack::kSplit ? kSplitCost : 1) *
           (copy.packing(operand, problem).transposes() ? kTransposeCost : kRealignCost);
  };
  if (plan.a.repack == Repack::kNo && plan.b.repack == Repack::kNo) return 0;
  return kRepackLaunchUs +
         (traffic(problem.operand_a(), plan.a) + traffic(problem.operand_b(), plan.b)) /
             device.memory_bytes_per_us;
}

double reduction_us(const Problem& problem, const Plan& plan) {
  if (plan.order.splits == 1) return 0;
  const KernelShape& shape = plan.shape();
  const double used =
      std::min(1.0, 1.0 * round_up(problem.m, kFragmentRows) / shape.sum_rows()) *
      std::min(1.0, 1.0 * round_up(problem.n, kNarrowFragment) / shape.sum_columns());
  return kReductionLaunchUs + kReductionUsPerDoubling * std::log2(plan.order.splits) +
         used * static_cast<double>(plan.partial_bytes()) / kReductionBytesPerUs;
}

double kernel_us(const Problem& problem, const Plan& plan, const Device& device) {
  switch (plan.shape().schedule) {
    case Schedule::kThin:
      return thin_kernel_us(problem, plan, device);
    case Schedule::kShallow:
      return shallow_kernel_us(problem, plan, device);
    case Schedule::kBatched:
      return batched_kernel_us(problem, plan, device);
    case Schedule::kDirect:
      return direct_kernel_us(problem, plan, device);
    case Schedule::kTiled:
      return tiled_kernel_us(problem, plan, device);
    case Schedule::kStreaming:
      return streaming_kernel_us(problem, plan, device);
    default:
      return (plan.shape().is_widening() ? hopper_widening_us : hopper_kernel_us)(problem, plan,
                                                                                  device);
  }
}

}  // namespace

double memory_us(const Problem& problem, const Plan& plan, const Device& device) {
  const auto read = [&](const Operand& operand, const OperandPlan& copy) {
    if (copy.repack == Repack::kNo) return stored_bytes(operand, problem);
    // A copy that has just been made is still in L2, as far as it fits.
    return std::max(0.0, static_cast<double>(copy.scratch_bytes) -
                             kCachedCopyShare * static_cast<double>(device.l2_bytes));
  };
  const double result = stored_bytes({problem.out, problem.m, problem.n}, problem);
  const double gate =
      problem.gate.gated_a ? kGatedWriteCost * stored_bytes(problem.operand_a(), problem) : 0;
  return ((gate + read(problem.operand_a(), plan.a) + read(problem.operand_b(), plan.b)) *
              kReadCost +
          result * (problem.preactivation ? 2 : 1) * kWriteCost) /
         device.memory_bytes_per_us;
}

double touched_lines(const Operand& operand, int across, int along) {
  const auto lines = [&](int count, int64_t stride) {
    const double bytes = static_cast<double>(stride) * size_of(operand.view.dtype);
    return 1 + (count - 1) * std::min(bytes / kLineBytes, 1.0);
  };
  return lines(std::min(across, operand.rows), operand.view.row_stride) *
         lines(std::clamp(operand.depth, 1, along), operand.view.column_stride);
}

double exchange_us(const Problem& problem, const Plan& plan) {
  const int parts = plan.cluster.k;
  if (parts == 1) return 0;
  const KernelShape& shape = plan.shape();
  const int pieces = ceil_div(std::min(problem.m, shape.tile_m), kFragmentRows) *
                     ceil_div(std::min(problem.n, shape.tile_n), shape.fragment_columns());
  const int received_bytes = ceil_div(pieces, parts) * (parts - 1) *
                             std::min(problem.m, kFragmentRows) * shape.fragment_columns() *
                             shape.sum_bytes();
  return kExchangeUs + kExchangeUsPerPart * parts + received_bytes / kExchangeBytesPerUs;
}

double gate_pass_us(const Problem& problem, const Device& device) {
  return kGatePassLaunchUs +
         kGatePassCost * stored_bytes(problem.operand_a(), problem) / device.memory_bytes_per_us;
}

double partial_sector_us(const Problem& problem, int run_columns, const Device& device) {
  if (!splits_sectors(problem) || problem.out.column_stride != 1) return 0;
  const double bytes = stored_bytes({problem.out, problem.m, problem.n}, problem);
  const double evicted =
      bytes / slowest(bytes, kCachedResultShare * static_cast<double>(device.l2_bytes));
  const bool halves = problem.out.row_stride * size_of(problem.out.dtype) % kChunkBytes == 0;
  return (kCachedPartialSectorBytes + evicted * evicted * kEvictedPartialSectorBytes) *
         (halves ? kHalfSectorShare : 1) * std::ceil(1.0 * problem.n / run_columns) * problem.m *
         static_cast<double>(problem.batches()) / device.memory_bytes_per_us;
}

double estimate_us(const Problem& problem, const Plan& plan, const Device& device) {
  return repack_us(problem, plan, device) + kernel_us(problem, plan, device) +
         reduction_us(problem, plan) + (plan.repair_flag_bytes > 0 ? kRepairLaunchUs : 0) +
         (plan.row_sum_bytes > 0 ? kRowSumsLaunchUs : 0);
}

}  // namespace cutlass_ext::runtime
