#include "runtime/candidates.h"

#include <algorithm>
#include <cmath>

#include "cutlass_ext/gemm/direct/params.h"
#include "cutlass_ext/gemm/shallow/params.h"
#include "cutlass_ext/gemm/streaming/params.h"
#include "cutlass_ext/gemm/thin/params.h"
#include "cutlass_ext/gemm/tiled/params.h"
#include "runtime/cost_model.h"

namespace cutlass_ext::runtime {
namespace {

constexpr int kResidentDirectWarps = 16;  // What the registers of a multiprocessor allow.
constexpr int kNarrowestOverlappingShallowTile = 64;

Arithmetic arithmetic_of(const Problem& problem, const Device& device) {
  switch (problem.a.dtype) {
    case DType::kFloat16:
      return Arithmetic::kFloat16;
    case DType::kBFloat16:
      return Arithmetic::kBFloat16;
    case DType::kFloat32:
      return problem.tf32 && device.has_tf32 ? Arithmetic::kTf32 : Arithmetic::kFloat32;
    case DType::kInt8:
      return problem.k > kDeepestInt32Sum && problem.out.dtype != DType::kInt32
                 ? Arithmetic::kInt8Wide
                 : Arithmetic::kInt8;
    case DType::kFloat64:
      return Arithmetic::kFloat64;
    case DType::kBits:
      return Arithmetic::kBinary;
    default:
      return Arithmetic::kFp8;
  }
}

// How a kernel with shared stages gets at an operand.
OperandPlan plan_operand(const Operand& operand, bool is_b, const Problem& problem,
                         const KernelShape& shape) {
  const bool reads_any_major =
      shape.reads_any_major() || (!is_b && shape.transposes_a_in_registers());
  const std::optional<Major> major = operand.major();
  OperandPlan plan;
  if (is_b && shape.reads_planes()) {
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
    // A line of float64 can be longer than the warp that would shift it into place.
    if (shape.schedule == Schedule::kTiled && shape.element_bytes() < 8) return {*major};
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

}  // namespace

void Enumerator::add_kernel(int kernel) {
  plan_ = {};
  plan_.kernel = kernel;
  plan_.transposed = transposed_;
  if (!runs_on(shape(), device_) || shape().is_gated() != bool{problem_.gate.mask}) return;
  if (problem_.widens_b() || shape().is_widening() != problem_.widens_a()) return;
  if (shape().is_truncating() && !problem_.may_truncate_sums) return;
  if (problem_.relu_mask && !shape().writes_masks()) return;
  if ((problem_.relu_mask || problem_.gate.mask) && transposed_) return;
  if (shape().schedule == Schedule::kThin) return add_thin();
  if (shape().schedule == Schedule::kShallow) return add_shallow();
  if (shape().schedule == Schedule::kDirect) return add_direct();
  if (problem_.k == 0) return;
  if (shape().schedule == Schedule::kTiled) return add_tiled();
  if (shape().schedule == Schedule::kStreaming) return add_streaming();
  if (shape().schedule == Schedule::kBatched) return add_batched();

  // Only float32, TF32 and quantised weights treat their operands differently enough to gain from
  // writing across the grain.
  const bool writes_across = problem_.out.row_stride == 1 && problem_.out.column_stride > 1;
  if (shape().splits_float32() || shape().is_widening() || !writes_across ||
      (shape().transposes_a_in_registers() && problem_.operand_a().major() == Major::kRows))
    add_hopper();
}

void Enumerator::emit() {
  plan_.estimated_us = estimate_us(problem_, plan_, device_);
  visit_(plan_);
}

void Enumerator::cover(const hopper::ClusterShape& cluster) {
  plan_.cluster = cluster;
  plan_.grid = {ceil_div(problem_.m, shape().tile_m * cluster.m),
                ceil_div(problem_.n - plan_.overlap, plan_.column_step() * cluster.n),
                problem_.outer_batches, problem_.inner_batches,
                ceil_div(problem_.k, shape().tile_k())};
}

// The reduction kernel's fragments must not straddle tiles.
bool Enumerator::can_split() const {
  return plan_.overlap == 0 &&
         (shape().tile_m % kFragmentRows == 0 || problem_.m <= shape().tile_m) &&
         (shape().tile_n % kNarrowFragment == 0 || problem_.n <= shape().tile_n);
}

// A wave should cover a square of the result, or more rows if they stay in L2 between waves.
int Enumerator::band_rows(int wave_tiles) const {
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

// False if the kernel would need copies that it should not have.
bool Enumerator::plan_operands() {
  plan_.a = plan_operand(problem_.operand_a(), false, problem_, shape());
  plan_.b = plan_operand(problem_.operand_b(), true, problem_, shape());
  return !is_expanded(problem_.operand_a(), plan_.a) && !is_expanded(problem_.operand_b(), plan_.b);
}

// Gives each sector of a misaligned result one writer. False if there is nothing to gain.
bool Enumerator::overlap_tiles(int narrowest_tile) {
  if (!splits_sectors(problem_) || !is_light_ || problem_.n <= shape().tile_n ||
      shape().tile_n < narrowest_tile)
    return false;
  plan_.overlap = kSectorBytes / size_of(problem_.out.dtype);
  return true;
}

void Enumerator::add_tiled() {
  if (!plan_operands()) return;
  cover({});
  const int tiles = static_cast<int>(plan_.grid.tiles());
  const int most_blocks = tiled::Geometry{shape()}.max_blocks_per_sm();
  const int band = band_rows(device_.sms * most_blocks);
  plan_.order = {band, tiles, 1, 1};
  add_tiled_stages();
  if (!can_split()) return;
  // Blocks that share a multiprocessor already divide a wave more finely.
  const int most_rounds = most_blocks == 1 ? kMostSplitRounds : 1;
  for (int blocks = 1; blocks <= most_blocks; ++blocks) {
    const int wave = device_.sms * blocks;
    const int tail = tiles % wave;
    for_each_split(tail, wave, plan_.grid.k_blocks / 2, most_rounds, [&](int splits, int) {
      if (splits == plan_.order.splits && tiles - tail == plan_.order.whole_tiles) return;
      plan_.order = {band, tiles - tail, splits, 1};
      add_tiled_stages();
    });
  }
}

// As many stages as fit beside the other blocks of a multiprocessor.
void Enumerator::add_tiled_stages() {
  const tiled::Geometry geometry{shape()};
  const int stage_bytes = geometry.stage_bytes(plan_.a.major, plan_.b.major);
  const int k_blocks =
      ceil_div(plan_.grid.k_blocks, plan_.order.whole_tiles > 0 ? 1 : plan_.order.splits);
  plan_.blocks = static_cast<int>(plan_.items());
  for (int blocks = geometry.max_blocks_per_sm(); blocks > 0; --blocks) {
    const int budget = device_.shared_budget(blocks);
    plan_.blocks_per_sm = blocks;
    plan_.stages = std::min({budget / stage_bytes, k_blocks + 1, geometry.max_stages()});
    plan_.shared_bytes = std::max(
        (geometry.reads_ahead() ? plan_.stages : std::min(plan_.stages, k_blocks)) * stage_bytes,
        geometry.finish_bytes());
    if (plan_.stages >= 2 && plan_.shared_bytes <= budget) return emit();
  }
}

void Enumerator::add_direct() {
  plan_.a.major = problem_.operand_a().major().value_or(Major::kDepth);
  plan_.b.major = problem_.operand_b().major().value_or(Major::kDepth);
  add_teams(direct::Stage::of(shape(), plan_.a.major, plan_.b.major).bytes, kResidentDirectWarps);
}

void Enumerator::add_streaming() {
  if (problem_.k % streaming::kDepthMultiple == 0 && plan_operands())
    add_teams(0, streaming::resident_warps(shape()));
}

void Enumerator::add_teams(int stage_bytes, int resident_warps) {
  cover({});
  const int tiles = static_cast<int>(plan_.grid.tiles());
  const int k_blocks = plan_.grid.k_blocks;
  const int band = band_rows(device_.sms * direct::kMaxWarps);
  for (int team = 1; team <= direct::kMaxWarps && team < 2 * std::max(k_blocks, 1); team *= 2) {
    plan_.team_size = team;
    plan_.order = {band, tiles, 1, 1};
    add_team_block(stage_bytes, resident_warps);
    if (!can_split() || team < direct::kMaxWarps / 2) continue;
    for (const int warps_per_sm : {4, 8, 16}) {
      const int splits =
          std::min(device_.sms * warps_per_sm / team / tiles, ceil_div(k_blocks, team));
      if (splits <= plan_.order.splits) continue;
      plan_.order = {band, 0, splits, 1};
      add_team_block(stage_bytes, resident_warps);
    }
  }
}

void Enumerator::add_team_block(int stage_bytes, int resident_warps) {
  plan_.stages = plan_.grid.k_blocks > plan_.order.splits * plan_.team_size ? 2 : 1;
  const int lone_warps = plan_.items() > int64_t{device_.sms} * resident_warps ? 4 : 1;
  plan_.warps = plan_.team_size > 1 ? plan_.team_size : lone_warps;
  plan_.blocks = static_cast<int>(ceil_div(plan_.items() * plan_.team_size, plan_.warps));
  plan_.shared_bytes =
      plan_.warps * direct::Teams::bytes_per_warp(shape(), plan_.stages * stage_bytes);
  plan_.blocks_per_sm =
      std::min(device_.shared_bytes_per_sm / (plan_.shared_bytes + kReservedSharedBytes),
               resident_warps / plan_.warps);
  if (plan_.blocks_per_sm > 0) emit();
}

void Enumerator::add_shallow() {
  const int64_t stride = std::max({problem_.a.row_stride, problem_.a.column_stride,
                                   problem_.b.row_stride, problem_.b.column_stride});
  if (problem_.k > shallow::kMaxDepth || stride > shallow::kMaxStride) return;
  const auto add = [&] {
    cover({});
    const int tiles = static_cast<int>(plan_.grid.tiles());
    plan_.order = {1, tiles, 1, 1};
    plan_.blocks = ceil_div(tiles, shallow::kWarps);
    plan_.blocks_per_sm = shallow::kBlocksPerSm;
    emit();
  };
  add();
  if (overlap_tiles(kNarrowestOverlappingShallowTile)) add();
}

void Enumerator::add_thin() {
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

bool runs_on(const KernelShape& shape, const Device& device) {
  if (shape.is_hopper()) return device.runs_hopper_kernels;
  // Before TF32 there was no bfloat16 either, which splitting needs.
  const bool splits_briefly =
      shape.schedule == Schedule::kShallow && shape.arithmetic == Arithmetic::kFloat32;
  if ((shape.arithmetic == Arithmetic::kTf32 || splits_briefly) && !device.has_tf32) return false;
  if (shape.schedule != Schedule::kTiled) return true;
  const tiled::Geometry geometry{shape};
  return (!shape.is_splitting() || device.splitting_pays) &&
         std::max(2 * geometry.stage_bytes(Major::kDepth, Major::kDepth),
                  geometry.finish_bytes()) <= device.shared_budget(1);
}

void for_each_candidate(const Problem& problem, const Device& device,
                        const std::function<void(const Plan&)>& visit) {
  const Arithmetic arithmetic = arithmetic_of(problem, device);
  for (const bool transposed : {false, true}) {
    const Problem oriented = transposed ? problem.transposed() : problem;
    Enumerator enumerator(oriented, transposed, device, visit);
    for (int kernel = 0; kernel < std::ssize(kernels::kTable); ++kernel) {
      if (kernels::kTable.at(kernel).arithmetic == arithmetic) enumerator.add_kernel(kernel);
    }
  }
  if (!problem.widens_b()) return;
  const Widening widening(problem, nullptr);
  for_each_candidate(widening.problem, device, [&](Plan plan) {
    plan.widened_bytes = round_up(widening.packing.bytes(), kScratchAlignment);
    plan.estimated_us += widening_pass_us(plan.widened_bytes, device);
    visit(plan);
  });
}

}  // namespace cutlass_ext::runtime
