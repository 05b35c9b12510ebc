// The Hopper kernel's part of the cost model.
#include <algorithm>

#include "cutlass_ext/epilogue/params.h"
#include "runtime/cost_model.h"

namespace cutlass_ext::runtime {
namespace {

// Once a launch.
constexpr double kLaunchUs = 0.894;
constexpr double kLateStartUs = 0.462;  // If the blocks cannot start beside the previous kernel's.
constexpr double kWideBlockUs = 0.0109;
constexpr double kClusterUs = 0.00667;
constexpr double kExchangeUs = 0.102;
constexpr double kExchangeUsPerPart = 0.208;
constexpr double kExchangeBytesPerUs = 23400;

// Cycles for each block of K.
constexpr double kStageCycles = 200;
constexpr double kBoxCycles = 10;
constexpr double kLoadLatencyCycles = 252;
constexpr double kMulticastLatencyCycles = 85.6;
constexpr double kSmBytesPerCycle = 60;
constexpr double kMulticastCost = 0.0146;  // More, for a byte that several blocks receive.
constexpr double kPaddingCost = 2.99;    // Of a byte past the operand's edge, against a real one.
constexpr double kL2BytesPerCyclePerSm = 33.4;
constexpr double kStraddlingCost = 0.178;  // More, where lines do not start on cache lines.
constexpr double kSplitCycles = 60.1;
constexpr double kRowMajorSplitCycles = 26.3;
constexpr double kPromotionCycles = 123;
constexpr double kPromotionCyclesPerColumn = 0.535;
constexpr double kCrowding = 0.715;  // Two blocks can land on one multiprocessor while others idle.
constexpr double kTensorCost = 1.02;
constexpr double kLoneWarpgroupCost = 0.0971;  // More, where no second warpgroup fills the gaps.
constexpr double kPromotingCost = 0.0163;

// Cycles of a warp's epilogue.
constexpr double kTileCycles = 303;
constexpr double kLightCyclesPerByte = 1.31;  // Of a row.
constexpr double kAffineCyclesPerColumn = 8.68;
constexpr double kPieceCycles = 525;
constexpr double kFullCyclesPerColumn = 4.23;
constexpr double kTermCycles = 173;
constexpr double kSmoothActivationCyclesPerColumn = 14;
constexpr double kDrainCyclesPerColumn = 2.04;
constexpr double kScatterCyclesPerColumn = 15.9;
constexpr double kPartialCyclesPerColumn = 2.73;
constexpr double kStoreBytesPerCycle = 11.9;   // Of what the result buffers cannot hold.
constexpr double kPairedEpilogueCost = 0.242;  // More, where two warps share each scheduler.
constexpr double kUnhiddenShare = 1.08;        // Of an epilogue, beside another block's main loop.

constexpr double kAlternatingEpilogueCost = 1.25;

// Under a power limit time is energy, in cycles of the whole card.
constexpr double kTensorEnergy = 0.193;
constexpr double kSharedEnergyPerByte = 0.0045;
constexpr double kL2EnergyPerByte = 0.014;
constexpr double kMemoryEnergy = 0.094;

class Estimate {
 public:
  Estimate(const Problem& problem, const Plan& plan, const Device& device)
      : problem_(problem), plan_(plan), shape_(plan.shape()), device_(device) {}

  double microseconds() const {
    const int clusters = plan_.blocks / plan_.cluster.blocks();
    const double whole_rounds = ceil_div(plan_.order.whole_tiles, clusters);
    const double split_rounds = plan_.split_tiles() > 0 ? 1 : 0;
    const double steps =
        whole_rounds * plan_.grid.k_blocks +
        split_rounds * ceil_div(plan_.grid.k_blocks, plan_.order.splits * plan_.order.parts);
    const double loop = steps * step_cycles();
    const double last = finish_cycles(plan_.order.splits > 1);
    const double earlier = (whole_rounds + split_rounds - 1) * finish_cycles(false);
    double busy = loop + earlier * (sharing() > 1 ? kUnhiddenShare : 1);
    if (shape_.schedule == Schedule::kPingpong)
      busy = slowest(loop, earlier * kAlternatingEpilogueCost);
    const double memory = memory_us(problem_, plan_, device_);
    return launch_us() + last / kCyclesPerUs +
           slowest(std::max(busy / kCyclesPerUs,
                            energy_cycles() / kCyclesPerUs + kMemoryEnergy * memory),
                   memory);
  }

