// The streaming kernel's argument.
#pragma once

#include "cutlass_ext/gemm/direct/params.h"

namespace cutlass_ext::streaming {

// K must be a multiple of this, so that no chunk of either operand is ragged.
inline constexpr int kDepthMultiple = kChunkBytes;

// The operands are [rows, K], and aligned.
struct Params {
  TensorView weights;
  TensorView groups;
  TensorView activations;
  int k = 0;
  direct::Teams teams;
  TileScheduler scheduler;
  void* partials = nullptr;
  EpilogueParams epilogue;
};

constexpr int resident_warps(const KernelShape& shape) { return shape.tile_n > 8 ? 8 : 16; }

}  // namespace cutlass_ext::streaming
