// The persistent, warp-specialised TMA + wgmma kernel, for every arithmetic and tile.
#pragma once

#include "cutlass_ext/gemm/hopper/consumer.cuh"
#include "cutlass_ext/gemm/hopper/producer.cuh"

namespace cutlass_ext::hopper {

// The first four warps share out the tensor maps.
template <class Config>
CUTLASS_EXT_DEVICE void prefetch_maps(const ParamsOf<Config>& params, int warp) {
  constexpr int kOperands = 2;
  if (warp < kOperands) {
#pragma unroll
    for (int map = 0; map < kOperandMaps; ++map) {
      if (params.operands[warp].used_maps >> map & 1)
        arch::prefetch_tensor_map(&params.operand_maps[warp][map]);
    }
  }
  if (warp == kOperands && params.stores_by_tma)
    arch::prefetch_tensor_map(&params.output_maps[EpilogueParams::kResult]);
  if constexpr (Config::kHasSide) {
    if (warp == kOperands + 1 && params.side_bytes > 0) arch::prefetch_tensor_map(&params.side_map);
  }
}

template <class Config>
__global__ void __launch_bounds__(Config::kHopperThreads, Config::kSharesMultiprocessor ? 2 : 1)
    gemm_kernel(const __grid_constant__ ParamsOf<Config> params) {
#ifdef __CUDA_ARCH_FEAT_SM90_ALL
  extern __shared__ __align__(1024) char hopper_shared[];
  constexpr int kWarps = Config::kHopperThreads / kWarpSize;
  constexpr int kProducerWarp = 4 * Config::kConsumerWarpgroups;
  constexpr bool kTradesRegisters = !Config::kSharesMultiprocessor;

  const int warp = arch::warp_index();

  // The producers find their first tile while the consumers set up the barriers.
  // Where blocks share a tile, all meet again when the rings are free.
  if (warp < kProducerWarp) {
    if (arch::elect_one()) prefetch_maps<Config>(params, warp);
    Pipeline(hopper_shared, params)
        .initialize(warp, kProducerWarp, 4 * Config::kWarpgroupsPerTile, Config::kSplitterWarps);
    arrive_at_start(params);
    if constexpr (kTradesRegisters) arch::grow_registers<Config::kConsumerRegisters>();
    const BlockPlace place(params.cluster);
    Consumer<Config>(params, place, hopper_shared, warp).run({hopper_shared, params});
    return;
  }
  arrive_at_start(params);
  if constexpr (kTradesRegisters) arch::shrink_registers<Config::kProducerRegisters>();
  const BlockPlace place(params.cluster);
  const Pipeline pipeline(hopper_shared, params);
  const int operand = warp - kProducerWarp;
  if (operand < kProducerWarps) {
    Producer<Config>(params, place, operand).run(pipeline);
  } else {
    wait_for_start<Config>(params);
    if constexpr (Config::kIsSplitting) {
      if (warp >= kWarps - Config::kSplitterWarps) run_splitter<Config>(params, place, pipeline);
    }
  }
  if (params.cluster.k > 1) {
    arch::cluster_arrive();
    arch::cluster_wait();
  }
#endif
}

}  // namespace cutlass_ext::hopper
