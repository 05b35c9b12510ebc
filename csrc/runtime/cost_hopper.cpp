// The Hopper kernel's part of the cost model.
#include <algorithm>

#include "runtime/cost_model.h"

namespace cutlass_ext::runtime {
namespace {

// Once a launch. A start is late if the blocks find no room beside the previous kernel's.
constexpr double kLaunchUs = 0.47;
constexpr double kLateStartUs = 0.228;

constexpr double kGatedLaunchUs = 0.73;
constexpr double kClusterOfFourUs = 0.305;
constexpr double kCrowdedClusterUs = 0.109;  // Clusters of half-size blocks do not spread evenly.
constexpr double kUsPerBlock = 0.0037;
constexpr double kBridgedUs = 1.74;
constexpr double kBridgedShare = 0.166;  // Of the time for memory.
constexpr double kClearUs = 0.406;
constexpr double kClearUsPerStage = 0.0882;

// For each stage.
constexpr double kStageCycles = 237;
constexpr double kLoadLatencyCycles = 1720;
constexpr double kMulticastLatencyCycles = 292;
constexpr double kHotLineCycles = 5.23;
constexpr double kLineCycles = 0.0726;
constexpr double kSplitCycles = 506;
constexpr double kPhasedCycles = 75;
constexpr double kSplitterCyclesPerColumn = 10.4;
constexpr double kPhasedSplitterCost = 0.249;
constexpr double kSplitterTensorCost = 1.53;
constexpr double kSoloSplitterTensorCost = 3.3;
constexpr double kSplitterStartUsPerColumn = 0.00184;
constexpr double kPromotionCycles = 216;
constexpr double kPromotionCyclesPerColumn = 0.377;
constexpr double kTransposingCycles = 408;
constexpr double kTensorCost = 1.07;
constexpr double kGatedCycles = 182;
constexpr double kGatedCyclesPerSlab = 236;
constexpr double kGatedMulticastCycles = 29.9;
constexpr double kGatedTensorCost = 0.533;
constexpr double kGatedStoreBytesPerCycle = 22.5;

// What a multiprocessor takes in a cycle. Loads that neighbouring blocks repeat are coalesced.
constexpr double kSquareMulticastBytes = 97.3;
constexpr double kWideMulticastBytes = 286;
constexpr double kMulticastBytes = 85.9;
constexpr double kCoalescedBytes = 120;
constexpr double kLoneBytes = 48;
constexpr double kCoalescedBytesInCluster = 87.2;
constexpr double kLoneBytesInCluster = 47.4;
// What L2 gives each multiprocessor in a cycle, when all of them load.
constexpr double kL2Bytes = 58.6;
constexpr double kL2BytesInCluster = 75.4;

// Surcharges, as shares. Pairs that share rows of `a` take in their loads more slowly.
constexpr double kSharedRowsCost = 0.167;

// Half-size blocks that start beside a repacking kernel can end up in pairs, with room to spare.
constexpr double kRepackCrowdingCost = 0.592;

constexpr double kStraddlingCost = 0.31;
constexpr double kStraddlingTileCost = 0.261;
constexpr double kDriftCost = 0.12;
constexpr double kCoalescedRereadCost = 1.54;
constexpr double kLoneRereadCost = 0.556;

constexpr double kNarrowStoreCost = 0.0227;
constexpr double kCrowdedStoreCost = 0.115;
constexpr double kNarrowLoadCost = 0.00184;  // For small stages.
constexpr double kIdleMemoryCost = 0.072;
constexpr double kLateMemoryCost = 0.0693;
constexpr double kPairedEpilogueCost = 0.152;

// A warp's epilogue.
constexpr double kTileCycles = 1200;
constexpr double kLightCyclesPerByte = 2.52;
constexpr double kStreamCycles = 1320;
constexpr double kStreamCyclesPerByte = 0.674;
constexpr double kStreamCyclesPerColumn = 2.54;
constexpr double kAffineCyclesPerColumn = 7.07;
constexpr double kPieceCycles = 905;
constexpr double kFullCyclesPerColumn = 1.66;
constexpr double kTermCycles = 282;
constexpr double kSmoothActivationCyclesPerColumn = 3.89;
constexpr double kDrainCyclesPerColumn = 6.92;
constexpr double kScatterCyclesPerColumn = 4.43;
constexpr double kPartialCyclesPerColumn = 11.2;
constexpr double kUnbufferedBytesPerCycle = 16.9;
constexpr double kSideBySideEpilogueShare = 0.746;
constexpr double kStaggeredEpilogueShare = 0.756;
constexpr double kLastStaggeredEpilogueShare = 0.86;

// Under a power limit time is energy, here in cycles of one multiprocessor.
constexpr double kTensorEnergy = 0.095;
constexpr double kInt8TensorEnergy = 0.108;
constexpr double kSlabEnergy = 12.7;  // Reading `a`, however narrow the tile.
constexpr double kLoadEnergyPerByte = 0.000371;
constexpr double kResultEnergyPerByte = 0.0462;
constexpr double kMemoryEnergy = 0.347;

// How the blocks divide an operand.
struct Sharing {
  int tile_rows;
  int receivers;  // Of each load.
  int readers;    // The clusters that load each row.
  bool among_neighbours;
};

struct Traffic {
  double intake_cycles;  // For a stage of the fullest tile.
  double l2_bytes;       // For a stage of an average tile.
  double hot_cycles;  // Many blocks that ask for pieces of one cache line queue at its slice of L2.
  double reread_bytes;  // In all: what several clusters read has to reach both halves of L2.
};

Traffic traffic_of(const Operand& operand, const OperandPlan& copy, const Sharing& sharing,
                   const Problem& problem, const Plan& plan) {
  const KernelShape& shape = plan.shape();
  const bool along_depth = copy.major == Major::kDepth;
  const bool in_cluster = plan.cluster.tiles() > 1;
  const int64_t pitch = operand.lines(copy.major).row_stride * shape.element_bytes();
  const bool lines_straddle =
      copy.repack == Repack::kNo && pitch % kLineBytes != 0 && pitch > kLineBytes;
  const bool tiles_straddle =
      !along_depth && sharing.tile_rows % shape.tile_k() != 0 && operand.rows > sharing.tile_rows;
  const int depth = std::min(problem.k, shape.tile_k());
  const int rows = std::min(sharing.tile_rows, operand.rows);
  const double row_bytes =
      depth * (copy.repack == Repack::kSplit ? 2 * kFloat32Planes : shape.element_bytes());
  const double moved_row_bytes = row_bytes * (1 + (lines_straddle ? kStraddlingCost : 0) +
                                              (tiles_straddle ? kStraddlingTileCost : 0));
  const double lines = along_depth ? rows : ceil_div(rows, shape.tile_k()) * depth;
  const double coalesced_rate = in_cluster ? kCoalescedBytesInCluster : kCoalescedBytes;
  const double lone_rate = in_cluster ? kLoneBytesInCluster : kLoneBytes;
  const double own_rate = sharing.among_neighbours ? coalesced_rate : lone_rate;
  const double multicast_rate = sharing.receivers > 2      ? kWideMulticastBytes
                                : plan.cluster.tiles() > 2 ? kSquareMulticastBytes
                                                           : kMulticastBytes;
  const double reread_cost = sharing.among_neighbours ? kCoalescedRereadCost : kLoneRereadCost;
  const double bytes =
      row_bytes * operand.rows * plan.grid.k_blocks * static_cast<double>(problem.batches());
  return {rows * moved_row_bytes / (sharing.receivers > 1 ? multicast_rate : own_rate) +
              lines * kLineCycles,
          moved_row_bytes * operand.rows / ceil_div(operand.rows, sharing.tile_rows) /
              sharing.receivers,
          kHotLineCycles * std::min(sharing.readers, plan.blocks) *
              (copy.repack == Repack::kNo && pitch > 0 && pitch < kLineBytes
                   ? 1.0 * kLineBytes / static_cast<double>(pitch)
                   : 1),
          bytes * (1 - 1.0 / sharing.readers) * reread_cost};
}

class Estimate {
 public:
  Estimate(const Problem& problem, const Plan& plan, const Device& device)
      : problem_(problem),
        plan_(plan),
        shape_(plan.shape()),
        device_(device),
        epilogue_(problem),
        a_(traffic_of(problem.operand_a(), plan.a,
                      {shape_.tile_m, plan.cluster.n, plan.grid.columns, plan.order.band_rows == 1},
                      problem, plan)),
        b_(traffic_of(problem.operand_b(), plan.b,
                      {shape_.tile_n, plan.cluster.m, plan.grid.rows, plan.order.band_rows > 1},
                      problem, plan)) {}

