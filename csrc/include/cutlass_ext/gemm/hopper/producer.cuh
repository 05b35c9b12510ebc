// The warp that feeds the ring through TMA.
#pragma once

#include "cutlass_ext/epilogue/load.cuh"
#include "cutlass_ext/gemm/hopper/pipeline.cuh"

namespace cutlass_ext::hopper {

// Loads this block's slice of one operand, for itself and for the blocks that share it.
class OperandLoader {
 public:
  CUTLASS_EXT_DEVICE OperandLoader(const CUtensorMap* map, const OperandParams& params, int slice,
                                   uint16_t receivers)
      : map_(map), params_(params), first_line_(slice * params.slice_lines), receivers_(receivers) {}

  CUTLASS_EXT_DEVICE void seek(BatchCoord batch, int row, int k_block) {
    const bool along_depth = params_.stage.major == Major::kDepth;
    at_ = {along_depth ? k_block * params_.stage.line_elements : row,
           first_line_ + (along_depth ? row : k_block * params_.stage.lines),
           batch.inner * params_.inner_step, batch.outer * params_.outer_step};
  }

  CUTLASS_EXT_DEVICE void load_next(char* destination, uint64_t* barrier) {
    destination += first_line_ * kLineBytes;
    for_next_boxes([&](arch::BoxCoord at) {
      if (params_.slice_lines == params_.stage.lines) {
        arch::tma_load(destination, map_, at, barrier, params_.policy);
      } else {
        arch::tma_multicast(destination, map_, at, barrier, receivers_, params_.policy);
      }
      destination += params_.stage.box_bytes();
    });
  }

  CUTLASS_EXT_DEVICE void prefetch_next() {
    for_next_boxes([&](arch::BoxCoord at) { arch::tma_prefetch(map_, at); });
  }

 private:
  template <class Body>
  CUTLASS_EXT_DEVICE void for_next_boxes(Body body) {
    if (params_.stage.major == Major::kDepth) {
      body(at_);
      at_.x += params_.stage.line_elements;
      return;
    }
    arch::BoxCoord at = at_;
#pragma unroll 1
    for (int box = 0; box < params_.stage.boxes; ++box, at.x += params_.stage.line_elements) body(at);
    at_.y += params_.stage.lines;
  }

  const CUtensorMap* map_;
  const OperandParams& params_;
  int first_line_;
  uint16_t receivers_;
  arch::BoxCoord at_{};
};

template <class Config>
CUTLASS_EXT_DEVICE void produce(const Params& params, const BlockPlace& place, Pipeline pipeline) {
  const ClusterShape& cluster = params.cluster;
  const int first_peer = place.k * cluster.tiles();
  int same_row = 0;
#pragma unroll 1
  for (int n = 0; n < cluster.n; ++n) same_row |= 1 << (place.m + n * cluster.m);
  const int same_column = ((1 << cluster.m) - 1) << (place.n * cluster.m);
  OperandLoader a(&params.a_map, params.a, place.n, same_row << first_peer);
  OperandLoader b(&params.b_map, params.b, place.m, same_column << first_peer);

  for (int item = place.first_item; item < params.scheduler.items(); item += place.item_step) {
    const Work work = params.scheduler.work(item, place.k);
    const Origin origin = place.origin<Config>(params, work);
    const auto seek = [&] {
      a.seek(origin.batch, origin.row, work.first_k_block);
      b.seek(origin.batch, origin.column, work.first_k_block);
    };
    if (item == place.first_item) {
      // A prefetch cannot go stale: the previous kernel's writes pass through L2 as well.
      if (arch::elect_one()) {
        seek();
#pragma unroll 1
        for (int block = 0; block < min(params.early_k_blocks, work.k_blocks); ++block) {
          a.prefetch_next();
          b.prefetch_next();
        }
      }
      arch::await_previous_kernel();
    }
    if (arch::elect_one()) {
      seek();
#pragma unroll 1
      for (int block = 0; block < work.k_blocks; ++block, pipeline.advance()) {
        uint64_t* barrier = pipeline.acquire();
        a.load_next(pipeline.stage(), barrier);
        b.load_next(pipeline.stage() + params.a.stage.bytes(), barrier);
      }
    }
    __syncwarp();
    if (work.partial_slot == Work::kFinal) {
      prefetch_terms(params.epilogue, origin, Config::kTileM, Config::kTileN);
    }
    __syncwarp();
  }
  if (arch::elect_one()) pipeline.drain();
  __syncwarp();
}

}  // namespace cutlass_ext::hopper
