// Lists the ways in which the table's kernels can run a problem.
#include <algorithm>
#include <bit>
#include <cmath>

#include "cutlass_ext/gemm/direct/params.h"
#include "cutlass_ext/gemm/thin/params.h"
#include "runtime/cost_model.h"
#include "runtime/planner.h"

namespace cutlass_ext::runtime {
namespace {

using hopper::ClusterShape;

constexpr int kScratchAlignment = 1024;
constexpr int kDeepestInt32Sum = INT32_MAX / (128 * 128);
constexpr int kMaxPanels = 8;
constexpr int kResidentDirectWarps = 16;  // What the registers of a multiprocessor allow.

// Four blocks that share an operand leave too many multiprocessors over, unless they share both.
constexpr ClusterShape kClusters[] = {{1, 1, 1}, {2, 1, 1}, {1, 2, 1}, {2, 2, 1}, {1, 1, 2},
                                      {1, 1, 3}, {1, 1, 4}, {1, 1, 6}, {1, 1, 8}, {2, 1, 2},
                                      {1, 2, 2}, {2, 1, 4}, {1, 2, 4}};

Arithmetic arithmetic_of(const Problem& problem) {
  switch (problem.a.dtype) {
    case DType::kFloat16:
      return Arithmetic::kFloat16;
    case DType::kBFloat16:
      return Arithmetic::kBFloat16;
    case DType::kFloat32:
      return problem.tf32 ? Arithmetic::kTf32 : Arithmetic::kFloat32;
    case DType::kInt8:
      return problem.k > kDeepestInt32Sum && problem.out.dtype != DType::kInt32
                 ? Arithmetic::kInt8Wide
                 : Arithmetic::kInt8;
    default:
      return Arithmetic::kFp8;
  }
}

// How the Hopper kernel gets at an operand.
OperandPlan plan_operand(const Operand& operand, bool is_b, const Problem& problem,
                         const KernelShape& shape) {
  const bool reads_any_major = shape.element_bytes() == 2 || shape.splits_float32();
  const std::optional<Major> major = operand.major();
  OperandPlan plan;
  if (is_b && shape.splits_float32()) {
    plan = {Major::kRows, Repack::kSplit};
  } else if (operand.is_aligned(Major::kDepth)) {
    return {Major::kDepth};
  } else if (reads_any_major && operand.is_aligned(Major::kRows)) {
    return {Major::kRows};
  } else if (!major) {
    // A line that repeats is copied once.
    const bool repeats_along_k = reads_any_major && operand.view.column_stride == 0;
    plan = {repeats_along_k ? Major::kRows : Major::kDepth, Repack::kStrided};
  } else if (reads_any_major || major == Major::kDepth) {
    plan = {*major, Repack::kMisaligned};
  } else {
    plan = {Major::kDepth, Repack::kNotDepthMajor};
  }
  plan.scratch_bytes = round_up(plan.packing(operand, problem).bytes(), kScratchAlignment);
  return plan;
}

// A large copy of what an operand broadcasts is never worth its memory.
bool is_expanded(const Operand& operand, const OperandPlan& plan) {
  constexpr int64_t kSmallCopyBytes = 16 << 20;
  const TensorView lines = operand.lines(plan.major);
  const bool repeats =
      (lines.column_stride == 0 && operand.line_length(plan.major) > 1 && lines.row_stride != 0) ||
      (plan.repack == Repack::kSplit && (lines.row_stride == 0 || lines.column_stride == 0) &&
       std::min(operand.rows, operand.depth) > 1);
  return repeats && plan.scratch_bytes > kSmallCopyBytes;
}

bool can_store_by_tma(const Problem& problem) {
  const auto is_aligned = [&](const TensorView& view) {
    return !view || Operand{view, problem.m, problem.n}.is_aligned(Major::kDepth);
  };
  return is_aligned(problem.out) && is_aligned(problem.preactivation) &&
         int64_t{problem.n} * size_of(problem.out.dtype) % kChunkBytes == 0;
}

// Visits the plans of one orientation of the problem, by filling in one Plan step by step.
class Enumerator {
 public:
  Enumerator(const Problem& problem, bool transposed, const Device& device,
             const std::function<void(const Plan&)>& visit)
      : problem_(problem), transposed_(transposed), device_(device), visit_(visit) {}

