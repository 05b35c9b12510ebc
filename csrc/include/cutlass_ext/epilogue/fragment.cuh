// The unit of work after the main loop: 16 rows of sums, spread over one warp.
#pragma once

#include "cutlass_ext/arch/sync.cuh"
#include "cutlass_ext/gemm/kernel_shape.h"
#include "cutlass_ext/gemm/tile_scheduler.h"

namespace cutlass_ext {

// The position of a fragment's, or a tile's, first element in the result.
struct Origin {
  BatchCoord batch;
  int row;
  int column;

  static CUTLASS_EXT_DEVICE Origin of(const TileCoord& tile, int tile_m, int tile_n) {
    return {tile.batch, tile.row * tile_m, tile.column * tile_n};
  }

  CUTLASS_EXT_DEVICE Origin shifted(int rows, int columns) const {
    return {batch, row + rows, column + columns};
  }
};

// In the tensor cores' layout a lane holds, of every 8 columns, two neighbours in two rows.
CUTLASS_EXT_DEVICE int lane_row() { return arch::lane_index() / 4; }
CUTLASS_EXT_DEVICE int lane_column() { return arch::lane_index() % 4 * 2; }

template <class T>
struct alignas(2 * sizeof(T)) Pair {
  T first;
  T second;
};

// A lane's share of 16 x 8 sums.
template <class T>
struct alignas(16) Quad {
  T values[4];
};

template <class T, int kColumns>
struct Fragment {
  static constexpr int kGroups = kColumns / 8;
  static constexpr int kSize = 4 * kGroups;

  T values[kSize];

  // Row lane_row() + 8 * half, column lane_column() + 8 * group + neighbour.
  CUTLASS_EXT_DEVICE T& at(int half, int group, int neighbour) {
    return values[4 * group + 2 * half + neighbour];
  }
  CUTLASS_EXT_DEVICE const T& at(int half, int group, int neighbour) const {
    return values[4 * group + 2 * half + neighbour];
  }

  template <int kWidth>
  CUTLASS_EXT_DEVICE Fragment<T, kWidth> columns_from(int first_column) const {
    Fragment<T, kWidth> part;
#pragma unroll
    for (int i = 0; i < part.kSize; ++i) part.values[i] = values[first_column / 2 + i];
    return part;
  }

  // Partial sums keep the register layout in memory, so that every access is a coalesced Quad.
  CUTLASS_EXT_DEVICE void store_partial(Quad<T>* partial) const {
#pragma unroll
    for (int group = 0; group < kGroups; ++group) {
      const T* own = &values[4 * group];
      partial[group * kWarpSize + arch::lane_index()] = {own[0], own[1], own[2], own[3]};
    }
  }

  CUTLASS_EXT_DEVICE void add_partial(const Quad<T>* partial, int groups = kGroups) {
#pragma unroll
    for (int group = 0; group < kGroups; ++group) {
      const Quad<T> quad =
          group < groups ? partial[group * kWarpSize + arch::lane_index()] : Quad<T>{};
#pragma unroll
      for (int i = 0; i < 4; ++i) values[4 * group + i] += quad.values[i];
    }
  }
};

// Where the fragment at (row, column) starts within the partial sums of tile `slot`.
template <class T>
CUTLASS_EXT_DEVICE Quad<T>* partial_at(void* partials, int slot, int tile_m, int tile_n, int row,
                                       int column) {
  const int64_t sums = (int64_t{slot} * tile_m + row) * tile_n + column * kFragmentRows;
  return reinterpret_cast<Quad<T>*>(static_cast<T*>(partials) + sums);
}

}  // namespace cutlass_ext
