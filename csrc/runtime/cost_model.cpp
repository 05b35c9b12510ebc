#include "runtime/cost_model.h"

#include <algorithm>

namespace cutlass_ext::runtime {
namespace {

constexpr double kReadEfficiency = 0.946;  // Of the data sheet's bandwidth.
constexpr double kWriteEfficiency = 1.38;
constexpr double kCachedResultShare = 0.0826;  // Of L2, whose write-back overlaps the next kernel.

constexpr double kRepackLaunchUs = 2.23;
constexpr double kTransposeLaunchUs = 0.0236;
constexpr double kRepackTraffic = 2.49;  // For each byte of the copy.
constexpr double kTransposeTraffic = 2.24;
constexpr double kSplitTraffic = 2.49;

constexpr double kReductionLaunchUs = 1.48;
constexpr double kReductionUsPerDoubling = 0.51;  // Of the number of splits.
constexpr double kReductionBytesPerUs = 2.18e6;

constexpr double kRepairLaunchUs = 1.13;

double stored_bytes(const Operand& operand, const Problem& problem) {
  const TensorView& view = operand.view;
  const auto extent = [](int64_t stride, int size) { return stride == 0 ? 1.0 : size; };
  return extent(view.row_stride, operand.rows) * extent(view.column_stride, operand.depth) *
         extent(view.outer_stride, problem.outer_batches) *
         extent(view.inner_stride, problem.inner_batches) * size_of(view.dtype);
}

double repack_us(const Problem& problem, const Plan& plan, const Device& device) {
  double bytes = 0;
  bool transposes = false;
  const auto add = [&](const Operand& operand, const OperandPlan& copy) {
    if (copy.repack == Repack::kNo) return;
    const bool turns = copy.packing(operand, problem).transposes();
    const double traffic = turns ? kTransposeTraffic : kRepackTraffic;
    bytes += static_cast<double>(copy.scratch_bytes) *
             (copy.repack == Repack::kSplit ? traffic * kSplitTraffic / kRepackTraffic : traffic);
    transposes |= turns;
  };
  add(problem.operand_a(), plan.a);
  add(problem.operand_b(), plan.b);
  if (bytes == 0) return 0;
  return kRepackLaunchUs + (transposes ? kTransposeLaunchUs : 0) +
         bytes / device.memory_bytes_per_us;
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

}  // namespace

double memory_us(const Problem& problem, const Plan& plan, const Device& device) {
  const auto read = [&](const Operand& operand, const OperandPlan& copy) {
    // A copy that has just been made is still in L2, as far as it fits.
    if (copy.repack == Repack::kNo) return stored_bytes(operand, problem);
    return std::max(0.0, static_cast<double>(copy.scratch_bytes) -
                             kCachedResultShare * static_cast<double>(device.l2_bytes));
  };
  const double result = stored_bytes({problem.out, problem.m, problem.n}, problem);
  return ((read(problem.operand_a(), plan.a) + read(problem.operand_b(), plan.b)) /
              kReadEfficiency +
          result * (problem.preactivation ? 2 : 1) / kWriteEfficiency) /
         device.memory_bytes_per_us;
}

double estimate_us(const Problem& problem, const Plan& plan, const Device& device) {
  const auto kernel_us = plan.shape().is_hopper()                   ? hopper_kernel_us
                         : plan.shape().schedule == Schedule::kThin ? thin_kernel_us
                                                                    : direct_kernel_us;
  return repack_us(problem, plan, device) + kernel_us(problem, plan, device) +
         reduction_us(problem, plan) + (plan.repair_flag_bytes > 0 ? kRepairLaunchUs : 0);
}

}  // namespace cutlass_ext::runtime
