// The Hopper kernel's argument.
#pragma once

#include <cuda.h>

#include "cutlass_ext/epilogue/params.h"
#include "cutlass_ext/gemm/hopper/layout.h"
#include "cutlass_ext/gemm/tile_scheduler.h"

namespace cutlass_ext::hopper {

struct OperandParams {
  StageLayout stage;
  int slice_lines = 0;  // The lines of each box that one of the sharing blocks loads.
  // 0 where the operand is broadcast over that batch level, otherwise 1.
  int inner_step = 0;
  int outer_step = 0;
  DType dtype = DType::kFloat16;
  uint64_t policy = 0;
};

struct Params {
  CUtensorMap a_map;
  CUtensorMap b_map;
  CUtensorMap output_maps[2];
  OperandParams a;
  OperandParams b;
  ClusterShape cluster;
  SharedLayout shared;
  TileScheduler scheduler;
  int early_k_blocks = 0;  // Prefetched into L2 while the previous kernel is still running.
  bool stores_by_tma = false;
  bool take_turns = false;
  uint64_t store_policy = 0;
  void* partials = nullptr;
  EpilogueParams epilogue;
};

}  // namespace cutlass_ext::hopper
