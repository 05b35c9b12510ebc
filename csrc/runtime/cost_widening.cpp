// The part of the cost model for quantised weights.
#include <algorithm>

#include "runtime/cost_model.h"

namespace cutlass_ext::runtime {
namespace {

constexpr double kWidenLaunchUs = 2.13;
constexpr double kWidenCost = 1.75;  // For each byte of the copy.

// The Hopper kernel, once a launch.
constexpr double kWideningLaunchUs = 0.957;
constexpr double kWideningUsPerBlock = 0.000365;
constexpr double kWideningLateUs = 0.954;
constexpr double kWideningMemoryCost = 1.05;

// For each box of 64 of K.
constexpr double kBoxCycles = 194;
constexpr double kBoxCyclesPerColumn = 1.18;
constexpr double kBoxIssueCycles = 172;  // For each warpgroup of a multiprocessor.
constexpr double kBoxTensorCost = 1.07;
constexpr double kBoxIntakeBytes = 163;
constexpr double kBoxL2Bytes = 123;
constexpr double kBoxLatencyCycles = 1970;

// Large clusters of half-size blocks do not spread evenly over a nearly full GPU.
constexpr double kClusterCrowdingCost = 0.17;

// With many tokens power is the limit, and a narrower tile spends more of it on widening.
constexpr int kFewTokens = 64;
constexpr double kWidestTile = 256;
constexpr double kNarrownessCycles = 75.8;

// A warp's epilogue.
constexpr double kWideningTileCycles = 811;
constexpr double kLightPieceCycles = 164;
constexpr double kFullPieceCycles = 700;
constexpr double kScatteredPieceCycles = 550;
constexpr double kPartialPieceCycles = 499;

// The streaming kernel. A round is a warp's share of one group.
constexpr double kStreamingLaunchUs = 2.23;
constexpr double kStreamingUsPerMember = 0.0322;
constexpr double kStreamingUsPerColumn = 0.0205;
constexpr double kStreamingMemoryCost = 1.62;
constexpr double kRoundCycles = 1480;
constexpr double kRoundCyclesPerColumn = 30.9;
constexpr double kRoundIssueCycles = 151;
constexpr double kRoundIssueCyclesPerColumn = 2.06;
constexpr double kRoundIssueCyclesPerRead = 7.66;

double box_cycles(const Problem& problem, const Plan& plan, const Device& device, double stages) {
  const KernelShape& shape = plan.shape();
  const int side_by_side = blocks_side_by_side(plan, device);
  const int warpgroups = side_by_side * shape.consumer_warpgroups();
  const double boxes = plan.b_stage.boxes;
  const double a_bytes = plan.a_stage.bytes() / boxes;
  const double b_bytes = std::min(problem.n, shape.tile_n) * kLineBytes;
  const double l2 = (a_bytes + b_bytes) * plan.blocks / device.sms / kBoxL2Bytes;
  const double latency =
      kBoxLatencyCycles * std::max(1 - plan.stages / stages, 0.0) / (plan.stages - 1) / boxes;
  const double narrowness = problem.n > kFewTokens ? 1 - shape.tile_n / kWidestTile : 0;
  const double tensor = 2 * shape.tile_n * kBoxTensorCost + narrowness * kNarrownessCycles;
  return slowest(warpgroups * tensor, warpgroups * kBoxIssueCycles,
                 kBoxCycles + kBoxCyclesPerColumn * shape.tile_n,
                 side_by_side * (a_bytes + b_bytes) / kBoxIntakeBytes, l2, latency);
}

double crowding(const Plan& plan, const Device& device) {
  const double load = wave_load(plan, device);
  const bool crowds = plan.blocks_per_sm > 1 && plan.cluster.blocks() > 2 && load <= 1;
  return crowds ? 1 + kClusterCrowdingCost * load * load * load : 1;
}

double finish_cycles(const Problem& problem, const Plan& plan, bool is_partial) {
  const int width = plan.shape().fragment_columns();
  const int pieces =
      ceil_div(ceil_div(std::min(plan.shape().tile_n, problem.n), width), plan.cluster.k);
  const double piece =
      is_partial ? kPartialPieceCycles
      : plan.finishes_lightly(EpilogueParams(problem))
          ? kLightPieceCycles
          : kFullPieceCycles + (plan.store == Store::kTma ? 0 : kScatteredPieceCycles);
  return kWideningTileCycles + pieces * piece * width / kNarrowFragment;
}

}  // namespace

double widening_pass_us(int64_t copy_bytes, const Device& device) {
  return kWidenLaunchUs + kWidenCost * static_cast<double>(copy_bytes) / device.memory_bytes_per_us;
}

double hopper_widening_us(const Problem& problem, const Plan& plan, const Device& device) {
  const auto stages = static_cast<double>(plan.busiest_k_blocks());
  const auto finish = [&](bool is_partial) { return finish_cycles(problem, plan, is_partial); };
  const double busy = stages * plan.b_stage.boxes * box_cycles(problem, plan, device, stages) +
                      earlier_finishes(plan, finish);
  double launch =
      kWideningLaunchUs + kWideningUsPerBlock * plan.blocks + exchange_us(problem, plan);
  if (!plan.starts_early(device.sms)) launch += kWideningLateUs;
  return launch +
         slowest(busy * crowding(plan, device) / kCyclesPerUs,
                 kWideningMemoryCost * memory_us(problem, plan, device)) +
         finish(plan.order.splits > 1) / kCyclesPerUs;
}

double streaming_kernel_us(const Problem& problem, const Plan& plan, const Device& device) {
  const int columns = plan.shape().tile_n;
  const double k_blocks = 1.0 * plan.grid.k_blocks / plan.order.splits;
  const double blocks = ceil_div(plan.blocks, device.sms);  // Of the busiest multiprocessor.
  const double waves = std::max(blocks / plan.blocks_per_sm, 1.0);
  const double latency = waves * std::ceil(std::ceil(k_blocks) / plan.team_size) *
                         (kRoundCycles + kRoundCyclesPerColumn * columns);
  const double issue = blocks * plan.warps / plan.team_size * k_blocks *
                       (kRoundIssueCycles + kRoundIssueCyclesPerColumn * columns +
                        kRoundIssueCyclesPerRead * std::min(problem.n, columns));
  return kStreamingLaunchUs +
         waves * (kStreamingUsPerMember * plan.team_size + kStreamingUsPerColumn * columns) +
         slowest(latency / kCyclesPerUs, issue / kCyclesPerUs,
                 kStreamingMemoryCost * memory_us(problem, plan, device));
}

}  // namespace cutlass_ext::runtime
