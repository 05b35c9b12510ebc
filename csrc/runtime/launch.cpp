#include "runtime/launch.h"

#include <algorithm>
#include <bit>

#include "cutlass_ext/gemm/direct/params.h"
#include "cutlass_ext/gemm/thin/params.h"
#include "kernels/entries.h"

namespace cutlass_ext::runtime {
namespace {

constexpr int kSplitsPerReducingWarp = 4;  // Their loads are in flight together.

KernelShape fragment_shape(Arithmetic arithmetic) {
  return {arithmetic, Schedule::kDirect, kFragmentRows, kNarrowFragment};
}

direct::Teams teams_of(int size, int warp_bytes) {
  return {std::countr_zero(static_cast<unsigned>(size)), warp_bytes};
}

LaunchShape warps_shape(int blocks, int warps, const direct::Teams& teams) {
  return {dim3(blocks), warps * kWarpSize, warps * teams.warp_bytes};
}

direct::Params direct_params(const Problem& problem, const KernelShape& shape) {
  direct::Params params;
  const BatchCoord last_batch{problem.outer_batches - 1, problem.inner_batches - 1};
  params.a = {problem.operand_a(), shape.tile_m, last_batch};
  params.b = {problem.operand_b(), shape.tile_n, last_batch};

  params.k = problem.k;
  params.epilogue = EpilogueParams(problem);
  return params;
}

void launch_direct(const Problem& problem, const Plan& plan, void* partials, const Queue& queue) {
  direct::Params params = direct_params(problem, plan.shape());
  params.teams = teams_of(plan.team_size, plan.warp_bytes);
  params.scheduler = {plan.grid, plan.order};
  params.partials = partials;
  queue.launch(kernels::gemm_entry(plan.kernel), warps_shape(plan.blocks, plan.warps, params.teams),
               &params);
}

void launch_thin(const Problem& problem, const Plan& plan, const EpilogueParams& epilogue,
                 void* partials, const Queue& queue) {
  const thin::Params params{problem.a,
                            problem.b,
                            problem.k,
                            std::countr_zero(static_cast<unsigned>(plan.team_size)),
                            plan.a.major == Major::kDepth,
                            {plan.grid, plan.order},
                            partials,
                            epilogue};
  queue.launch(kernels::gemm_entry(plan.kernel), {dim3(plan.blocks), plan.warps * kWarpSize},
               &params);
}

void launch_reduction(const Plan& plan, const EpilogueParams& epilogue, void* partials,
                      const Queue& queue) {
  const KernelShape& shape = plan.shape();
  const int across = ceil_div(std::min(shape.tile_n * plan.cluster.n, epilogue.n), kNarrowFragment);
  const int down = ceil_div(std::min(shape.tile_m * plan.cluster.m, epilogue.m), kFragmentRows);
  const auto wanted = static_cast<unsigned>(ceil_div(plan.order.splits, kSplitsPerReducingWarp));
  const int team_size = std::min(static_cast<int>(std::bit_ceil(wanted)), direct::kMaxWarps);
  const int warps = team_size > 1 ? team_size : 2;
  const direct::ReductionParams params{
      {plan.grid, plan.order},
      shape.sum_rows(),
      shape.sum_columns(),
      plan.cluster.m,
      plan.cluster.n,
      FastDivisor(across),
      FastDivisor(down),
      teams_of(team_size, direct::Teams::bytes_per_warp(fragment_shape(shape.arithmetic), 0)),
      partials,
      epilogue};
  const int blocks =
      ceil_div(static_cast<int>(plan.split_tiles()) * across * down * team_size, warps);
  queue.launch(kernels::reduction_entry(shape.arithmetic), warps_shape(blocks, warps, params.teams),
               &params);
}

void launch_repair(const Problem& problem, const RepairFlags& flags, const Queue& queue) {
  const KernelShape shape = fragment_shape(Arithmetic::kFloat32);
  const TileGrid grid{flags.rows, flags.columns, problem.outer_batches, problem.inner_batches,
                      ceil_div(problem.k, shape.tile_k())};
  const int tiles = static_cast<int>(grid.tiles());
  direct::Params params = direct_params(problem, shape);
  params.teams = teams_of(
      direct::kMaxWarps,
      direct::Teams::bytes_per_warp(shape, 2 * (params.a.stage_bytes + params.b.stage_bytes)));
  params.scheduler = {grid, {.whole_tiles = tiles}};
  params.flags = flags;
  // An odd count spreads a column of flagged tiles over all blocks.
  const int blocks = std::min(tiles, (queue.device().sms - 1) | 1);
  queue.launch(kernels::repair_entry(), warps_shape(blocks, direct::kMaxWarps, params.teams),
               &params);
}

}  // namespace

void launch(const Problem& problem, const Plan& plan, char* scratch, const Queue& queue) {
  const Problem oriented = plan.transposed ? problem.transposed() : problem;
  char* partials = scratch + plan.a.scratch_bytes + plan.b.scratch_bytes;
  EpilogueParams epilogue(oriented);
  if (plan.repair_flag_bytes > 0) {
    epilogue.repair = RepairFlags::of(oriented, partials + plan.partial_bytes());
  }
  if (plan.shape().is_hopper()) {
    launch_hopper(oriented, plan, epilogue, scratch, partials, queue);
  } else if (plan.shape().schedule == Schedule::kThin) {
    launch_thin(oriented, plan, epilogue, partials, queue);
  } else {
    launch_direct(oriented, plan, partials, queue);
  }
  if (plan.order.splits > 1) launch_reduction(plan, epilogue, partials, queue);
  if (plan.repair_flag_bytes > 0) launch_repair(oriented, epilogue.repair, queue);
}

}  // namespace cutlass_ext::runtime
