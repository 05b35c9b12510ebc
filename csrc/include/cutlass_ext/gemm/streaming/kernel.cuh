// Quantised weights times a few rows of activations, on any GPU and without shared stages.
//
// A sum does not depend on the order of K. So each lane loads whole chunks of weights, and gives
// mma.sync the activations that go with them.
#pragma once

#include "cutlass_ext/gemm/direct/team.cuh"
#include "cutlass_ext/gemm/streaming/params.h"
#include "cutlass_ext/transform/widen.cuh"

namespace cutlass_ext::streaming {

// Four chunks of each of a tile's rows of weights, one for each lane of the row. Rows past the
// edge repeat the last.
template <class Config, class Widen>
class Step {
 public:
  static constexpr int kChunkDepth = 4 * Widen::kPerWord;
  static constexpr int kPerGroup = kGroupDepth / (4 * kChunkDepth);

  CUTLASS_EXT_DEVICE Step(const Params& params, Origin tile, int step)
      : k_((4 * step + arch::lane_index() % 4) * kChunkDepth) {
#pragma unroll
    for (int i = 0; i < kRows; ++i) {
      const int row = min(arch::unhoistable(tile.row) + lane_row() + 8 * i, params.epilogue.m - 1);
      const auto* line =
          reinterpret_cast<const uint4*>(params.weights.at<const char>(tile.batch, row, 0));
      chunks_[i] = k_ < params.k ? __ldcs(line + k_ / kChunkDepth) : uint4{};
      groups_[i] = Widen::kHasGroups ? *params.groups.at<const uint32_t>({}, row, step) : 0;
    }
  }

  template <class Tile>
  CUTLASS_EXT_DEVICE void add_to(Tile& sums, const Params& params, Origin tile) const {
#pragma unroll
    for (int along = 0; along < kChunkDepth; along += 8) {
      Words<Config::kTileN> b[2];
#pragma unroll
      for (int j = 0; j < Config::kTileN / 8; ++j) {
        const int column = min(tile.column + lane_row() + 8 * j, params.epilogue.n - 1);
        const auto* source = params.activations.at<const uint16_t>(tile.batch, column, 0) + k_;
        const uint4 values =
            k_ + along < params.k ? *reinterpret_cast<const uint4*>(source + along) : uint4{};
        b[0].words[j][0] = values.x, b[0].words[j][1] = values.y;
        b[1].words[j][0] = values.z, b[1].words[j][1] = values.w;
      }
#pragma unroll
      for (int half = 0; half < 2; ++half) {
        Words<Config::kTileM> a;
#pragma unroll
        for (int i = 0; i < 2 * kRows; ++i)
          a.words[i / 2][i % 2] =
              Widen(groups_[i / 2])(chunks_[i / 2], along / 2 + 2 * half + i % 2);
        mma_step<Config::kArithmetic>(sums, a, b[half], DType{}, DType{});
      }
    }
  }

 private:
  static constexpr int kRows = Config::kTileM / 8;

  int k_;
  uint4 chunks_[kRows];
  uint32_t groups_[kRows];
};

template <class Config>
inline constexpr int kBlocksPerSm = resident_warps(Config::kShape) / direct::kMaxWarps;

template <class Config>
__global__ void __launch_bounds__(direct::kMaxThreads, kBlocksPerSm<Config>)
    gemm_kernel(const __grid_constant__ Params params) {
  const direct::Team team(params.teams);
  if (team.index() >= params.scheduler.items()) return;
  const Work work = params.scheduler.work(team.index(), 0);
  const Origin tile = Origin::of(params.scheduler.coord(work.tile), Config::kTileM, Config::kTileN);
  WarpTile<float, Config::kTileM, Config::kTileN> sums;
  prefetch_terms(params.epilogue, tile, Config::kTileM, Config::kTileN);
  arch::await_previous_kernel();
  visit_widener<typename Config::Floats::Default>(params.weights.dtype, [&]<class Widen>(Widen) {
    using Weights = Step<Config, Widen>;
    const int first = work.first_k_block * Weights::kPerGroup + team.member();
    const int end = (work.first_k_block + work.k_blocks) * Weights::kPerGroup;
    if (first >= end) return;
    Weights next(params, tile, first);
#pragma unroll 1
    for (int step = first; step < end; step += team.size()) {
      const Weights current = next;
      if (step + team.size() < end) next = {params, tile, step + team.size()};
      current.add_to(sums, params, tile);
    }
  });
  team.finish<Config>(sums, params.epilogue, tile, params.partials, work.partial_slot);
}

}  // namespace cutlass_ext::streaming
