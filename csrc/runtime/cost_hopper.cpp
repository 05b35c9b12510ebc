// The Hopper kernel's part of the cost model.
#include <algorithm>

#include "cutlass_ext/epilogue/params.h"
#include "runtime/cost_model.h"

namespace cutlass_ext::runtime {
namespace {

// Once a launch.
constexpr double kLaunchUs = 1.11;
constexpr double kLateStartUs = 0.385;  // If the blocks cannot start beside the previous kernel's.
constexpr double kClusterUs = 0.0174;
constexpr double kCrowdedUs = 0.248;
constexpr double kUsPerBlock = 0.000625;
constexpr double kClearUsPerStage = 0.00926;
constexpr double kExchangeUs = 0.064;
constexpr double kExchangeUsPerPart = 0.114;
constexpr double kExchangeBytesPerUs = 31400;

// For each stage.
constexpr double kStageCycles = 193;
constexpr double kBoxCycles = 8.94;
constexpr double kLoadLatencyCycles = 1900;
constexpr double kMulticastLatencyCycles = 114;
constexpr double kSmBytesPerCycle = 95.2;
constexpr double kLineCycles = 0.161;
constexpr double kOverhangingLineCycles = 1.24;  // Of a line that runs past the end of K.
constexpr double kL2BytesPerCyclePerSm = 45.4;
constexpr double kSplitCycles = 451;
constexpr double kRowMajorSplitCycles = 9.11;
constexpr double kPromotionCycles = 120;
constexpr double kPromotionCyclesPerColumn = 2.02;
constexpr double kTensorCost = 1.1;

// Surcharges, as shares.
constexpr double kMulticastCost = 0.0571;  // On a byte that several blocks receive.
constexpr double kUncoalescedCost =
    0.0618;                                // On a byte that a block in a cluster loads for itself.
constexpr double kStraddlingCost = 0.243;  // Where lines do not start on cache lines.
constexpr double kRereadCost = 0.984;      // On memory that both halves of L2 must hold.
constexpr double kApartCost = 0.204;
constexpr double kApartRereadCost = 1.14;
constexpr double kNarrowStoreCost = 0.233;
constexpr double kRaggedTileCost = 0.0658;
constexpr double kCrowdingCost = 0.438;        // Two blocks can land on one multiprocessor.
constexpr double kLoneWarpgroupCost = 0.0182;  // No second warpgroup fills the gaps.
constexpr double kPromotingCost = 0.0148;
constexpr double kPairedEpilogueCost = 0.574;  // Two warps share each scheduler.

// A warp's epilogue.
constexpr double kTileCycles = 558;
constexpr double kLightCyclesPerByte = 1.53;  // Of a row.
constexpr double kAffineCyclesPerColumn = 4.36;
constexpr double kPieceCycles = 523;
constexpr double kFullCyclesPerColumn = 6.53;
constexpr double kTermCycles = 297;
constexpr double kSmoothActivationCyclesPerColumn = 9;
constexpr double kDrainCyclesPerColumn = 1.44;
constexpr double kScatterCyclesPerColumn = 3.21;
constexpr double kPartialCyclesPerColumn = 3;
constexpr double kStoreBytesPerCycle = 17.5;  // Of what the result buffers cannot hold.
constexpr double kUnhiddenShare = 1.08;       // Of an epilogue beside another block's main loop.
constexpr double kAlternatingShare = 0.886;   // Of the epilogues of two alternating warpgroups.

// Under a power limit time is energy, here in cycles of one multiprocessor.
constexpr double kTensorEnergy = 0.125;
constexpr double kInt8TensorEnergy = 0.208;
constexpr double kSharedEnergyPerByte = 0.000531;
constexpr double kL2EnergyPerByte = 0.000923;
constexpr double kMemoryEnergy = 0.697;
constexpr double kResultEnergyPerByte = 0.0289;

// What one operand costs a stage.
struct Traffic {
  double intake_cycles;  // Of the fullest tile.
  double l2_bytes;       // Of an average tile.
  double reread_bytes;   // In all, of the whole operand.
};

class Estimate {
 public:
  Estimate(const Problem& problem, const Plan& plan, const Device& device)
      : problem_(problem), plan_(plan), shape_(plan.shape()), device_(device) {}