  void add_kernel(int kernel) {
    plan_ = {};
    plan_.kernel = kernel;
    plan_.transposed = transposed_;
    if (shape().schedule == Schedule::kThin) return add_thin();
    if (shape().schedule == Schedule::kDirect) return add_direct();
    if (!device_.runs_hopper_kernels || problem_.k == 0) return;
    // Only float32 treats its operands differently enough to gain from writing across the grain.
    const bool writes_across = problem_.out.row_stride == 1 && problem_.out.column_stride > 1;
    if (shape().splits_float32() || !writes_across) add_hopper();
  }

 private:
  const KernelShape& shape() const { return plan_.shape(); }

  void emit() {
    plan_.estimated_us = estimate_us(problem_, plan_, device_);
    visit_(plan_);
  }

  void cover(const ClusterShape& cluster) {
    plan_.cluster = cluster;
    plan_.grid = {ceil_div(problem_.m, shape().tile_m * cluster.m),
                  ceil_div(problem_.n, shape().tile_n * cluster.n), problem_.outer_batches,
                  problem_.inner_batches, ceil_div(problem_.k, shape().tile_k())};
  }

  // The reduction kernel's fragments must not straddle tiles.
  bool can_split() const {
    return (shape().tile_m % kFragmentRows == 0 || problem_.m <= shape().tile_m) &&
           (shape().tile_n % kNarrowFragment == 0 || problem_.n <= shape().tile_n);
  }

  // A wave should cover a square of the result, or more rows if they stay in L2 between waves.
  int band_rows(int wave_tiles) const {
    const double height = shape().tile_m * plan_.cluster.m;
    const double width = shape().tile_n * plan_.cluster.n;
    const double square = std::sqrt(wave_tiles * width / height);
    const double cached = static_cast<double>(device_.l2_bytes) / 4 /
                          (height * std::max(plan_.grid.k_blocks, 1) * kLineBytes);
    // With all of b in L2, whole rows of the result are written together.
    if (cached * height >= problem_.n) return 1;
    const int bands =
        std::max(static_cast<int>(std::lround(plan_.grid.rows / std::max(square, cached))), 1);
    return ceil_div(plan_.grid.rows, bands);
  }

  void add_hopper() {
    plan_.a = plan_operand(problem_.operand_a(), false, problem_, shape());
    plan_.b = plan_operand(problem_.operand_b(), true, problem_, shape());
    if (is_expanded(problem_.operand_a(), plan_.a) || is_expanded(problem_.operand_b(), plan_.b))
      return;
    plan_.b_stage = hopper::StageLayout::of_b(shape(), plan_.b.major);
    plan_.stores_by_tma = can_store_by_tma(problem_);
    if (shape().splits_float32()) {
      plan_.repair_flag_bytes = RepairFlags::bytes_for(problem_);
    }
    for (const ClusterShape& cluster : kClusters) {
      cover(cluster);
      plan_.a_stage = hopper::StageLayout::of_a(shape(), plan_.a.major, problem_.m, cluster.n);
      if (problem_.m <= (cluster.m - 1) * shape().tile_m ||
          problem_.n <= (cluster.n - 1) * shape().tile_n ||
          !plan_.a_stage.divides_among(cluster.n) || !plan_.b_stage.divides_among(cluster.m) ||
          (cluster.k > 1 && shape().schedule == Schedule::kPingpong) ||
          (cluster.blocks() > 1 && plan_.is_shallow(problem_))) {
        continue;
      }
      for (int blocks = 1;
           blocks <= (shape().schedule == Schedule::kSolo ? device_.hopper_blocks_per_sm : 1);
           ++blocks) {
        plan_.blocks_per_sm = blocks;
        add_hopper_splits();
      }
    }
  }

