// The end of a tile: its sums lie in shared memory, and each warp takes a long run of 16 rows.
#pragma once

#include "cutlass_ext/epilogue/light.cuh"
#include "cutlass_ext/gemm/tiled/multiply.cuh"

namespace cutlass_ext::tiled {

// Adds up the warps that shared K, in a fixed order.
template <class Config>
struct SharedSums {
  using Sum = typename Config::Sum;
  using Place = WarpPlace<Config>;

  const Sum* own;

  template <int kWidth>
  CUTLASS_EXT_DEVICE Fragment<Sum, kWidth> columns_from(int first_column) const {
    Fragment<Sum, kWidth> sums;
#pragma unroll
    for (int k = 0; k < Place::kAlongK; ++k) {
#pragma unroll
      for (int i = 0; i < sums.kSize; i += 2) {
        const int row = k * Place::kRuns * kFragmentRows + i / 2 % 2 * 8;
        const auto pair = *reinterpret_cast<const Pair<Sum>*>(own + first_column +
                                                              row * Place::kSumPitch + i / 4 * 8);
        sums.values[i] = k == 0 ? pair.first : sums.values[i] + pair.first;
        sums.values[i + 1] = k == 0 ? pair.second : sums.values[i + 1] + pair.second;
      }
    }
    return sums;
  }
};

template <class Config>
CUTLASS_EXT_DEVICE void finish(const Params& params, char* shared, Origin tile, int partial_slot) {
  using Sum = typename Config::Sum;
  constexpr int kRun = WarpPlace<Config>::kRunColumns;
  constexpr int kSlabs = Config::kTileM / kFragmentRows;
  constexpr int kPiece = Config::kFragmentColumns;
  static_assert(WarpPlace<Config>::kRuns <= kWarps);

  const EpilogueParams& terms = params.epilogue;
  const int warp = arch::warp_index();
  const int row = warp % kSlabs * kFragmentRows;
  const int column = warp / kSlabs * kRun;
  const Origin origin = tile.shifted(row, column);
  if (column >= Config::kTileN || origin.row >= terms.m || origin.column >= terms.n) return;
  Sum* const run =
      reinterpret_cast<Sum*>(shared) + warp * kFragmentRows * WarpPlace<Config>::kSumPitch;
  const SharedSums<Config> sums{run + lane_row() * WarpPlace<Config>::kSumPitch + lane_column()};
  if constexpr (sizeof(Sum) == sizeof(float)) {
    if (terms.is_light && partial_slot == Work::kFinal) {
      return streamed_light_epilogue<Config>(sums.template columns_from<kRun>(0), terms, origin,
                                             reinterpret_cast<char*>(run));
    }
  }
  ResultWriter<kPiece, false> writer(shared + WarpPlace<Config>::kSumsBytes +
                                     warp * kFragmentRows * kLineBytes);
#pragma unroll 1
  for (int first = 0; first < min(kRun, terms.n - origin.column); first += kPiece) {
    const auto piece = sums.template columns_from<kPiece>(first);
    if (partial_slot == Work::kFinal) {
      epilogue<Config>(piece, terms, origin.shifted(0, first), writer);
    } else {
      piece.store_partial(partial_at<Sum>(params.partials, partial_slot, Config::kTileM,
                                          Config::kTileN, row, column + first));
    }
  }
}

}  // namespace cutlass_ext::tiled
