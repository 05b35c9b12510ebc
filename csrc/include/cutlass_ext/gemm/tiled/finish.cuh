// The end of a tile: its sums lie in shared memory, and each warp takes a long run of 16 rows.
#pragma once

#include "cutlass_ext/epilogue/light.cuh"
#include "cutlass_ext/gemm/tiled/multiply.cuh"

namespace cutlass_ext::tiled {

// The run that the calling warp finishes, if `column` lies inside the tile.
template <class Config>
struct SharedRun {
  using Sum = typename Config::Sum;
  using Place = WarpPlace<Config>;

  static constexpr int kSlabs = Config::kTileM / kFragmentRows;
  static_assert(Place::kRuns <= kWarps);

  Sum* block_sums;
  int warp = arch::warp_index();
  int row = warp % kSlabs * kFragmentRows;
  int column = warp / kSlabs * Place::kRunColumns;
  Sum* start = block_sums + warp * kFragmentRows * Place::kSumPitch;
  const Sum* own = start + lane_row() * Place::kSumPitch + lane_column();

  // Adds up the warps that shared K, in a fixed order.
  template <int kWidth>
  CUTLASS_EXT_DEVICE Fragment<Sum, kWidth> columns_from(int first_column) const {
    Fragment<Sum, kWidth> sums;
#pragma unroll
    for (int k = 0; k < Place::kAlongK; ++k) {
#pragma unroll
      for (int i = 0; i < sums.kSize; i += 2) {
        const int line = k * Place::kRuns * kFragmentRows + i / 2 % 2 * 8;
        const auto pair = *reinterpret_cast<const Pair<Sum>*>(own + first_column +
                                                              line * Place::kSumPitch + i / 4 * 8);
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
  constexpr int kPiece = Config::kFragmentColumns;

  const EpilogueParams& terms = params.epilogue;
  const SharedRun<Config> run{reinterpret_cast<Sum*>(shared)};
  const Origin origin = tile.shifted(run.row, run.column);
  if (run.column >= Config::kTileN || origin.row >= terms.m || origin.column >= terms.n) return;
  if constexpr (sizeof(Sum) == sizeof(float)) {
    if (terms.is_light && partial_slot == Work::kFinal) {
      return streamed_light_epilogue<Config>(run.template columns_from<kRun>(0), terms, origin,
                                             {terms, origin}, reinterpret_cast<char*>(run.start));
    }
  }
  ResultWriter<kPiece, false> writer(shared + WarpPlace<Config>::kSumsBytes +
                                     run.warp * kFragmentRows * kLineBytes);
#pragma unroll 1
  for (int first = 0; first < min(kRun, terms.n - origin.column); first += kPiece) {
    const auto piece = run.template columns_from<kPiece>(first);
    if (partial_slot == Work::kFinal) {
      epilogue<Config>(piece, terms, origin.shifted(0, first), writer);
    } else {
      piece.store_partial(partial_at<Sum>(params.partials, partial_slot, Config::kTileM,
                                          Config::kTileN, run.row, run.column + first));
    }
  }
}

}  // namespace cutlass_ext::tiled