 private:
  // How many blocks share a multiprocessor.
  double sharing() const {
    if (plan_.blocks > device_.sms) return 2;
    return plan_.blocks_per_sm > 1 && 2 * plan_.blocks > device_.sms ? 1 + kCrowding : 1;
  }

  double launch_us() const {
    const bool starts_early = 2 * plan_.blocks <= device_.sms * plan_.blocks_per_sm;
    double us = kLaunchUs + (starts_early ? 0 : kLateStartUs) +
                (shape_.schedule == Schedule::kSolo ? 0 : kWideBlockUs) +
                (plan_.cluster.tiles() > 1 ? kClusterUs : 0);
    if (plan_.cluster.k > 1) {
      us += kExchangeUs + kExchangeUsPerPart * plan_.cluster.k +
            std::min(round_up(problem_.m, kFragmentRows), shape_.tile_m) * shape_.tile_n *
                shape_.sum_bytes() / kExchangeBytesPerUs;
    }
    return us;
  }

  bool promotes() const { return shape_.splits_float32() || shape_.arithmetic == Arithmetic::kFp8; }

  // A stage's instructions for 64 rows. Narrow ones wait for `a` to come from shared memory.
  double slab_cycles() const {
    const double width = shape_.tile_n;
    return shape_.splits_float32() ? 6 * width : std::max(2 * width, kWarpgroupRows + width);
  }

  int slabs() const { return shape_.tile_m / kWarpgroupRows; }

  // What a stage takes from L2: the part inside the operand, in whole sectors.
  double loaded_bytes(const Operand& operand, const OperandPlan& copy,
                      const hopper::StageLayout& stage, int covered_rows) const {
    const int line_stride = static_cast<int>(operand.lines(copy.major).row_stride *
                                             size_of(operand.view.dtype) % kLineBytes);
    const bool straddles = copy.repack == Repack::kNo && line_stride != 0;
    const double tile_rows = &stage == &plan_.a_stage ? shape_.tile_m : shape_.tile_n;
    const double bytes = tile_rows * (copy.repack == Repack::kSplit ? 1.5 : 1) * kLineBytes;
    return bytes * operand.rows / covered_rows * problem_.k /
           (plan_.grid.k_blocks * shape_.tile_k()) * (straddles ? 1 + kStraddlingCost : 1);
  }

  double a_bytes() const {
    return loaded_bytes(problem_.operand_a(), plan_.a, plan_.a_stage,
                        plan_.grid.rows * plan_.cluster.m * shape_.tile_m);
  }
  double b_bytes() const {
    return loaded_bytes(problem_.operand_b(), plan_.b, plan_.b_stage,
                        plan_.grid.columns * plan_.cluster.n * shape_.tile_n);
  }
  double l2_bytes() const { return a_bytes() / plan_.cluster.n + b_bytes() / plan_.cluster.m; }

  double step_cycles() const {
    const bool is_lone = shape_.schedule != Schedule::kCooperative;
    const double tensor =
        slabs() * slab_cycles() * sharing() *
        (kTensorCost + (is_lone ? kLoneWarpgroupCost : 0) + (promotes() ? kPromotingCost : 0));
    double serial = kStageCycles + kBoxCycles * std::max(plan_.a_stage.boxes, plan_.b_stage.boxes);
    if (promotes())
      serial = slab_cycles() + kPromotionCycles + kPromotionCyclesPerColumn * shape_.tile_n;
    if (shape_.splits_float32())
      serial += kSplitCycles + (plan_.a.major == Major::kRows ? kRowMajorSplitCycles : 0);
    const double real = a_bytes() + b_bytes();
    const double shared =
        (plan_.cluster.n > 1 ? a_bytes() : 0) + (plan_.cluster.m > 1 ? b_bytes() : 0);
    const double intake = sharing() *
                          (real + kMulticastCost * shared +
                           kPaddingCost * std::max(plan_.shared.stage_bytes - real, 0.0)) /
                          kSmBytesPerCycle;
    const double l2 = l2_bytes() * plan_.blocks / (kL2BytesPerCyclePerSm * device_.sms);
    const double latency =
        (kLoadLatencyCycles + (plan_.cluster.tiles() > 1 ? kMulticastLatencyCycles : 0)) /
        (plan_.shared.stages - 1);
    const double feed = slowest(intake, l2, latency);
    // The ring evens out short waits, so these overlap better than most.
    return std::sqrt(slowest(tensor * tensor, feed * feed, serial * serial));
  }