  double microseconds() const {
    const double partial_sectors =
        streams() ? streamed_partial_sector_us(problem_, plan_, device_)
                  : partial_sector_us(problem_, kLineBytes / result_size(), device_);
    const double memory = memory_us(problem_, plan_, device_) + partial_sectors +
                          repeated_bytes() / device_.memory_bytes_per_us;
    const double energy = energy_cycles() / kCyclesPerUs + kMemoryEnergy * memory;
    const double idle_share = std::max(1 - 1.0 * plan_.blocks / device_.sms, 0.0);
    const double memory_cost =
        1 + kNarrowLoadCost * kWarpgroupRows * kLineBytes / plan_.shared.stage_bytes +
        kIdleMemoryCost * idle_share + (starts_late() ? kLateMemoryCost : 0);
    return launch_us() +
           slowest(slowest_overlapping(busy_cycles() / kCyclesPerUs, energy,
                                       std::max(a_.hot_cycles, b_.hot_cycles) / kCyclesPerUs),
                   memory * memory_cost - (plan_.bridges_gap(device_.sms)
                                               ? std::min(kBridgedUs, kBridgedShare * memory)
                                               : 0)) +
           finish_cycles(plan_.order.splits > 1) *
               (plan_.staggers() ? kLastStaggeredEpilogueShare : 1) / kCyclesPerUs;
  }

