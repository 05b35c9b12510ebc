// The tiled kernel's argument, and how it divides a tile among its warps.
#pragma once

#include <algorithm>

#include "cutlass_ext/epilogue/params.h"
#include "cutlass_ext/gemm/copied_operand.h"
#include "cutlass_ext/gemm/tile_scheduler.h"

namespace cutlass_ext::tiled {

inline constexpr int kWarps = 8;
inline constexpr int kThreads = kWarps * kWarpSize;
inline constexpr int kMaxStages = 5;

// In a skewed stage each eight lines are moved on by a chunk.
CUTLASS_EXT_HOST_DEVICE constexpr int line_offset(PaddedStage stage, bool is_skewed, int line) {
  return line * stage.pitch() + (is_skewed ? line / 8 * kChunkBytes : 0);
}

struct Geometry {
  KernelShape shape;

  constexpr bool uses_fma() const { return shape.arithmetic == Arithmetic::kFloat32; }
  // FMA reads every fourth row at once, and those must lie in different banks.
  constexpr bool skews(Major major) const { return uses_fma() && major == Major::kDepth; }
  constexpr int area() const { return shape.tile_m * shape.tile_n; }

  // A warp's sums. Where they leave warps over, those take other steps of K.
  constexpr int warp_m() const { return area() > kWarps * 32 * 32 ? 64 : 32; }
  constexpr int warp_n() const { return area() > kWarps * 64 * 32 ? 64 : std::min(shape.tile_n, 32); }
  constexpr int k_warps() const { return kWarps * warp_m() * warp_n() / area(); }
  constexpr int max_blocks_per_sm() const { return warp_n() > 32 ? 1 : 2; }

  // Each warp finishes 16 rows of this many columns.
  constexpr int run_columns() const {
    return std::min(std::max(area() / kWarps / kFragmentRows, kNarrowFragment), shape.tile_n);
  }

  constexpr int operand_bytes(Major major, int rows) const {
    const PaddedStage stage = PaddedStage::of(major, rows, shape.element_bytes());
    return line_offset(stage, skews(major), stage.lines);
  }
  constexpr int stage_bytes(Major a, Major b) const {
    return operand_bytes(a, shape.tile_m) + operand_bytes(b, shape.tile_n);
  }

  // After the last stage the memory holds the sums, then each warp's result buffer.
  constexpr int sum_pitch() const { return shape.tile_n + 8; }
  constexpr int sums_bytes() const { return k_warps() * shape.tile_m * sum_pitch() * shape.sum_bytes(); }
  constexpr int finish_bytes() const { return sums_bytes() + kWarps * kRowStreamBytes; }
};

struct Params {
  CopiedOperand a;
  CopiedOperand b;
  int k = 0;
  int stages = 0;
  TileScheduler scheduler;
  void* partials = nullptr;
  EpilogueParams epilogue;
};

}  // namespace cutlass_ext::tiled
