// The plans of the Hopper kernel: clusters, splits, tile orders and buffers.
#include <algorithm>
#include <bit>

#include "runtime/candidates.h"
#include "runtime/cost_model.h"

namespace cutlass_ext::runtime {
namespace {

using hopper::ClusterShape;

constexpr int kMaxPanels = 8;
constexpr int kNarrowestOverlappingTile = 96;

// Eight blocks that share operands gain next to nothing over four.
constexpr ClusterShape kClusters[] = {{1, 1, 1}, {2, 1, 1}, {1, 2, 1}, {2, 2, 1}, {4, 1, 1},
                                      {1, 4, 1}, {1, 1, 2}, {1, 1, 3}, {1, 1, 4}, {1, 1, 6},
                                      {1, 1, 8}, {2, 1, 2}, {1, 2, 2}, {2, 1, 4}, {1, 2, 4}};

bool can_store_by_tma(const Problem& problem) {
  if (problem.widens_a())
    return size_of(problem.out.dtype) == 2 && can_store_by_tma(problem.transposed());
  const auto is_aligned = [&](const TensorView& view) {
    return !view || Operand{view, problem.m, problem.n}.is_aligned(Major::kDepth);
  };
  return is_aligned(problem.out) && is_aligned(problem.preactivation) &&
         int64_t{problem.n} * size_of(problem.out.dtype) % kChunkBytes == 0;
}

// The gated kernel reads everything in place, and along its rows. Its mask has two words a row.
bool can_gate(const Problem& problem, const Plan& plan) {
  const auto is_aligned = [&](const TensorView& view) {
    return !view || Operand{view, problem.m, problem.k}.is_aligned(Major::kRows);
  };
  return is_aligned(problem.a) && is_aligned(problem.gate.gated_a) &&
         plan.a.major == Major::kRows && plan.b.major == Major::kRows &&
         plan.b.repack == Repack::kNo && problem.batches() == 1 &&
         int64_t{problem.m} * size_of(problem.a.dtype) % kChunkBytes == 0 &&
         !plan.is_shallow(problem) && problem.m <= kMaxExtent / 2;
}

bool can_widen(const Problem& problem, const Plan& plan) {
  const Operand groups{problem.groups, problem.m, ceil_div(problem.k, kGroupDepth)};
  return !plan.is_shallow(problem) && (!problem.groups || groups.is_aligned(Major::kRows));
}

// Drops the copy of a misaligned float32 operand, if each phase has a line and all the matrices of
// a batch are misaligned alike.
bool read_in_phases(const Operand& operand, OperandPlan& plan) {
  if (plan.repack != Repack::kMisaligned || operand.line_count(plan.major) < hopper::kPhases ||
      (operand.view.outer_stride | operand.view.inner_stride) % hopper::kPhases != 0)
    return false;
  plan = {.major = plan.major, .is_phased = true};
  return true;
}

}  // namespace

void Enumerator::add_hopper() {
  if (!plan_operands() || (shape().is_gated() && !can_gate(problem_, plan_))) return;
  if (shape().is_widening() && !can_widen(problem_, plan_)) return;
  if (shape().reads_planes()) plan_.repair_flag_bytes = RepairFlags::bytes_for(problem_);
  add_hopper_stores();
  if (!shape().splits_float32()) return;
  if (read_in_phases(problem_.operand_a(), plan_.a)) add_hopper_stores();
  if (read_in_phases(problem_.operand_b(), plan_.b)) add_hopper_stores();
}

void Enumerator::add_hopper_stores() {
  const bool has_tma = can_store_by_tma(problem_);
  plan_.overlap = 0;
  plan_.store = has_tma ? Store::kTma : Store::kPanels;
  add_hopper_clusters();
  if ((has_tma && !splits_sectors(problem_)) || !is_light_ || shape().is_gated() ||
      shape().is_widening() || problem_.relu_mask)
    return;
  plan_.store = Store::kStream;
  add_hopper_clusters();
  // Repair flags stand for fixed columns.
  if (!shape().reads_planes() && overlap_tiles(kNarrowestOverlappingTile)) add_hopper_clusters();
}

void Enumerator::add_hopper_clusters() {
  using hopper::StageLayout;
  plan_.b_stage = plan_.b.is_phased ? StageLayout::phased(plan_.b.major, shape().tile_n)
                                    : StageLayout::of_b(shape(), plan_.b.major);
  for (const ClusterShape& cluster : kClusters) {
    if (shape().is_widening() && cluster.tiles() > 1) continue;
    cover(cluster);
    plan_.a_stage = plan_.a.is_phased
                        ? StageLayout::phased(plan_.a.major, shape().tile_m)
                        : StageLayout::of_a(shape(), plan_.a.major, problem_, cluster.n);
    if (problem_.m <= (cluster.m - 1) * shape().tile_m ||
        problem_.n <= (cluster.n - 1) * shape().tile_n || !plan_.a_stage.divides_among(cluster.n) ||
        !plan_.b_stage.divides_among(cluster.m) ||
        (cluster.k > 1 && (!shape().can_share_tiles() || plan_.store == Store::kStream)) ||
        (cluster.blocks() > 1 && plan_.is_shallow(problem_))) {
      continue;
    }
    for (int blocks = 1;
         blocks <= (shape().shares_multiprocessor() ? device_.hopper_blocks_per_sm : 1); ++blocks) {
      plan_.blocks_per_sm = blocks;
      add_hopper_splits();
    }
  }
}

// Only the tiles of the last, partial wave are split, to fill that wave.
void Enumerator::add_hopper_splits() {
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
    if (problem_.gate.row_sums) {
      const int pieces = plan_.pieces_of_k();
      plan_.row_sum_bytes = pieces == 1 ? 0 : int64_t{pieces} * problem_.m * int64_t{sizeof(float)};
    }
    tiles > wave ? add_hopper_buffers() : add_one_wave_orders();
  };
  add(parts > 1 ? 0 : tiles, 1);
  const int tail = tiles % wave;
  // A last, short item would leave one of two alternating warpgroups idle.
  if (!can_split() || shape().schedule == Schedule::kPingpong) return;
  // Every row's sum must have the same number of pieces.
  if (shape().is_gated() && tiles > wave) return;
  if (problem_.relu_mask) return;  // The reduction kernel writes no masks.
  const int most_rounds = parts > 1 || plan_.cluster.blocks() > 2 ? 1 : kMostSplitRounds;
  for_each_split(tail, wave, plan_.grid.k_blocks / (2 * parts), most_rounds,
                 [&](int splits, int rounds) {
                   add(tiles - tail, splits);
                   if (rounds == 1 && splits > 3) add(tiles - tail, splits / 2);
                 });
}

