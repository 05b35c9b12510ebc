// The shallow kernel's argument.
#pragma once

#include "cutlass_ext/epilogue/params.h"
#include "cutlass_ext/gemm/tile_scheduler.h"

namespace cutlass_ext::shallow {

inline constexpr int kWarps = 4;
inline constexpr int kThreads = kWarps * kWarpSize;
inline constexpr int kBlocksPerSm = 4;
inline constexpr int kStepDepth = 16;
// Up to this much of a float32 step costs less by FMA than by splitting.
inline constexpr int kFmaDepth = 8;
inline constexpr int kMaxDepth = 128;

// A warp finds its elements by 32-bit offsets from the corner of its tile.
inline constexpr int64_t kMaxStride = INT32_MAX / (2 * kMaxDepth);

struct Params {
  TensorView a;  // [m, k]
  TensorView b;  // [n, k]
  int k = 0;
  int column_step = 0;  // From one tile to the next.
  TileScheduler scheduler;
  EpilogueParams epilogue;
};

}  // namespace cutlass_ext::shallow
