// The arguments of the direct kernel and of the two kernels that share its code.
#pragma once

#include <algorithm>

#include "cutlass_ext/epilogue/params.h"
#include "cutlass_ext/gemm/tile_scheduler.h"

namespace cutlass_ext::direct {

inline constexpr int kMaxWarps = 8;
inline constexpr int kMaxThreads = kMaxWarps * kWarpSize;
inline constexpr int kPanelBytes = kFragmentRows * kLineBytes;

// One operand's part of a warp's stage. Each line has a spare chunk, which holds what a
// misaligned line spills over and spreads the lines over the banks.
struct StageLayout {
  int lines;
  int line_bytes;

  CUTLASS_EXT_HOST_DEVICE constexpr int pitch() const { return line_bytes + kChunkBytes; }
  CUTLASS_EXT_HOST_DEVICE constexpr int bytes() const { return lines * pitch(); }

  static CUTLASS_EXT_HOST_DEVICE constexpr StageLayout of(Major major, int rows,
                                                          int element_bytes) {
    if (major == Major::kDepth) return {rows, kLineBytes};
    return {kLineBytes / element_bytes, round_up(rows * element_bytes, kChunkBytes)};
  }
};

struct OperandParams {
  TensorView lines;  // Its rows are the operand's lines.
  Major major = Major::kDepth;
  bool is_contiguous = true;

  int stage_bytes = 0;
  uintptr_t end = 0;  // The address after the operand's last element.

  OperandParams() = default;

  OperandParams(const Operand& operand, int tile_rows, BatchCoord last_batch)
      : lines(operand.lines(operand.major().value_or(Major::kDepth))),
        major(operand.major().value_or(Major::kDepth)),
        is_contiguous(operand.major().has_value()),
        stage_bytes(StageLayout::of(major, tile_rows, size_of(operand.view.dtype)).bytes()),
        end(reinterpret_cast<uintptr_t>(operand.view.data) +
            (operand.view.offset(last_batch, operand.rows - 1, operand.depth - 1) + 1) *
                size_of(lines.dtype)) {}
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
  OperandParams a;
  OperandParams b;
  int k = 0;
  Teams teams;
  TileScheduler scheduler;
  void* partials = nullptr;
  RepairFlags flags;  // The repair kernel's: one for each tile.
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