 private:
  bool starts_late() const { return !plan_.starts_early(device_.sms); }
  bool streams() const { return plan_.store == Store::kStream; }
  bool transposes_a() const {
    return shape_.transposes_a_in_registers() && plan_.a.major == Major::kRows;
  }
  int slabs() const { return shape_.tile_m / kWarpgroupRows; }
  int result_size() const { return size_of(problem_.out.dtype); }

  int blocks_side_by_side() const { return runtime::blocks_side_by_side(plan_, device_); }

  bool may_crowd() const {
    return plan_.blocks_per_sm > blocks_side_by_side() &&
           (plan_.a.repack != Repack::kNo || plan_.b.repack != Repack::kNo);
  }

  double launch_us() const {
    double us = kLaunchUs + kUsPerBlock * plan_.blocks + exchange_us(problem_, plan_);
    if (starts_late()) us += kLateStartUs;
    if (shape_.is_gated()) us += kGatedLaunchUs;
    if (shape_.is_splitting()) us += kSplitterStartUsPerColumn * shape_.tile_n;
    if (blocks_side_by_side() == 1 && plan_.blocks_per_sm > 1 && plan_.cluster.blocks() > 1 &&
        4 * plan_.blocks > 3 * device_.sms)
      us += kCrowdedClusterUs;
    if (plan_.cluster.tiles() > 2) us += kClusterOfFourUs;
    if (plan_.clears_stages(problem_)) us += kClearUs + kClearUsPerStage * plan_.shared.stages;
    return us;
  }

