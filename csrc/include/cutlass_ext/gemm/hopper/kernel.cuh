// The persistent, warp-specialised TMA + wgmma kernel, for every arithmetic and tile.
#pragma once

#include "cutlass_ext/gemm/hopper/consumer.cuh"
#include "cutlass_ext/gemm/hopper/producer.cuh"

namespace cutlass_ext::hopper {

template <class Config>
__global__ void __launch_bounds__(Config::kHopperThreads, Config::kSharesMultiprocessor ? 2 : 1)
    gemm_kernel(const __grid_constant__ ParamsOf<Config> params) {
#ifdef __CUDA_ARCH_FEAT_SM90_ALL
  extern __shared__ __align__(1024) char hopper_shared[];
  constexpr int kWarps = Config::kHopperThreads / kWarpSize;
  constexpr int kProducerWarp = 4 * Config::kConsumerWarpgroups;
  constexpr bool kTradesRegisters = !Config::kSharesMultiprocessor;

  const int warp = arch::warp_index();
  const BlockPlace place(params.cluster);
  const Pipeline pipeline(hopper_shared, params, place);
  const int operand = warp - kProducerWarp;
  const bool produces = operand >= 0 && operand < kProducerWarps;
  if (produces && arch::elect_one()) Producer<Config>(params, place, operand).prefetch_maps();
  if (warp == 0 && params.stores_by_tma && arch::elect_one()) {
    arch::prefetch_tensor_map(&params.output_maps[EpilogueParams::kResult]);
  }
  pipeline.initialize(warp, kWarps, 4 * Config::kWarpgroupsPerTile, Config::kSplitterWarps);
  __syncthreads();
  if (params.cluster.tiles() > 1) arch::cluster_sync_relaxed();

  // Where blocks share a tile, all their threads meet twice: when the sums are published, and
  // when they have been read.
  const bool shares_tile = params.cluster.k > 1;
  if (warp < kProducerWarp) {
    if constexpr (kTradesRegisters) arch::grow_registers<Config::kIsSplitting ? 216 : 232>();
    Consumer<Config>(params, place, hopper_shared, warp).run(pipeline);
  } else if (!Config::kIsSplitting || warp < kWarps - Config::kSplitterWarps) {
    if constexpr (kTradesRegisters) arch::shrink_registers<40>();
    if (produces) Producer<Config>(params, place, operand).run(pipeline);
    if (shares_tile) arch::cluster_sync_relaxed();
  } else if constexpr (Config::kIsSplitting) {
    if constexpr (kTradesRegisters) arch::shrink_registers<40>();
    run_splitter<Config>(params, place, pipeline);
    if (shares_tile) arch::cluster_sync_relaxed();
  }
  if (shares_tile) arch::cluster_sync_relaxed();
#endif
}

}  // namespace cutlass_ext::hopper
