#include "runtime/launch.h"

#include <algorithm>
#include <bit>

#include "cutlass_ext/gemm/direct/params.h"
#include "cutlass_ext/gemm/shallow/params.h"
#include "cutlass_ext/gemm/streaming/params.h"
#include "cutlass_ext/gemm/thin/params.h"
#include "cutlass_ext/gemm/tiled/params.h"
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

// The operand's lines where the kernel will read them. Sets up `job` if that is a copy.
MappedTensor locate(const Operand& operand, const OperandPlan& plan, const Problem& problem,
                    void* scratch, repack::Job& job) {
  MappedTensor tensor{operand.lines(plan.major), operand.line_count(plan.major),
                      operand.line_length(plan.major), problem.outer_batches,
                      problem.inner_batches};
  if (plan.repack != Repack::kNo) {
    const repack::Packing packing = plan.packing(operand, problem);
    job = {packing, scratch};
    tensor.view = job.destination;
    tensor.rows = std::max(tensor.rows, packing.packed_lines());
    tensor.columns = packing.padded_length();
  }
  return tensor;
}

void launch_repack(repack::Params params, DType dtype, const Queue& queue) {
  params.first_job_blocks = params.jobs[0].blocks();
  if (const int blocks = params.first_job_blocks + params.jobs[1].blocks(); blocks > 0)
    queue.launch(kernels::repack_entry(size_of(dtype)), {dim3(blocks), repack::kThreads}, &params);
}

// Makes the copies that the plan asks for.
std::array<MappedTensor, 2> repack_operands(const Launch& launch, char* scratch) {
  const auto& [problem, plan, epilogue, partials, queue] = launch;
  repack::Params params;
  const std::array operands{
      locate(problem.operand_a(), plan.a, problem, scratch, params.jobs[0]),
      locate(problem.operand_b(), plan.b, problem, scratch + plan.a.scratch_bytes, params.jobs[1])};
  if (problem.widens_a()) {
    // A launch takes one size of element.
    launch_repack({{params.jobs[0]}}, problem.a.dtype, queue);
    params.jobs[0] = {};
  }
  launch_repack(params, problem.b.dtype, queue);
  return operands;
}

BatchCoord last_batch(const Problem& problem) {
  return {problem.outer_batches - 1, problem.inner_batches - 1};
}

void launch_tiled(const Launch& launch, const MappedTensor& a, const MappedTensor& b) {
  const auto& [problem, plan, epilogue, partials, queue] = launch;
  const auto copied = [&](const MappedTensor& lines, Major major, int rows) {
    const TensorView view = major == Major::kDepth ? lines.view : lines.view.transposed();
    return CopiedOperand({view, rows, launch.problem.k}, major, last_batch(launch.problem));
  };
  const tiled::Params params{copied(a, plan.a.major, problem.m),
                             copied(b, plan.b.major, problem.n),
                             problem.k,
                             plan.stages,
                             {plan.grid, plan.order},
                             partials,
                             epilogue};
  queue.launch(kernels::gemm_entry(plan.kernel),
               {dim3(plan.blocks), tiled::kThreads, plan.shared_bytes}, &params);
}

direct::Params direct_params(const Problem& problem, const KernelShape& shape,
                             const EpilogueParams& epilogue) {
  const auto copied = [&](const Operand& operand) {
    return CopiedOperand(operand, operand.major().value_or(Major::kDepth), last_batch(problem));
  };
  direct::Params params{.a = copied(problem.operand_a()),
                        .b = copied(problem.operand_b()),
                        .k = problem.k,
                        .epilogue = epilogue};
  params.stage = direct::Stage::of(shape, params.a.major, params.b.major);
  return params;
}

void launch_direct(const Launch& launch) {
  const auto& [problem, plan, epilogue, partials, queue] = launch;
  direct::Params params = direct_params(problem, plan.shape(), epilogue);
  params.teams = teams_of(plan.team_size, plan.shared_bytes / plan.warps);
  params.scheduler = {plan.grid, plan.order};
  params.partials = partials;
  queue.launch(kernels::gemm_entry(plan.kernel), warps_shape(plan.blocks, plan.warps, params.teams),
               &params);
}

void launch_streaming(const Launch& launch, const MappedTensor& a, const MappedTensor& b) {
  const auto& [problem, plan, epilogue, partials, queue] = launch;
  const streaming::Params params{a.view,
                                 problem.groups,
                                 b.view,
                                 problem.k,
                                 teams_of(plan.team_size, plan.shared_bytes / plan.warps),
                                 {plan.grid, plan.order},
                                 partials,
                                 epilogue};
  queue.launch(kernels::gemm_entry(plan.kernel), warps_shape(plan.blocks, plan.warps, params.teams),
               &params);
}