  double microseconds() const {
    const int clusters = plan_.blocks / plan_.cluster.blocks();
    const double whole_rounds = ceil_div(plan_.order.whole_tiles, clusters);
    const double split_rounds = plan_.split_tiles() > 0 ? 1 : 0;
    const int piece = ceil_div(plan_.grid.k_blocks, plan_.order.splits * plan_.order.parts);
    const double stages = whole_rounds * plan_.grid.k_blocks + split_rounds * piece;
    const double loops = stages * stage_cycles(stages);
    const double finishes = (whole_rounds + split_rounds - 1) * finish_cycles(false);
    const double busy = shape_.schedule == Schedule::kPingpong
                            ? slowest(loops, finishes * kAlternatingShare)
                            : loops + finishes * (plan_.blocks > device_.sms ? kUnhiddenShare : 1);
    const double memory =
        memory_us(problem_, plan_, device_) +
        (a_.reread_bytes + b_.reread_bytes + rewritten_bytes()) / device_.memory_bytes_per_us;
    const double energy = energy_cycles() / kCyclesPerUs + kMemoryEnergy * memory;
    return launch_us() + finish_cycles(plan_.order.splits > 1) / kCyclesPerUs +
           slowest(slowest_overlapping(busy / kCyclesPerUs, energy), memory);
  }

 private:
  Traffic traffic(const Operand& operand, const OperandPlan& copy, int tile_rows, int sharers,
                  int tiles, int readers, bool neighbours_share) const {
    const bool along_depth = copy.major == Major::kDepth;
    const bool is_in_place = copy.repack == Repack::kNo;
    const int64_t pitch = operand.lines(copy.major).row_stride * shape_.element_bytes();
    const bool straddles =
        (is_in_place && pitch % kLineBytes != 0 && pitch > kLineBytes) ||
        (!along_depth && tile_rows % shape_.tile_k() != 0 && operand.rows > tile_rows);
    const int depth = std::min(problem_.k, shape_.tile_k());
    const int rows = std::min(tile_rows, operand.rows);
    const double row_bytes =
        depth * (copy.repack == Repack::kSplit ? 2 * kFloat32Planes : shape_.element_bytes());
    const double surcharge = 1 + (straddles ? kStraddlingCost : 0);
    const double lines = along_depth ? rows : ceil_div(rows, shape_.tile_k()) * depth;
    const bool overhangs = is_in_place && problem_.k > depth && problem_.k % depth != 0;
    const double in_cluster = sharers > 1 ? kMulticastCost
                                          : (plan_.cluster.tiles() > 1 ? kUncoalescedCost : 0) +
                                                (neighbours_share ? 0 : kApartCost);
    return {
        rows * row_bytes * surcharge * (1 + in_cluster) / kSmBytesPerCycle +
            lines * (kLineCycles + (overhangs ? kOverhangingLineCycles / plan_.grid.k_blocks : 0)),
        row_bytes * surcharge * operand.rows / (tiles * sharers),
        row_bytes * operand.rows * plan_.grid.k_blocks * static_cast<double>(problem_.batches()) *
            (1 - 1.0 / readers) * (neighbours_share ? kRereadCost : kApartRereadCost)};
  }

  // Stores that fill only part of a cache line make L2 handle it twice.
  double rewritten_bytes() const {
    const int size = size_of(problem_.out.dtype);
    const double bytes = static_cast<double>(problem_.batches()) * problem_.m * problem_.n * size;
    const bool is_aligned = problem_.out.row_stride * size % kLineBytes == 0;
    const int run = shape_.fragment_columns() * size;
    return bytes *
           ((run < kLineBytes ? kNarrowStoreCost : 0) +
            (is_aligned ? 0
                        : kRaggedTileCost * kLineBytes / (shape_.tile_n * plan_.cluster.n * size)));
  }

  // How many blocks share a multiprocessor.
  double sharing() const {
    const int size = plan_.cluster.blocks();
    if (plan_.blocks > device_.resident_clusters.at(size) * size) return 2;
    return plan_.blocks_per_sm > 1 && 2 * plan_.blocks > device_.sms ? 1 + kCrowdingCost : 1;
  }

  double launch_us() const {
    double us = kLaunchUs + kUsPerBlock * plan_.blocks + (sharing() > 1 ? kCrowdedUs : 0);
    if (!plan_.starts_early(device_.sms))
      us += kLateStartUs + (plan_.cluster.tiles() > 1 ? kClusterUs : 0);
    if (plan_.is_shallow(problem_)) us += kClearUsPerStage * plan_.shared.stages;
    if (plan_.cluster.k > 1) {
      const int rows = std::min(round_up(problem_.m, kFragmentRows), shape_.tile_m);
      us += kExchangeUs + kExchangeUsPerPart * plan_.cluster.k +
            rows * shape_.tile_n * shape_.sum_bytes() / kExchangeBytesPerUs;
    }
    return us;
  }

  int slabs() const { return shape_.tile_m / kWarpgroupRows; }