  // Blocks whose loads set their pace fall out of step over several waves, and then miss each
  // other's lines once a wave's operands are larger than their half of L2.
  bool drifts() const {
    constexpr int kNarrowestSteadyTile = 192;
    const double wave_bytes = 2 * std::sqrt(1.0 * plan_.blocks * shape_.tile_m * shape_.tile_n) *
                              plan_.grid.k_blocks * kLineBytes;
    return plan_.whole_rounds() > 2 && !shape_.promotes() &&
           shape_.tile_m * shape_.tile_n < 2 * kWarpgroupRows * kNarrowestSteadyTile &&
           plan_.grid.rows > 1 && plan_.grid.columns > 1 &&
           wave_bytes > static_cast<double>(device_.l2_bytes) / 2;
  }

  // The busiest block's work, up to its last epilogue.
  double busy_cycles() const {
    const auto stages = static_cast<double>(plan_.busiest_k_blocks());
    const double loops = stages * stage_cycles(stages) * (drifts() ? 1 + kDriftCost : 1) *
                         (may_crowd() ? 1 + kRepackCrowdingCost : 1);
    const double finishes =
        earlier_finishes(plan_, [&](bool is_partial) { return finish_cycles(is_partial); });
    if (shape_.schedule == Schedule::kPingpong) return slowest(loops, finishes);
    if (plan_.staggers()) return loops + finishes * kStaggeredEpilogueShare;
    return loops + finishes * (blocks_side_by_side() > 1 ? kSideBySideEpilogueShare : 1);
  }

  // A stage's instructions for 64 rows. Narrow ones wait for `a` to come from shared memory.
  double slab_cycles() const {
    const double width = shape_.tile_n;
    return shape_.splits_float32() ? 6 * width : std::max(2 * width, kWarpgroupRows + width);
  }

  double stage_cycles(double stages) const {
    const bool multicasts = plan_.cluster.tiles() > 1;
    const double tensor = blocks_side_by_side() * slabs() * slab_cycles() * kTensorCost *
                          (!shape_.is_splitting()               ? 1
                           : shape_.schedule == Schedule::kSolo ? kSoloSplitterTensorCost
                                                                : kSplitterTensorCost);
    const double splitter = kSplitterCyclesPerColumn * shape_.tile_n /
                            shape_.consumer_warpgroups() *
                            (plan_.b.is_phased ? 1 + kPhasedSplitterCost : 1);
    const double promotion = kPromotionCycles + kPromotionCyclesPerColumn * shape_.tile_n +
                             (shape_.splits_float32() ? kSplitCycles : 0) +
                             (plan_.a.is_phased ? kPhasedCycles : 0) +
                             (shape_.is_splitting() ? splitter : 0);
    const double gated = slab_cycles() + kGatedCycles;
    const double one_warp = shape_.promotes()   ? slab_cycles() + promotion
                            : shape_.is_gated() ? gated
                            : transposes_a()    ? slab_cycles() + kTransposingCycles
                                                : kStageCycles;
    const double intake = blocks_side_by_side() * (a_.intake_cycles + b_.intake_cycles) *
                          (plan_.cluster.n > plan_.cluster.m ? 1 + kSharedRowsCost : 1);
    const double l2 = (a_.l2_bytes + b_.l2_bytes) * plan_.blocks / device_.sms /
                      (multicasts ? kL2BytesInCluster : kL2Bytes);
    // The first lap of the ring does not wait for stages to come free.
    const double waiting_share = std::max(1 - plan_.shared.stages / stages, 0.0);
    const double latency = (kLoadLatencyCycles + (multicasts ? kMulticastLatencyCycles : 0)) *
                           waiting_share / (plan_.shared.stages - 1);

    const double gated_store =
        problem_.gate.gated_a ? blocks_side_by_side() * plan_.a_stage.bytes() /
                                    kGatedStoreBytesPerCycle / ceil_div(problem_.n, shape_.tile_n)
                              : 0;
    const double gated_tensor = tensor * kGatedTensorCost +
                                blocks_side_by_side() * slabs() * kGatedCyclesPerSlab +
                                (multicasts ? kGatedMulticastCycles : 0);
    return slowest_overlapping(shape_.is_gated() ? gated_tensor : tensor, one_warp,
                               slowest(intake, l2, latency)) +
           gated_store;
  }

