// The kernel for small, narrow and misaligned products: each warp runs a pipeline of its own.
#pragma once

#include "cutlass_ext/gemm/direct/team.cuh"

namespace cutlass_ext::direct {

template <class Config>
CUTLASS_EXT_DEVICE void compute_item(const Params& params, const Team& team, int item) {
  const Work work = params.scheduler.work(item, 0);
  const Origin origin =
      Origin::of(params.scheduler.coord(work.tile), Config::kTileM, Config::kTileN);
  const Multiplier<Config> multiplier(params, origin);
  typename Multiplier<Config>::Tile tile;
  char* const stages = team.memory_of(team.member());
  const int stage_bytes = params.stage.bytes;
  prefetch_terms(params.epilogue, origin, Config::kTileM, Config::kTileN);

  // The members' blocks interleave, so that the team reads long runs of each row. Each round
  // loads one block and multiplies the one before.
  const int first = work.first_k_block + team.member();
  const int end = work.first_k_block + work.k_blocks;
  int offset = 0;
#pragma unroll 1
  for (int block = first; block < end + team.size(); block += team.size()) {
    if (block < end) multiplier.load(stages + offset, block);
    arch::copy_async_commit();
    offset = stage_bytes - offset;
    if (block == first) continue;
    arch::copy_async_wait<1>();
    __syncwarp();
    multiplier.multiply(tile, stages + offset, block - team.size());
    __syncwarp();
  }
  arch::await_previous_kernel();  // For a warp that had nothing to load.
  team.finish<Config>(tile, params.epilogue, origin, params.partials, work.partial_slot);
}

// Small tiles are bound by latency, so they give up registers for more warps.
template <class Config>
inline constexpr int kBlocksPerSm = Config::kTileM > 16          ? 1
                                    : Config::kElementBytes == 2 ? 3
                                                                 : 2;

template <class Config>
__global__ void __launch_bounds__(kMaxThreads, kBlocksPerSm<Config>)
    gemm_kernel(const __grid_constant__ Params params) {
  const Team team(params.teams);
  if (team.index() < params.scheduler.items()) compute_item<Config>(params, team, team.index());
}

// Recomputes the flagged tiles. Each thread looks at one flag, and usually the block finds none.
template <class Config>
__global__ void __launch_bounds__(kMaxThreads, 1)
    repair_kernel(const __grid_constant__ Params params) {
  const Team team(params.teams);
  const int64_t blocks = gridDim.x;
  const auto is_flagged = [&](int64_t item) {
    const TileCoord tile = params.scheduler.coord(static_cast<int>(item));
    return item < params.scheduler.items() &&
           params.flags.at(tile.batch, tile.row, tile.column) != 0;
  };
  arch::await_previous_kernel();
  for (int64_t first = blockIdx.x; first < params.scheduler.items();
       first += blocks * kMaxThreads) {
    if (!__syncthreads_or(is_flagged(first + threadIdx.x * blocks))) continue;
    for (int64_t start = first; start < first + blocks * kMaxThreads; start += blocks * kWarpSize) {
      uint32_t flagged = __ballot_sync(~0U, is_flagged(start + arch::lane_index() * blocks));
      for (; flagged != 0; flagged &= flagged - 1) {
        compute_item<Config>(params, team, static_cast<int>(start + (__ffs(flagged) - 1) * blocks));
        team.sync();
      }
    }
  }
}

}  // namespace cutlass_ext::direct
