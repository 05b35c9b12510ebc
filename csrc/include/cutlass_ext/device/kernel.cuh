// The tiled kernel's main loop, followed by an epilogue that is a functor.
#pragma once

#include "cutlass_ext/device/element.cuh"
#include "cutlass_ext/gemm/tiled/kernel.cuh"

namespace cutlass_ext::device::detail {

// Calls `body(index, row, column)` for this lane's values of a fragment that lie in `out`.
template <int kColumns, class Out, class Body>
CUTLASS_EXT_DEVICE void for_each_inside(const Out& out, Origin origin, Body body) {
#pragma unroll
  for (int i = 0; i < kColumns / 2; ++i) {
    const int row = origin.row + lane_row() + i / 2 % 2 * 8;
    const int column = origin.column + lane_column() + i / 4 * 8 + i % 2;
    if (row < out.rows && column < out.columns) body(i, row, column);
  }
}

// Each warp takes one run of the sums in shared memory.
template <class Config, class Out, class Epilogue>
CUTLASS_EXT_DEVICE void finish_with(const Epilogue& epilogue, const Out& out,
                                    typename Config::Sum* shared, Origin tile) {
  using Place = tiled::WarpPlace<Config>;
  using Result = typename Out::Element;
  constexpr int kPiece = Config::kFragmentColumns;

  const tiled::SharedRun<Config> sums{shared};
  if (sums.column >= Config::kTileN) return;
  const Origin run = tile.shifted(sums.row, sums.column);
#pragma unroll 1
  for (int first = 0; first < Place::kRunColumns; first += kPiece) {
    const auto piece = sums.template columns_from<kPiece>(first);
    // The functor may read `out`, so a store between two calls would make their loads take turns.
    Fragment<Result, kPiece> results{};
    for_each_inside<kPiece>(out, run.shifted(0, first), [&](int i, int row, int column) {
      results.values[i] = round_to<Result>(epilogue(piece.values[i], row, column));
    });
    for_each_inside<kPiece>(out, run.shifted(0, first), [&](int i, int row, int column) {
      out(row, column) = results.values[i];
    });
  }
}

template <class Config, class StageA, class StageB, class Out, class Epilogue>
__global__ void __launch_bounds__(tiled::kThreads, tiled::kBlocksPerSm<Config>)
    functor_gemm_kernel(const __grid_constant__ tiled::Params params,
                        const __grid_constant__ Out out,
                        const __grid_constant__ Epilogue epilogue) {
  extern __shared__ __align__(kLineBytes) char functor_gemm_shared[];
  char* const shared = arch::held_in_register(functor_gemm_shared);
  auto* const sums = reinterpret_cast<typename Config::Sum*>(shared);
  const auto origin_of = [&](int tile) {
    return Origin::of(params.scheduler.coord(tile), Config::kTileM, Config::kTileN);
  };
  const int tile = static_cast<int>(blockIdx.x);

  tiled::Multiplier<Config> multiplier;
  if (params.k > 0) {
    tiled::main_loop<Config, StageA, StageB>(multiplier, params, shared, origin_of(tile),
                                             params.scheduler.work(tile, 0));
  }
  __syncthreads();
  multiplier.store(sums);
  __syncthreads();
  finish_with<Config>(epilogue, out, sums, origin_of(arch::unhoistable(tile)));
}

}  // namespace cutlass_ext::device::detail