  double finish_cycles(bool is_partial) const {
    const int own_slabs =
        std::min(slabs() / shape_.warpgroups_per_tile(), ceil_div(problem_.m, kWarpgroupRows));
    const bool is_light =
        epilogue_.is_light && plan_.stores_by_tma && plan_.cluster.k == 1 && !is_partial;
    const double columns =
        own_slabs *
        (is_light ? shape_.tile_n
                  : std::min(shape_.tile_n, round_up(problem_.n, shape_.fragment_columns())));
    const double row_bytes = columns * size_of(problem_.out.dtype);
    double cycles = 0;
    if (is_light) {
      cycles = row_bytes * kLightCyclesPerByte +
               (epilogue_.is_identity ? 0 : columns * kAffineCyclesPerColumn);
    } else if (is_partial) {
      cycles = columns * kPartialCyclesPerColumn;
    } else {
      const double store = plan_.stores_by_tma
                               ? 0
                               : kDrainCyclesPerColumn +
                                     (problem_.out.column_stride > 1 ? kScatterCyclesPerColumn : 0);
      const double activation =
          problem_.activation > Activation::kRelu ? kSmoothActivationCyclesPerColumn : 0;
      cycles = columns / shape_.fragment_columns() *
                   (kPieceCycles + kTermCycles * epilogue_.term_count) +
               columns *
                   ((kFullCyclesPerColumn + store) * (problem_.preactivation ? 2 : 1) + activation);
    }
    cycles /= std::min<double>(plan_.cluster.k, columns / shape_.fragment_columns());
    if (shape_.schedule == Schedule::kCooperative && problem_.m > kWarpgroupRows)
      cycles *= 1 + kPairedEpilogueCost;
    const double warps =
        std::min(4 * shape_.warpgroups_per_tile(), ceil_div(problem_.m, kFragmentRows));
    const double unbuffered = warps * std::max(row_bytes * kFragmentRows / plan_.cluster.k -
                                                   plan_.shared.panels * plan_.shared.panel_bytes,
                                               0.0);
    return kTileCycles + slowest(cycles, unbuffered / kStoreBytesPerCycle);
  }

  double energy_cycles() const {
    const double stages = static_cast<double>(plan_.grid.tiles()) * plan_.cluster.tiles() *
                          plan_.grid.k_blocks / device_.sms;
    const double read = slabs() *
                        (shape_.splits_float32() ? 3.0 * shape_.tile_n + kWarpgroupRows
                                                 : shape_.tile_n + kWarpgroupRows) *
                        kLineBytes;
    // Padding is zeros, which cost the tensor cores little.
    const double filled = 1.0 * problem_.m / (plan_.grid.rows * plan_.cluster.m * shape_.tile_m) *
                          problem_.n / (plan_.grid.columns * plan_.cluster.n * shape_.tile_n);
    return stages * (kTensorEnergy * filled * slabs() * slab_cycles() +
                     kSharedEnergyPerByte * (read + plan_.shared.stage_bytes) +
                     kL2EnergyPerByte * l2_bytes());
  }

  const Problem& problem_;
  const Plan& plan_;
  const KernelShape& shape_;
  const Device& device_;
  EpilogueParams epilogue_{problem_};
};

}  // namespace

double hopper_kernel_us(const Problem& problem, const Plan& plan, const Device& device) {
  return Estimate(problem, plan, device).microseconds();
}

}  // namespace cutlass_ext::runtime