  // Only the tiles of the last, partial wave are split, to fill that wave.
  void add_hopper_splits() {
    const int parts = plan_.cluster.k;
    const int wave = device_.resident_clusters.at(plan_.cluster.blocks()) * plan_.blocks_per_sm;
    const int tiles = static_cast<int>(plan_.grid.tiles());
    // Large clusters leave multiprocessors idle, which only a single wave can afford. Over several
    // waves, pairs along N only pay where pairs along M leave a block over, and cannot keep
    // alternating warpgroups fed.
    const bool pairs_along_m = plan_.grid.rows % 2 == 0 || shape().schedule == Schedule::kPingpong;
    const bool needs_one_wave =
        parts > 1 || plan_.cluster.blocks() > 2 || (plan_.cluster.n > 1 && pairs_along_m);
    if (wave == 0 || (needs_one_wave && tiles > wave) || plan_.grid.k_blocks < parts) return;
    const auto add = [&](int whole_tiles, int splits) {
      plan_.order = {band_rows(wave), whole_tiles, splits, parts};
      plan_.blocks =
          static_cast<int>(std::min<int64_t>(plan_.items(), wave)) * plan_.cluster.blocks();
      tiles > wave ? add_hopper_buffers() : add_one_wave_orders();
    };
    add(parts > 1 ? 0 : tiles, 1);
    const int tail = tiles % wave;
    // A last, short item would leave one of two alternating warpgroups idle.
    if (tail == 0 || !can_split() || shape().schedule == Schedule::kPingpong) return;
    const int most = std::min(wave / tail, plan_.grid.k_blocks / (2 * parts));
    if (most > 1) add(tiles - tail, most);
    if (most > 3) add(tiles - tail, most / 2);
  }

  // Within one wave the order only decides which operand neighbouring clusters share. That should
  // be one that the blocks of a cluster do not share already.
  void add_one_wave_orders() {
    const bool has_choice = plan_.grid.rows > 1 && plan_.grid.columns > 1;
    plan_.order.band_rows = 1;
    if (!has_choice || plan_.cluster.m >= plan_.cluster.n) add_hopper_buffers();
    plan_.order.band_rows = plan_.grid.rows;
    if (has_choice && plan_.cluster.n >= plan_.cluster.m) add_hopper_buffers();
  }

  // Room for a whole tile of results lets the stores drain during the next tile, but costs stages.
  void add_hopper_buffers() {
    const int result_bytes = size_of(problem_.out.dtype);
    const int clusters = plan_.blocks / plan_.cluster.blocks();
    const int64_t rounds = ceil_div(plan_.items(), clusters);
    const int pieces = plan_.order.whole_tiles > 0 ? 1 : plan_.order.splits * plan_.order.parts;
    const int useful_stages = static_cast<int>(
        std::clamp<int64_t>(rounds * ceil_div(plan_.grid.k_blocks, pieces), 2, hopper::kMaxStages));
    const auto layout = [&](int panels) {
      return hopper::SharedLayout::of(shape(), plan_.a_stage, plan_.b_stage, result_bytes, panels,
                                      plan_.cluster.k > 1, useful_stages,
                                      device_.shared_budget(plan_.blocks_per_sm));
    };
    const int warp_result_bytes =
        shape().tile_m * shape().tile_n * result_bytes / (4 * shape().warpgroups_per_tile());
    const int wanted = ceil_div(warp_result_bytes, layout(1).panel_bytes);
    const int fewest = plan_.stores_by_tma ? 2 : 1;
    const int most =
        plan_.stores_by_tma
            ? std::clamp(static_cast<int>(std::bit_ceil(static_cast<unsigned>(wanted))), fewest,
                         kMaxPanels)
            : 1;
    int stages = 1;
    for (int panels = most; panels >= fewest; panels /= 2) {
      plan_.shared = layout(panels);
      if (plan_.shared.stages <= stages ||
          plan_.shared.stages < std::min(useful_stages, panels > fewest ? 4 : 3) ||
          plan_.shared.bytes() > device_.shared_budget(plan_.blocks_per_sm)) {
        continue;
      }
      emit();
      stages = plan_.shared.stages;
      if (stages > 5) return;
    }
  }