void launch_batched(const Launch& launch) {
  const auto& [problem, plan, epilogue, partials, queue] = launch;
  const auto regions = batched::Regions::of(problem, plan.share);
  const auto operand = [](const Operand& source, int64_t region) {
    return batched::OperandParams{source.view, batched::read_of(source), static_cast<int>(region)};
  };
  const batched::Params params{operand(problem.operand_a(), regions.a),
                               operand(problem.operand_b(), regions.b),
                               static_cast<int>(regions.result),
                               problem.k,
                               problem.inner_batches,
                               plan.share,
                               FastDivisor(ceil_div(plan.share.rows, plan.shape().tile_m)),
                               FastDivisor(ceil_div(problem.n, plan.shape().tile_n)),
                               {plan.grid, plan.order},
                               epilogue};
  queue.launch(kernels::gemm_entry(plan.kernel),
               {dim3(plan.blocks), plan.warps * kWarpSize, plan.shared_bytes}, &params);
}

void launch_shallow(const Launch& launch) {
  const auto& [problem, plan, epilogue, partials, queue] = launch;
  const shallow::Params params{problem.a,          problem.b.transposed(),  problem.k,
                               plan.column_step(), {plan.grid, plan.order}, epilogue};
  queue.launch(kernels::gemm_entry(plan.kernel), {dim3(plan.blocks), shallow::kThreads}, &params);
}

void launch_thin(const Launch& launch) {
  const auto& [problem, plan, epilogue, partials, queue] = launch;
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

void launch_reduction(const Launch& launch) {
  const auto& [problem, plan, epilogue, partials, queue] = launch;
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

void launch_repair(const Launch& launch) {
  const auto& [problem, plan, epilogue, partials, queue] = launch;
  const RepairFlags& flags = epilogue.repair;
  const KernelShape shape = fragment_shape(Arithmetic::kFloat32);
  const TileGrid grid{flags.rows, flags.columns, problem.outer_batches, problem.inner_batches,
                      ceil_div(problem.k, shape.tile_k())};
  const int tiles = static_cast<int>(grid.tiles());
  direct::Params params = direct_params(problem, shape, epilogue);
  params.epilogue.repair = {};
  params.teams =
      teams_of(direct::kMaxWarps, direct::Teams::bytes_per_warp(shape, 2 * params.stage.bytes));
  params.scheduler = {grid, {.whole_tiles = tiles}};
  params.flags = flags;
  // An odd count spreads a column of flagged tiles over all blocks.
  const int blocks = std::min(tiles, (queue.device().sms - 1) | 1);
  queue.launch(kernels::repair_entry(), warps_shape(blocks, direct::kMaxWarps, params.teams),
               &params);
}

}  // namespace

void launch(const Problem& problem, const Plan& plan, char* scratch, const Queue& queue) {
  if (problem.widens_b() && !plan.shape().is_widening()) {
    const auto [packing, widened] = Widening(problem, scratch);
    launch_widen({problem.operand_b().lines(packing.major), packing.lines, packing.length,
                  packing.outer_batches, packing.inner_batches},
                 problem.groups.transposed(), packing.packed(scratch), queue);
    return launch(widened, plan, scratch + plan.widened_bytes, queue);
  }
  const Problem oriented = plan.transposed ? problem.transposed() : problem;
  char* partials = scratch + plan.a.scratch_bytes + plan.b.scratch_bytes;
  EpilogueParams epilogue(oriented);
  epilogue.tiles_overlap = plan.overlap > 0;
  if (plan.repair_flag_bytes > 0) {
    epilogue.repair = RepairFlags::of(oriented, partials + plan.partial_bytes());
  }
  const Launch launch{oriented, plan, epilogue, partials, queue};
  if (plan.shape().schedule == Schedule::kThin) {
    launch_thin(launch);
  } else if (plan.shape().schedule == Schedule::kShallow) {
    launch_shallow(launch);
  } else if (plan.shape().schedule == Schedule::kBatched) {
    launch_batched(launch);
  } else if (plan.shape().schedule == Schedule::kDirect) {
    launch_direct(launch);
  } else {
    const auto [a, b] = repack_operands(launch, scratch);
    (plan.shape().is_hopper()     ? launch_hopper
     : plan.shape().is_widening() ? launch_streaming
                                  : launch_tiled)(launch, a, b);
  }
  if (plan.order.splits > 1) launch_reduction(launch);
  if (plan.repair_flag_bytes > 0) launch_repair(launch);
}

}  // namespace cutlass_ext::runtime
