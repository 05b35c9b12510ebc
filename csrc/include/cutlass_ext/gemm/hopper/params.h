// The Hopper kernel's argument.
#pragma once

#include <cuda.h>

#include "cutlass_ext/epilogue/params.h"
#include "cutlass_ext/gemm/hopper/layout.h"
#include "cutlass_ext/gemm/tile_scheduler.h"

namespace cutlass_ext::hopper {

// L2 policies, as createpolicy encodes them.
inline constexpr uint64_t kEvictNormal = 0x1000000000000000;
inline constexpr uint64_t kEvictFirst = 0x12F0000000000000;

struct OperandParams {
  StageLayout stage;
  int stage_offset = 0;
  int slice_lines = 0;  // The lines of each box that one of the sharing blocks loads.
  int receivers = 0;    // A bit for each block that shares the operand with block 0.
  // 0 where the operand is broadcast over that batch level, otherwise 1.
  int inner_step = 0;
  int outer_step = 0;
  int early_k_blocks = 0;  // Prefetched into L2 while the previous kernel is still running.
  DType dtype = DType::kFloat16;
  uint64_t policy = kEvictNormal;
};

struct Params {
  CUtensorMap operand_maps[2];
  CUtensorMap output_maps[2];
  OperandParams operands[2];
  ClusterShape cluster;
  SharedLayout shared;
  TileScheduler scheduler;
  bool stores_by_tma = false;
  bool finishes_lightly = false;
  bool knob = true;
  void* partials = nullptr;
  EpilogueParams epilogue;
};

}  // namespace cutlass_ext::hopper