  void add_direct() {
    cover({});
    plan_.a.major = problem_.operand_a().major().value_or(Major::kDepth);
    plan_.b.major = problem_.operand_b().major().value_or(Major::kDepth);
    const int tiles = static_cast<int>(plan_.grid.tiles());
    const int k_blocks = plan_.grid.k_blocks;
    const int band = band_rows(device_.sms * direct::kMaxWarps);
    for (int team = 1; team <= direct::kMaxWarps && team < 2 * std::max(k_blocks, 1); team *= 2) {
      plan_.team_size = team;
      plan_.order = {band, tiles, 1, 1};
      add_direct_block();
      if (!can_split() || team < direct::kMaxWarps / 2) continue;
      for (const int warps_per_sm : {4, 8, 16}) {
        const int splits =
            std::min(device_.sms * warps_per_sm / team / tiles, ceil_div(k_blocks, team));
        if (splits <= plan_.order.splits) continue;
        plan_.order = {band, 0, splits, 1};
        add_direct_block();
      }
    }
  }

  void add_direct_block() {
    const int element_bytes = shape().element_bytes();
    const int stage_bytes =
        direct::StageLayout::of(plan_.a.major, shape().tile_m, element_bytes).bytes() +
        direct::StageLayout::of(plan_.b.major, shape().tile_n, element_bytes).bytes();
    const int stages = plan_.grid.k_blocks > plan_.order.splits * plan_.team_size ? 2 : 1;
    plan_.shared.stages = stages;
    plan_.warp_bytes = direct::Teams::bytes_per_warp(shape(), stages * stage_bytes);
    const int lone_warps = plan_.items() > int64_t{device_.sms} * kResidentDirectWarps ? 4 : 1;
    plan_.warps = plan_.team_size > 1 ? plan_.team_size : lone_warps;
    plan_.blocks = static_cast<int>(ceil_div(plan_.items() * plan_.team_size, plan_.warps));
    plan_.blocks_per_sm = std::min(
        device_.shared_bytes_per_sm / (plan_.warps * plan_.warp_bytes + kReservedSharedBytes),
        kResidentDirectWarps / plan_.warps);
    if (plan_.blocks_per_sm > 0) emit();
  }

  void add_thin() {
    cover({});
    if (plan_.grid.tiles() > kMaxTiles) return;
    plan_.a.major = problem_.operand_a().major().value_or(Major::kDepth);
    const int tiles = static_cast<int>(plan_.grid.tiles());
    for (int threads = kWarpSize; threads <= thin::kMaxThreads; threads *= 2) {
      plan_.team_size = threads / shape().tile_m;
      plan_.warps = threads / kWarpSize;
      plan_.blocks_per_sm = thin::kResidentThreads / threads;
      const auto add = [&](int whole_tiles, int splits) {
        plan_.order = {1, whole_tiles, splits, 1};
        plan_.blocks = static_cast<int>(plan_.items());
        emit();
      };
      add(tiles, 1);
      if (plan_.team_size >= problem_.k) return;
      const int splits = std::min({device_.sms * plan_.blocks_per_sm / tiles, plan_.grid.k_blocks,
                                   ceil_div(problem_.k, plan_.team_size * thin::kSharedLoads)});
      if (splits > 1 && can_split() && threads >= thin::kMaxThreads / 2) add(0, splits);
    }
  }

  const Problem& problem_;
  bool transposed_;
  const Device& device_;
  const std::function<void(const Plan&)>& visit_;
  Plan plan_;
};

}  // namespace

void for_each_candidate(const Problem& problem, const Device& device,
                        const std::function<void(const Plan&)>& visit) {
  const Arithmetic arithmetic = arithmetic_of(problem);
  for (const bool transposed : {false, true}) {
    const Problem oriented = transposed ? problem.transposed() : problem;
    Enumerator enumerator(oriented, transposed, device, visit);
    for (int kernel = 0; kernel < std::ssize(kernels::kTable); ++kernel) {
      if (kernels::kTable.at(kernel).arithmetic == arithmetic) enumerator.add_kernel(kernel);
    }
  }
}

}  // namespace cutlass_ext::runtime
