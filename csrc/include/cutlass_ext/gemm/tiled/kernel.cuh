// The kernel without TMA: a block's warps copy stages with cp.async and share them.
#pragma once

#include <cuda/std/utility>

#include "cutlass_ext/gemm/tiled/finish.cuh"
#include "cutlass_ext/gemm/tiled/main_loop.cuh"

namespace cutlass_ext::tiled {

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
    return cuda::std::pair{
        work, Origin::of(params.scheduler.coord(work.tile), Config::kTileM, Config::kTileN)};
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
