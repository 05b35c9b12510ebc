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

struct Geometry {
  KernelShape shape;

  constexpr bool uses_fma() const { return shape.arithmetic == Arithmetic::kFloat32; }
  constexpr int area() const { return shape.tile_m * shape.tile_n; }

  // A warp's sums. Where they leave warps over, those take other steps of K.
  constexpr int warp_m() const { return area() > kWarps * 32 * 32 ? 64 : 32; }
  constexpr int warp_n() const {
    return area() > kWarps * 64 * 32 ? 64 : std::min(shape.tile_n, 32);
  }
  constexpr int k_warps() const { return kWarps * warp_m() * warp_n() / area(); }
  constexpr int max_blocks_per_sm() const { return warp_n() > 32 ? 1 : 2; }

  // Each warp finishes 16 rows of this many columns.
  constexpr int run_columns() const {
    return std::min(std::max(area() / kWarps / kFragmentRows, kNarrowFragment), shape.tile_n);
  }

  constexpr int operand_bytes(Major major, int rows) const {
    return PaddedStage::of(major, rows, shape.element_bytes()).bytes();
  }
  constexpr int stage_bytes(Major a, Major b) const {
    return operand_bytes(a, shape.tile_m) + operand_bytes(b, shape.tile_n);
  }

  // After the last stage the memory holds the sums of each run, which then serve as its RowStream's
  // buffer, and a panel for each warp.
  constexpr int run_bytes() const { return row_stream_bytes(run_columns(), shape.sum_bytes()); }
  constexpr int runs() const { return area() / kFragmentRows / run_columns(); }
  constexpr int sums_bytes() const { return k_warps() * runs() * run_bytes(); }
  constexpr int finish_bytes() const { return sums_bytes() + runs() * kFragmentRows * kLineBytes; }
};

struct Params {
  CopiedOperand a;
  CopiedOperand b;
  int k = 0;
  int stages = 0;
  bool staggers = false;
  TileScheduler scheduler;
  void* partials = nullptr;
  EpilogueParams epilogue;
};

}  // namespace cutlass_ext::tiled
