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
inline constexpr int kReadAheadStages = 3;

// The lines that the block copies at once, and the memory that they take.
constexpr int pass_lines(PaddedStage stage) {
  return std::min(kThreads * kChunkBytes / stage.line_bytes, stage.lines);
}
constexpr int pass_bytes(PaddedStage stage) {
  return round_up(pass_lines(stage) * stage.pitch(), kLineBytes);
}

struct Geometry {
  KernelShape shape;

  constexpr bool uses_fma() const { return is_float32() && !shape.is_splitting(); }
  constexpr int area() const { return shape.tile_m * shape.tile_n; }

  constexpr bool is_float32() const { return shape.arithmetic == Arithmetic::kFloat32; }

  // A warp's sums. Where they leave warps over, those take other steps of K.
  constexpr int warp_m() const { return area() > kWarps * 32 * 32 && !uses_fma() ? 64 : 32; }
  constexpr int warp_n() const {
    return std::max(area() / kWarps / warp_m(),
                    shape.element_bytes() == 8 || is_float32() ? 16 : std::min(shape.tile_n, 32));
  }
  constexpr int k_warps() const { return kWarps * warp_m() * warp_n() / area(); }
  // float32 has recent sums beside the totals, and needs as many registers again for its operands.
  constexpr int sum_registers() const {
    return warp_m() * warp_n() / kWarpSize * (is_float32() ? 4 : shape.sum_bytes() / 4);
  }
  constexpr int max_blocks_per_sm() const { return sum_registers() > 64 ? 1 : 2; }

  // A block that has a multiprocessor to itself must hide its own latencies, and has the registers.
  constexpr bool reads_ahead() const { return max_blocks_per_sm() == 1 && !is_float32(); }

  constexpr int max_stages() const { return reads_ahead() ? kReadAheadStages : kMaxStages; }

  // Each warp finishes 16 rows of this many columns.
  constexpr int run_columns() const {
    return std::min(std::max(area() / kWarps / kFragmentRows, kNarrowFragment), shape.tile_n);
  }

  constexpr int operand_bytes(Major major, int rows) const {
    const PaddedStage stage = PaddedStage::of(major, rows, shape.element_bytes());
    return stage.lines / pass_lines(stage) * pass_bytes(stage);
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

  TileScheduler scheduler;
  void* partials = nullptr;
  EpilogueParams epilogue;
};

}  // namespace cutlass_ext::tiled