  // `columns` counts those of all the warp's slabs.
  double epilogue_cycles(double columns) const {
    if (plan_.finishes_lightly(epilogue_)) {
      const double affine = epilogue_.is_identity ? 0 : kAffineCyclesPerColumn;
      if (plan_.store == Store::kTma)
        return columns * (result_size() * kLightCyclesPerByte + affine);
      return kStreamCycles * std::ceil(columns / shape_.tile_n) +
             columns * (result_size() * kStreamCyclesPerByte + kStreamCyclesPerColumn + affine);
    }
    const double drain =
        kDrainCyclesPerColumn + (problem_.out.column_stride > 1 ? kScatterCyclesPerColumn : 0);
    const double store = kFullCyclesPerColumn + (plan_.store == Store::kTma ? 0 : drain);
    const double activation =
        problem_.activation > Activation::kRelu ? kSmoothActivationCyclesPerColumn : 0;
    return columns / shape_.fragment_columns() *
               (kPieceCycles + kTermCycles * epilogue_.term_count) +
           columns * (store * (problem_.preactivation ? 2 : 1) + activation);
  }

  double finish_cycles(bool is_partial) const {
    const int own_slabs =
        std::min(slabs() / shape_.warpgroups_per_tile(), ceil_div(problem_.m, kWarpgroupRows));
    const int pieces =
        own_slabs * ceil_div(std::min(shape_.tile_n, problem_.n), shape_.fragment_columns());
    const double columns = ceil_div(pieces, plan_.cluster.k) * shape_.fragment_columns();
    const int warps =
        std::min(4 * shape_.warpgroups_per_tile(), ceil_div(problem_.m, kFragmentRows));
    const double issue =
        (is_partial ? columns * kPartialCyclesPerColumn : epilogue_cycles(columns)) *
        (1 + kPairedEpilogueCost * (ceil_div(warps, 4) - 1));
    const double unbuffered =
        columns * kFragmentRows * result_size() - plan_.shared.panels * plan_.shared.panel_bytes;
    return kTileCycles +
           slowest(issue, warps * std::max(unbuffered, 0.0) / kUnbufferedBytesPerCycle);
  }

  // Also counts stores of less than a cache line, which L2 handles twice.
  double repeated_bytes() const {
    const double result =
        static_cast<double>(problem_.batches()) * problem_.m * problem_.n * result_size();
    const bool is_narrow = shape_.fragment_columns() * result_size() < kLineBytes;

    return a_.reread_bytes + b_.reread_bytes +
           result * ((is_narrow && !streams() ? kNarrowStoreCost : 0) +
                     (blocks_side_by_side() > 1 ? kCrowdedStoreCost : 0));
  }

  double energy_cycles() const {
    const double tiles =
        static_cast<double>(plan_.grid.tiles()) * plan_.cluster.tiles() / device_.sms;
    const double tensor = shape_.arithmetic == Arithmetic::kInt8 || shape_.is_truncating()
                              ? kInt8TensorEnergy
                              : kTensorEnergy;
    const double stage = slabs() * (tensor * slab_cycles() + kSlabEnergy) +
                         kLoadEnergyPerByte * (a_.l2_bytes + b_.l2_bytes);
    const double result = kResultEnergyPerByte * shape_.tile_m * shape_.tile_n * result_size();
    return tiles * (plan_.grid.k_blocks * stage + result);
  }

  const Problem& problem_;
  const Plan& plan_;
  const KernelShape& shape_;
  const Device& device_;
  EpilogueParams epilogue_;
  Traffic a_;
  Traffic b_;
};

}  // namespace

double hopper_kernel_us(const Problem& problem, const Plan& plan, const Device& device) {
  return Estimate(problem, plan, device).microseconds();
}

}  // namespace cutlass_ext::runtime