// Within one wave the order only decides which operand neighbouring clusters share. That should
// be one that the blocks of a cluster do not share already.
void Enumerator::add_one_wave_orders() {
  const bool has_choice = plan_.grid.rows > 1 && plan_.grid.columns > 1;
  plan_.order.band_rows = 1;
  if (!has_choice || plan_.cluster.m >= plan_.cluster.n) add_hopper_buffers();
  plan_.order.band_rows = plan_.grid.rows;
  if (has_choice && plan_.cluster.n >= plan_.cluster.m) add_hopper_buffers();
}

// Room for a whole tile of results lets the stores drain during the next tile, but costs stages.
void Enumerator::add_hopper_buffers() {
  const int result_bytes = size_of(problem_.out.dtype);
  const int64_t rounds = ceil_div(plan_.items(), plan_.clusters());
  const int pieces = plan_.order.whole_tiles > 0 ? 1 : plan_.pieces_of_k();
  const int useful_stages = static_cast<int>(
      std::clamp<int64_t>(rounds * ceil_div(plan_.grid.k_blocks, pieces), 2, hopper::kMaxStages));
  const bool has_tma = plan_.store == Store::kTma;
  const int panel_bytes =
      plan_.store == Store::kStream
          ? row_stream_bytes(shape().tile_n, result_bytes)
          : kFragmentRows * std::min(kLineBytes, shape().fragment_columns() * result_bytes);
  const auto layout = [&](int panels) {
    return hopper::SharedLayout::of(
        shape(), plan_.a_stage, plan_.b_stage, plan_.side_bytes(problem_), panel_bytes, panels,
        plan_.cluster.k, useful_stages, device_.shared_budget(plan_.blocks_per_sm));
  };
  const int warp_result_bytes =
      shape().tile_m * shape().tile_n * result_bytes / (4 * shape().warpgroups_per_tile());
  const int wanted = ceil_div(warp_result_bytes, panel_bytes);
  const int fewest = has_tma ? 2 : 1;
  const int most = has_tma
                       ? std::clamp(static_cast<int>(std::bit_ceil(static_cast<unsigned>(wanted))),
                                    fewest, kMaxPanels)
                       : 1;
  int stages = 1;
  for (int panels = most; panels >= fewest; panels /= 2) {
    plan_.shared = layout(panels);
    if (plan_.shared.stages <= stages ||
        plan_.shared.stages <
            std::min({useful_stages, panels > fewest ? 4 : 3, 2 * plan_.grid.k_blocks}) ||
        plan_.shared.bytes() > device_.shared_budget(plan_.blocks_per_sm)) {
      continue;
    }
    stages = plan_.stages = plan_.shared.stages;
    emit();
    if (stages > 5) return;
  }
}

}  // namespace cutlass_ext::runtime
