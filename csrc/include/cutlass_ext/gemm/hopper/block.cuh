// A block's place in its cluster, and the work that follows from it.
#pragma once

#include "cutlass_ext/epilogue/fragment.cuh"
#include "cutlass_ext/gemm/hopper/params.h"

namespace cutlass_ext::hopper {

// The grid is (cluster.m x cluster.n, cluster.k, clusters), and cluster.m is 1, 2 or 4,
// so that half of it is its logarithm.
struct BlockPlace {
  int m;
  int n;
  int k = static_cast<int>(blockIdx.y);
  int first_item = static_cast<int>(blockIdx.z);
  int item_step = static_cast<int>(gridDim.z);

  CUTLASS_EXT_DEVICE explicit BlockPlace(const ClusterShape& cluster)
      : m(static_cast<int>(blockIdx.x) & (cluster.m - 1)),
        n(static_cast<int>(blockIdx.x) >> (cluster.m >> 1)) {}

  // This block's tile among those of the cluster.
  CUTLASS_EXT_DEVICE int tile_rank(const ClusterShape& cluster) const { return m + n * cluster.m; }

  // The rank of the first block that works on the same part of K.
  CUTLASS_EXT_DEVICE int first_peer(const ClusterShape& cluster) const {
    return k * cluster.tiles();
  }

  template <class Config>
  CUTLASS_EXT_DEVICE Origin origin(const Params& params, const Work& work) const {
    const TileCoord tile = params.scheduler.coord(work.tile);
    return {tile.batch, (tile.row * params.cluster.m + m) * Config::kTileM,
            (tile.column * params.cluster.n + n) * params.column_step};
  }
};

}  // namespace cutlass_ext::hopper
