// The arguments of the direct kernel and of the two kernels that share its code.
#pragma once

#include <algorithm>

#include "cutlass_ext/epilogue/params.h"
#include "cutlass_ext/gemm/copied_operand.h"
#include "cutlass_ext/gemm/tile_scheduler.h"

namespace cutlass_ext::direct {

inline constexpr int kMaxWarps = 8;
inline constexpr int kMaxThreads = kMaxWarps * kWarpSize;
inline constexpr int kPanelBytes = kFragmentRows * kLineBytes;

struct Stage {
  int b_offset = 0;
  int bytes = 0;

  static Stage of(const KernelShape& shape, Major a, Major b) {
    const int a_bytes = PaddedStage::of(a, shape.tile_m, shape.element_bytes()).bytes();
    return {a_bytes, a_bytes + PaddedStage::of(b, shape.tile_n, shape.element_bytes()).bytes()};
  }
};

// A block's warps form teams. A team shares one tile's K, and adds its sums in shared memory.
struct Teams {
  int size_log2 = 0;
  int warp_bytes = 0;  // Each warp's own shared memory: first its stages, later its sums.

  static int bytes_per_warp(const KernelShape& shape, int stage_bytes) {
    return std::max(stage_bytes, shape.tile_sum_bytes() + kPanelBytes);
  }
};

struct Params {
  CopiedOperand a;
  CopiedOperand b;
  Stage stage;
  int k = 0;
  Teams teams;
  TileScheduler scheduler;
  void* partials = nullptr;
  RepairFlags flags;  // The repair kernel's tiles. In `epilogue` they would be flagged again.
  EpilogueParams epilogue;
};

// Adds up the sums that another kernel left for its split tiles.
struct ReductionParams {
  TileScheduler scheduler;  // The other kernel's, like the four sizes below.
  int tile_m = 0;
  int tile_n = 0;
  int cluster_m = 1;
  int cluster_n = 1;
  FastDivisor fragments_across;  // Of a cluster's tile; only those that can touch the result.
  FastDivisor fragments_down;
  Teams teams;
  void* partials = nullptr;
  EpilogueParams epilogue;
};

}  // namespace cutlass_ext::direct
