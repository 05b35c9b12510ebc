// The kernel without TMA: a block's warps copy stages with cp.async and share them.
#pragma once

#include <cuda/std/utility>

#include "cutlass_ext/gemm/tiled/finish.cuh"

namespace cutlass_ext::tiled {

// The instruction takes a constant.
template <int kMost = kMaxStages - 2>
CUTLASS_EXT_DEVICE void wait_for_stage(int in_flight) {
  arch::copy_async_wait<kMost>();
  if constexpr (kMost > 0) {
    if (in_flight < kMost) wait_for_stage<kMost - 1>(in_flight);
  }
}

template <class Config, class A, class B>
CUTLASS_EXT_DEVICE void multiply_stage(Multiplier<Config>& multiplier, const Params& params,
                                       const char* stage, int remaining) {
  constexpr int kStride = WarpPlace<Config>::kAlongK * Multiplier<Config>::kStepDepth;
  const int own_k = multiplier.place().k * Multiplier<Config>::kStepDepth;
  if (Multiplier<Config>::kUnrolls && remaining >= Config::kTileK) {
#pragma unroll
    for (int k = 0; k < Config::kTileK; k += kStride)
      multiplier.template step<A, B>(params, stage, own_k + k);
  } else {
#pragma unroll 1
    for (int k = own_k; k < min(remaining, +Config::kTileK); k += kStride)
      multiplier.template step<A, B>(params, stage, k);
  }
}

template <class Config, class A, class B>
CUTLASS_EXT_DEVICE void main_loop(Multiplier<Config>& multiplier, const Params& params,
                                  char* shared, Origin tile, const Work& work) {
  constexpr int kStageBytes = A::kBytes + B::kBytes;

  const int first_k = work.first_k_block * Config::kTileK;
  Loader<A> a(params.a, tile.batch, tile.row, params.epilogue.m, first_k, params.k);
  Loader<B> b(params.b, tile.batch, tile.column, params.epilogue.n, first_k, params.k);

  const auto remaining = [&](int block) { return params.k - first_k - block * Config::kTileK; };
  arch::await_previous_kernel();

  // Each round loads into the stage that the round before has multiplied.
  const int ahead = params.stages - 1;
  // Half of the warps load last, so that each scheduler has one that multiplies meanwhile.
  const int loading_phase = params.staggers ? arch::warp_index() / (kWarps / 2) : 0;
  int stage_offset = 0;
#pragma unroll 1
  for (int block = -ahead; block < work.k_blocks; ++block) {
    char* const spent = shared + stage_offset;
    stage_offset = stage_offset == ahead * kStageBytes ? 0 : stage_offset + kStageBytes;
    char* const stage = shared + stage_offset;
    if (block >= 0) {
      wait_for_stage(ahead - 1);
      a.align(stage, remaining(block));
      b.align(stage + A::kBytes, remaining(block));
      __syncthreads();
    }
#pragma unroll 1
    for (int phase = 0; phase < 2; ++phase) {
      if (phase == loading_phase) {
        if (block + ahead < work.k_blocks) {
          a.load(spent, remaining(block + ahead));
          b.load(spent + A::kBytes, remaining(block + ahead));
        }
        arch::copy_async_commit();
      } else if (block >= 0) {
        multiply_stage<Config, A, B>(multiplier, params, stage, remaining(block));
        multiplier.end_stage(block);
      }
    }
  }
}

template <class Config, class Body>
CUTLASS_EXT_DEVICE void visit_major(const CopiedOperand& operand, Body body) {
  if constexpr (Config::kReadsAnyMajor) {
    visit_either<Major::kDepth, Major::kRows>(operand.major == Major::kDepth, body);
  } else {
    body(cuda::std::integral_constant<Major, Major::kDepth>{});
  }
}

template <class Config>
inline constexpr int kBlocksPerSm = Geometry{Config::kShape}.max_blocks_per_sm();

template <class Config>
__global__ void __launch_bounds__(kThreads, kBlocksPerSm<Config>)
    gemm_kernel(const __grid_constant__ Params params) {
  extern __shared__ __align__(kLineBytes) char tiled_shared[];
  char* const shared = arch::held_in_register(tiled_shared);
  const auto locate = [&](int item) {
    const Work work = params.scheduler.work(item, 0);
    const TileCoord coord = params.scheduler.coord(work.tile);
    return cuda::std::pair{
        work, Origin{coord.batch, coord.row * Config::kTileM, coord.column * Config::kTileN}};
  };
  const auto located = locate(static_cast<int>(blockIdx.x));
  const Work work = located.first;
  const Origin tile = located.second;
  if (threadIdx.x < kWarpSize)
    prefetch_terms(params.epilogue, tile, Config::kTileM, Config::kTileN);

  Multiplier<Config> multiplier;
  visit_major<Config>(params.a, [&]<class A>(A) {
    visit_major<Config>(params.b, [&]<class B>(B) {
      main_loop<Config, StageOf<Config, Config::kTileM, A::value>,
                StageOf<Config, Config::kTileN, B::value>>(multiplier, params, shared, tile, work);
    });
  });
  __syncthreads();
  multiplier.store(reinterpret_cast<typename Config::Sum*>(shared));
  // Found again, because the main loop has no registers to keep them in.
  const auto [same_work, same_tile] = locate(arch::unhoistable(static_cast<int>(blockIdx.x)));
  __syncthreads();
  finish<Config>(params, shared, same_tile, same_work.partial_slot);
}

}  // namespace cutlass_ext::tiled
