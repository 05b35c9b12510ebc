// One way to run a problem.
#pragma once

#include "cutlass_ext/epilogue/params.h"
#include "cutlass_ext/gemm/batched/params.h"
#include "cutlass_ext/gemm/hopper/layout.h"
#include "cutlass_ext/gemm/problem.h"
#include "cutlass_ext/gemm/tile_scheduler.h"
#include "cutlass_ext/transform/repack_params.h"
#include "kernels/table.h"

namespace cutlass_ext::runtime {

// Why an operand is copied before the product.
enum class Repack : uint8_t { kNo, kMisaligned, kStrided, kNotDepthMajor, kSplit };

// How the Hopper kernel writes its result: by TMA, as a RowStream, or one panel at a time.
enum class Store : uint8_t { kTma, kStream, kPanels };

struct OperandPlan {
  Major major = Major::kDepth;  // As the kernel reads it.
  Repack repack = Repack::kNo;
  int64_t scratch_bytes = 0;
  bool is_phased = false;  // Misaligned, but read in place by the Hopper kernel.

  repack::Packing packing(const Operand& operand, const Problem& problem) const {
    return {operand, major, repack == Repack::kSplit, problem.outer_batches, problem.inner_batches};
  }
};

// The copy that lets a 16-bit kernel take integer weights.
struct Widening {
  repack::Packing packing;
  Problem problem;  // With the copy as `b`.

  Widening(const Problem& original, void* copy) : problem(original) {
    const Major major = original.operand_b().major().value_or(Major::kDepth);
    problem.b.dtype = problem.a.dtype;
    packing = {problem.operand_b(), major, false, problem.outer_batches, problem.inner_batches};
    problem.b = major == Major::kDepth ? packing.packed(copy).transposed() : packing.packed(copy);
    problem.groups = {};
  }
};

// Everything but `transposed` describes the problem as the kernel sees it.
struct Plan {
  int kernel = 0;  // Its place in the table.
  bool transposed = false;
  int64_t widened_bytes = 0;
  OperandPlan a;
  OperandPlan b;
  TileGrid grid;
  TileOrder order;
  int blocks = 0;
  int blocks_per_sm = 1;
  int stages = 0;
  int overlap = 0;  // The columns that neighbouring tiles both compute.

  // The Hopper kernel only.
  hopper::ClusterShape cluster;
  hopper::StageLayout a_stage;
  hopper::StageLayout b_stage;
  hopper::SharedLayout shared;
  Store store = Store::kPanels;
  int64_t repair_flag_bytes = 0;
  int64_t row_sum_bytes = 0;  // Of a gated product whose K is in pieces.

  // The other kernels only.
  int team_size = 1;  // The warps that share a tile's K, or in the thin kernel the threads.
  int warps = 1;
  int shared_bytes = 0;
  batched::Share share;

  double estimated_us = 0;

  const KernelShape& shape() const { return kernels::kTable[kernel]; }
  int64_t split_tiles() const { return grid.tiles() - order.whole_tiles; }
  int pieces_of_k() const { return order.splits * order.parts; }
  int64_t items() const { return order.whole_tiles + split_tiles() * order.splits; }

  int64_t clusters() const { return blocks / cluster.blocks(); }
  // The Hopper kernel's busiest block takes this many whole tiles, and then parts of split ones.
  int64_t whole_rounds() const { return ceil_div(int64_t{order.whole_tiles}, clusters()); }
  int64_t split_rounds() const { return ceil_div(split_tiles() * order.splits, clusters()); }
  int64_t busiest_k_blocks() const {
    return whole_rounds() * grid.k_blocks + split_rounds() * ceil_div(grid.k_blocks, pieces_of_k());
  }

  bool is_shallow(const Problem& problem) const { return problem.k < shape().tile_k(); }

  int step_depth() const { return shape().tile_k() / hopper::kLineSteps; }

  // Where K is less than a stage. The Hopper kernel's usual loop can discard whole steps instead.
  bool clears_stages(const Problem& problem) const {
    return is_shallow(problem) && (shape().promotes() || shape().transposes_a_in_registers() ||
                                   problem.k % step_depth() != 0);
  }

  bool finishes_lightly(const EpilogueParams& epilogue) const {
    return epilogue.is_light && store != Store::kPanels;
  }

  // Long enough for one warpgroup's epilogue. Any more than the ring holds, and the first would
  // wait for a stage that the second has yet to release.
  int stagger() const {
    if (!shape().can_stagger() || cluster.k > 1) return 0;
    return std::min(stages - 1, shape().tile_n / kNarrowFragment);
  }

  bool staggers() const { return stagger() > 0 && grid.k_blocks > stages; }

  int column_step() const { return shape().tile_n - overlap; }

  // Whether the blocks find room beside those of an equal kernel that is still running.
  bool starts_early(int sms) const { return 2 * blocks <= sms * blocks_per_sm; }

  // A Hopper kernel that streams its operands admits its successor late. That one's prefetches then
  // keep the memory busy between the two kernels.
  bool bridges_gap(int sms) const {
    return starts_early(sms) && grid.k_blocks > pieces_of_k() * stages;
  }

  int64_t partial_bytes() const {
    if (order.splits == 1) return 0;
    return split_tiles() * order.splits * cluster.tiles() * shape().tile_sum_bytes();
  }

  // What a stage holds beside the operands: a bit for each element of `a`, or a word for each row.
  int side_bytes(const Problem& problem) const {
    if (shape().is_gated()) return shape().tile_m * shape().tile_k() / 8;
    return problem.groups ? shape().tile_m * size_of(problem.groups.dtype) : 0;
  }

  // Scratch holds the widened weights, the copies of a and b, the partial sums, and the repair
  // flags or row sums.
  int64_t scratch_bytes() const {
    return widened_bytes + a.scratch_bytes + b.scratch_bytes + partial_bytes() + repair_flag_bytes +
           row_sum_bytes;
  }
};

}  // namespace cutlass_ext::runtime