  // A stage's instructions for 64 rows. Narrow ones wait for `a` to come from shared memory.
  double slab_cycles() const {
    const double width = shape_.tile_n;
    return shape_.splits_float32() ? 6 * width : std::max(2 * width, kWarpgroupRows + width);
  }

  double stage_cycles(double stages) const {
    const bool promotes = shape_.promotes();
    const bool is_lone = shape_.schedule != Schedule::kCooperative;
    const double tensor =
        slabs() * slab_cycles() * sharing() *
        (kTensorCost + (is_lone ? kLoneWarpgroupCost : 0) + (promotes ? kPromotingCost : 0));
    double serial =
        promotes ? slab_cycles() + kPromotionCycles + kPromotionCyclesPerColumn * shape_.tile_n
                 : kStageCycles + kBoxCycles * std::max(plan_.a_stage.boxes, plan_.b_stage.boxes);
    if (shape_.splits_float32()) {
      serial += kSplitCycles + (plan_.a.major == Major::kRows ? kRowMajorSplitCycles : 0);
    }
    const double intake = sharing() * (a_.intake_cycles + b_.intake_cycles);
    const double l2 =
        (a_.l2_bytes + b_.l2_bytes) * plan_.blocks / (kL2BytesPerCyclePerSm * device_.sms);
    // The first lap of the ring does not wait for stages to come free.
    const double waiting = std::max(1 - plan_.shared.stages / stages, 0.0);
    const double latency =
        waiting * (kLoadLatencyCycles + (plan_.cluster.tiles() > 1 ? kMulticastLatencyCycles : 0));
    return slowest_overlapping(tensor, serial,
                               slowest(intake, l2, latency / (plan_.shared.stages - 1)));
  }

  // `columns` counts those of all the warp's slabs.
  double epilogue_cycles(double columns) const {
    if (plan_.finishes_lightly(epilogue_)) {
      return columns * (size_of(problem_.out.dtype) * kLightCyclesPerByte +
                        (epilogue_.is_identity ? 0 : kAffineCyclesPerColumn));
    }
    double store = kFullCyclesPerColumn;
    if (!plan_.stores_by_tma)
      store +=
          kDrainCyclesPerColumn + (problem_.out.column_stride > 1 ? kScatterCyclesPerColumn : 0);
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
    const bool is_paired = shape_.schedule == Schedule::kCooperative && problem_.m > kWarpgroupRows;
    const double issue =
        (is_partial ? columns * kPartialCyclesPerColumn : epilogue_cycles(columns)) *
        (is_paired ? 1 + kPairedEpilogueCost : 1);
    const int warps =
        std::min(4 * shape_.warpgroups_per_tile(), ceil_div(problem_.m, kFragmentRows));
    const double unbuffered = columns * kFragmentRows * size_of(problem_.out.dtype) -
                              plan_.shared.panels * plan_.shared.panel_bytes;
    return kTileCycles + slowest(issue, warps * std::max(unbuffered, 0.0) / kStoreBytesPerCycle);
  }

  double energy_cycles() const {
    const double tiles =
        static_cast<double>(plan_.grid.tiles()) * plan_.cluster.tiles() / device_.sms;
    const double shared_lines =
        slabs() * ((shape_.splits_float32() ? 3 : 1) * shape_.tile_n + kWarpgroupRows);
    const double tensor =
        shape_.arithmetic == Arithmetic::kInt8 ? kInt8TensorEnergy : kTensorEnergy;
    const double stage =
        tensor * slabs() * slab_cycles() +
        kSharedEnergyPerByte * (shared_lines * kLineBytes + plan_.shared.stage_bytes) +
        kL2EnergyPerByte * (a_.l2_bytes + b_.l2_bytes);
    return tiles * (plan_.grid.k_blocks * stage + kResultEnergyPerByte * shape_.tile_m *
                                                      shape_.tile_n * size_of(problem_.out.dtype));
  }

  const Problem& problem_;
  const Plan& plan_;
  const KernelShape& shape_;
  const Device& device_;
  const EpilogueParams epilogue_{problem_};
  const Traffic a_ =
      traffic(problem_.operand_a(), plan_.a, shape_.tile_m, plan_.cluster.n,
              plan_.grid.rows* plan_.cluster.m, plan_.grid.columns, plan_.order.band_rows == 1);
  const Traffic b_ =
      traffic(problem_.operand_b(), plan_.b, shape_.tile_n, plan_.cluster.m,
              plan_.grid.columns* plan_.cluster.n, plan_.grid.rows, plan_.order.band_rows > 1);
};

}  // namespace

double hopper_kernel_us(const Problem& problem, const Plan& plan, const Device& device) {
  return Estimate(problem, plan, device).microseconds();
}

}  // namespace cutlass_ext::runtime
