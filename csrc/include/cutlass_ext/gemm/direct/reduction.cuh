// The second kernel of a split product: one team adds up and finishes each fragment.
#pragma once

#include "cutlass_ext/gemm/direct/team.cuh"

namespace cutlass_ext::direct {

template <class Config>
__global__ void __launch_bounds__(kMaxThreads, Config::kElementBytes < 8 ? 2 : 1)
    reduction_kernel(const __grid_constant__ ReductionParams params) {
  using Sum = typename Config::Sum;
  const Team team(params.teams);
  const TileScheduler& scheduler = params.scheduler;
  const auto [fragment_rows, across] = params.fragments_across.divide(team.index());
  const auto [split_tile, down] = params.fragments_down.divide(fragment_rows);
  const int row = down * kFragmentRows;
  const int column = across * kNarrowFragment;
  const TileCoord coord = scheduler.coord(scheduler.order().whole_tiles + split_tile);
  const Origin origin{coord.batch, coord.row * params.cluster_m * params.tile_m + row,
                      coord.column * params.cluster_n * params.tile_n + column};

  const int cluster_tiles = params.cluster_m * params.cluster_n;
  const int slot =
      split_tile * cluster_tiles + row / params.tile_m + column / params.tile_n * params.cluster_m;
  const int slots_per_split = scheduler.split_tiles() * cluster_tiles;
  const auto partial = [&](int split) {
    return partial_at<Sum>(params.partials, slot + split * slots_per_split, params.tile_m,
                           params.tile_n, row % params.tile_m, column % params.tile_n);
  };
  // A tile narrower than a fragment spans the whole result, and has no sums for the rest.
  const int groups = min(params.tile_n, kNarrowFragment) / 8;
  arch::await_previous_kernel();
  if (split_tile >= scheduler.split_tiles() || origin.row >= params.epilogue.m ||
      origin.column >= params.epilogue.n) {
    return;
  }

  prefetch_terms(params.epilogue, origin, kFragmentRows, kNarrowFragment);
  WarpTile<Sum, kFragmentRows, kNarrowFragment> tile;
#pragma unroll 4
  for (int split = team.member(); split < scheduler.order().splits; split += team.size()) {
    tile.slabs[0].add_partial(partial(split), groups);
  }
  team.finish<Config>(tile, params.epilogue, origin, nullptr, Work::kFinal);
}

}  // namespace cutlass_ext::direct
