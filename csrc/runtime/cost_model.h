// Predicts how long a plan takes, from the problem and the device's properties.
//
// Each estimate is the slowest of a few bounds: issue rate, latency, bandwidth, power. The
// constants were fitted together to the plans' times on an H100, as `python -m benchmarks.planner`
// reports them, so each is an effective rate rather than the data sheet's.
#pragma once

#include <cmath>

#include "runtime/device.h"
#include "runtime/plan.h"

namespace cutlass_ext::runtime {

// `problem` is as the kernel sees it. Counts every launch of the plan.
double estimate_us(const Problem& problem, const Plan& plan, const Device& device);

// The matrix kernel alone.
double hopper_kernel_us(const Problem& problem, const Plan& plan, const Device& device);
double tiled_kernel_us(const Problem& problem, const Plan& plan, const Device& device);
double direct_kernel_us(const Problem& problem, const Plan& plan, const Device& device);
double batched_kernel_us(const Problem& problem, const Plan& plan, const Device& device);
double shallow_kernel_us(const Problem& problem, const Plan& plan, const Device& device);
double thin_kernel_us(const Problem& problem, const Plan& plan, const Device& device);
double streaming_kernel_us(const Problem& problem, const Plan& plan, const Device& device);
double hopper_widening_us(const Problem& problem, const Plan& plan, const Device& device);

// The launch that makes a Widening's copy.
double widening_pass_us(int64_t copy_bytes, const Device& device);

// Reading the operands and writing the result once.
double memory_us(const Problem& problem, const Plan& plan, const Device& device);

// The cache lines under one load of a warp, which spans `across` rows and `along` steps of K.
double touched_lines(const Operand& operand, int across, int along);

// Adding the sums of the blocks of a cluster that share a tile.
double exchange_us(const Problem& problem, const Plan& plan);

// The pass over `a` that a gated product saves.
double gate_pass_us(const Problem& problem, const Device& device);

// A Hopper plan's blocks over those that fit at one to a multiprocessor.
inline double wave_load(const Plan& plan, const Device& device) {
  const int size = plan.cluster.blocks();
  return 1.0 * plan.blocks / (device.resident_clusters.at(size) * size);
}

inline int blocks_side_by_side(const Plan& plan, const Device& device) {
  return wave_load(plan, device) > 1 ? 2 : 1;
}

// The epilogues of a Hopper plan's busiest block before its last one, given `cycles(is_partial)`.
template <class Cycles>
double earlier_finishes(const Plan& plan, Cycles cycles) {
  const double partial = static_cast<double>(std::max<int64_t>(plan.split_rounds() - 1, 0));
  const double whole = static_cast<double>(plan.whole_rounds() + plan.split_rounds() - 1) - partial;
  return whole * cycles(false) + (partial > 0 ? partial * cycles(true) : 0);
}

// Whether some rows of the result begin inside a sector.
inline bool splits_sectors(const Problem& problem) {
  return problem.out.row_stride * size_of(problem.out.dtype) % kSectorBytes != 0;
}

// What writing parts of sectors adds, if each run of `run_columns` is written as one.
double partial_sector_us(const Problem& problem, int run_columns, const Device& device);

// The same for a RowStream, which writes dense rows together.
inline double streamed_partial_sector_us(const Problem& problem, int run_columns,
                                         const Device& device) {
  const bool is_dense = problem.n <= run_columns && problem.out.row_stride == problem.n;
  return partial_sector_us(problem, run_columns, device) / (is_dense ? kFragmentRows : 1);
}

// Overlapping tiles split a sector only where a row ends.
inline double streamed_partial_sector_us(const Problem& problem, const Plan& plan,
                                         const Device& device) {
  return streamed_partial_sector_us(problem, plan.overlap > 0 ? problem.n - 1 : plan.shape().tile_n,
                                    device);
}

inline constexpr double kCyclesPerUs = 1750;

// A maximum that lets a close second count too, since no two activities overlap perfectly.
template <class... Bounds>
double slowest(Bounds... bounds) {
  const auto fourth_power = [](double x) { return x * x * x * x; };
  return std::sqrt(std::sqrt((fourth_power(bounds) + ...)));
}

// The same for activities whose short waits a buffer evens out.
template <class... Bounds>
double slowest_overlapping(Bounds... bounds) {
  return std::sqrt(slowest(bounds * bounds...));
}

}  // namespace cutlass_ext::runtime
