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

// TMA takes several times as long over a line that leaves the tensor, so boxes are cut to fit: an
// operand has a map for full boxes, and one each for the last box of a whole tile and an edge tile.
// A phased operand has one for each phase instead.
inline constexpr int kFullBoxMap = 0;
inline constexpr int kWholeTileMap = 1;
inline constexpr int kEdgeTileMap = 2;
inline constexpr int kOperandMaps = std::max(kEdgeTileMap + 1, kPhases);

// The boxes that bring a tile's rows of an operand into a stage. The stage's other rows keep
// whatever they held, which only reaches results that nobody stores.
struct TileBoxes {
  int count = 0;
  int last_map = 0;
  int bytes = 0;
  bool is_sliced = false;  // Otherwise the first of the blocks that share them loads them whole.
};

struct OperandParams {
  StageLayout stage;
  Phases phases;
  TileBoxes whole;
  TileBoxes edge;
  int edge_row = 0;   // Where the edge tile begins.
  int depth = 0;      // What the boxes cover of a stage's K.
  int used_maps = 0;  // A bit for each.
  int stage_offset = 0;
  int slice_lines = 0;  // The lines of each box that one of the sharing blocks loads.
  int receivers = 0;    // A bit for each block that shares the operand with block 0.
  // 0 where the operand is broadcast over that batch level, otherwise 1.
  int inner_step = 0;
  int outer_step = 0;
  // Prefetched into L2 while the previous kernel is still running. Tiles that read the same rows
  // take different runs of K, by these bits of their place.
  int early_k_blocks = 0;
  int early_run_mask = 0;
  DType dtype = DType::kFloat16;
  uint64_t policy = kEvictNormal;
};

struct Params {
  CUtensorMap operand_maps[2][kOperandMaps];
  CUtensorMap output_maps[2];
  OperandParams operands[2];
  ClusterShape cluster;
  FastDivisor parts;  // cluster.k
  SharedLayout shared;
  TileScheduler scheduler;
  int column_step = 0;  // From one tile to the next.
  bool stores_by_tma = false;
  bool finishes_lightly = false;
  bool clears_stages = false;
  int last_step = 0;  // Of a stage, that holds any of K.
  // The next kernel is admitted this many stages before the last load, or at once if it is 0.
  int admission_lead = 0;
  // Of two warpgroups that share a tile, the second takes this many last stages after the first.
  int stagger = 0;
  void* partials = nullptr;
  EpilogueParams epilogue;
};

// For kernels whose stages have a side.
struct SideParams : Params {
  CUtensorMap side_map;  // Has a line for each stage, or group, of K.
  int side_offset = 0;   // Within a stage.
  int side_bytes = 0;
};

struct GatedParams : SideParams {
  Gate gate;  // Its row sums are [m, pieces of K].
  int k = 0;
};

template <class Config>
using ParamsOf = std::conditional_t<Config::kIsGated, GatedParams,
                                    std::conditional_t<Config::kHasSide, SideParams, Params>>;

}  // namespace cutlass_ext::hopper
