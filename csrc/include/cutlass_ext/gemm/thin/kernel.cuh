// The kernel for products with a few columns: dot products on the CUDA cores, straight from global
// memory. It takes any strides, and has the shortest path from the first load to the last store.
#pragma once

#include "cutlass_ext/epilogue/epilogue.cuh"
#include "cutlass_ext/gemm/thin/params.h"

namespace cutlass_ext::thin {

// A thread's row of the tile, and its place among the threads that share that row.
template <int kRows>
struct Place {
  int row;
  int sharer;
  int sharer_bits;  // The bits of a thread's index that count the sharers.

  CUTLASS_EXT_DEVICE explicit Place(const Params& params) {
    const int thread = static_cast<int>(threadIdx.x);
    sharer_bits = params.along_depth ? (1 << params.sharers_log2) - 1 : -kRows;
    row = params.along_depth ? thread >> params.sharers_log2 : thread % kRows;
    sharer = params.along_depth ? thread & sharer_bits : thread / kRows;
  }
};

// Adds every `step`-th of `depth` products to the sums of the first `columns` columns.
template <int kColumns, int kLoads, class T>
CUTLASS_EXT_DEVICE void add_products(Quad<float>& sums, const Params& params, const T* a,
                                     const T* b, int depth, int step, int columns) {
  const int64_t a_step = step * params.a.column_stride;
  const int64_t b_step = step * params.b.row_stride;
  const T* column_of_b[kColumns];
#pragma unroll
  for (int j = 0; j < kColumns; ++j)
    column_of_b[j] = b + (j < columns ? j : 0) * params.b.column_stride;
  const auto take = [](const T*& element, int64_t stride, bool is_inside) {
    const T value = is_inside ? *element : T{};
    element = arch::unhoistable(element + stride);
    return value;
  };
  arch::await_previous_kernel();
#pragma unroll 1
  for (; depth > 0; depth -= kLoads * step) {
    T left[kLoads];
    T right[kLoads][kColumns];
#pragma unroll
    for (int i = 0; i < kLoads; ++i) {
      left[i] = take(a, a_step, i * step < depth);
#pragma unroll
      for (int j = 0; j < kColumns; ++j)
        right[i][j] = take(column_of_b[j], b_step, i * step < depth);
    }
#pragma unroll
    for (int j = 0; j < kColumns; ++j) {
      float sum = 0;  // Apart from the total, so that rounding errors grow more slowly.
#pragma unroll
      for (int i = 0; i < kLoads; ++i) {
        sum = fmaf(static_cast<float>(left[i]), static_cast<float>(right[i][j]), sum);
      }
      sums.values[j] += sum;
    }
  }
}

// A tile is smaller than a fragment, whose other elements belong to other blocks.
template <int kRows, int kColumns>
struct TileWriter {
  template <class Result, class Values>
  CUTLASS_EXT_DEVICE void write(const Values& fragment, const EpilogueParams& params, int output,
                                Origin origin) const {
    store_elements<Result>(fragment, params.outputs[output], origin,
                           min(params.m - origin.row, kRows),
                           min(params.n - origin.column, kColumns));
  }
};

template <class Config>
__global__ void __launch_bounds__(kMaxThreads, kResidentThreads / kMaxThreads)
    gemm_kernel(const __grid_constant__ Params params) {
  using T = typename Config::Floats::Default;
  constexpr int kRows = Config::kTileM;
  constexpr int kColumns = Config::kTileN;
  static_assert(sizeof(Quad<float>) == kColumns * sizeof(float));
  __shared__ Quad<float> warp_sums[kMaxThreads / kWarpSize][kRows];

  const Place<kRows> place(params);
  const Work work = params.scheduler.work(static_cast<int>(blockIdx.x), 0);
  const Origin origin = Origin::of(params.scheduler.coord(work.tile), kRows, kColumns);
  const int first = work.first_k_block * Config::kTileK + place.sharer;
  const int end = min((work.first_k_block + work.k_blocks) * Config::kTileK, params.k);
  const int depth = origin.row + place.row < params.epilogue.m ? end - first : 0;
  const int columns = params.epilogue.n - origin.column;
  const T* a = params.a.at<const T>(origin.batch, origin.row + place.row, first);
  const T* b = params.b.at<const T>(origin.batch, first, origin.column);
  const int sharers = 1 << params.sharers_log2;
  if (threadIdx.x < kWarpSize) prefetch_terms(params.epilogue, origin, kRows, kColumns);
  Quad<float> sums{};
  if (columns == 1) {
    add_products<1, kLoneColumnLoads>(sums, params, a, b, depth, sharers, columns);
  } else {
    add_products<kColumns, kSharedLoads>(sums, params, a, b, depth, sharers, columns);
  }

#pragma unroll
  for (int bit = 1; bit < kWarpSize; bit *= 2) {
    if ((bit & place.sharer_bits) == 0) continue;
#pragma unroll
    for (float& sum : sums.values) sum += __shfl_xor_sync(~0U, sum, bit);
  }
  const int warp = arch::warp_index();
  const int warps = static_cast<int>(blockDim.x / kWarpSize);
  if ((arch::lane_index() & place.sharer_bits) == 0) {
    warp_sums[params.along_depth ? place.sharer / kWarpSize : warp][place.row] = sums;
  }
  __syncthreads();

  const int groups = params.along_depth ? ceil_div(sharers, kWarpSize) : warps;
#pragma unroll 1
  for (int row = warp * kFragmentRows; row < min(kRows, params.epilogue.m - origin.row);
       row += warps * kFragmentRows) {
    Fragment<float, Config::kSumColumns> total{};
#pragma unroll 4
    for (int group = 0; group < groups; ++group) {
#pragma unroll
      for (int i = 0; i < (kRows > 8 ? 4 : 2); ++i) {
        const Quad<float>& sum = warp_sums[group][(row + lane_row() + i / 2 * 8) % kRows];
        total.values[i] += sum.values[lane_column() % kColumns + i % 2];
      }
    }
    if (work.partial_slot == Work::kFinal) {
      TileWriter<kRows, kColumns> writer;
      epilogue<Config>(total, params.epilogue, origin.shifted(row, 0), writer);
    } else {
      total.store_partial(partial_at<float>(params.partials, work.partial_slot, Config::kSumRows,
                                            Config::kSumColumns, row, 0));
    }
  }
}

}  // namespace cutlass_ext::thin
