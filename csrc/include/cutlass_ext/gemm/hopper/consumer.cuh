// A warpgroup that multiplies tiles and finishes them.
#pragma once

#include "cutlass_ext/epilogue/light.cuh"
#include "cutlass_ext/gemm/hopper/exchange.cuh"
#include "cutlass_ext/gemm/hopper/float32_loop.cuh"
#include "cutlass_ext/gemm/hopper/fp8_loop.cuh"
#include "cutlass_ext/gemm/hopper/gated_loop.cuh"
#include "cutlass_ext/gemm/hopper/transposing_loop.cuh"
#include "cutlass_ext/gemm/hopper/widening_loop.cuh"

namespace cutlass_ext::hopper {

template <class Config>
class Consumer {
 public:
  CUTLASS_EXT_DEVICE Consumer(const ParamsOf<Config>& params, const BlockPlace& place, char* shared,
                              int warp)
      : params_(params),
        place_(place),
        shared_(shared),
        warp_(warp),
        first_row_(Config::kWarpgroupsPerTile > 1 ? warp / 4 * kWarpgroupRows : 0),
        warp_row_(first_row_ + warp % 4 * kFragmentRows),
        writer_(shared + params.shared.ring_bytes +
                    warp * params.shared.panels * params.shared.panel_bytes,
                params.stores_by_tma ? params.output_maps : nullptr, params.shared.panels) {}

  CUTLASS_EXT_DEVICE void run(Pipeline pipeline) {
    bool owns_item = !kPingpong || warp_ < 4;
    wait_for_start<Config>(params_);
    if (!Config::kIsWidening && params_.clears_stages) clear_unloaded_depth();
    for (int item = place_.first_item; item < params_.scheduler.items(); item += place_.item_step) {
      const Work work = params_.scheduler.work(item, place_.k);
      owns_item ? compute(pipeline, work, handover_of(item, work)) : pipeline.skip(work.k_blocks);
      owns_item ^= kPingpong;
    }
    writer_.finish();
  }

 private:
  using Sum = typename Config::Sum;
  using Piece = Fragment<Sum, Config::kFragmentColumns>;
  using Affine = cuda::std::conditional_t<Config::kIsWidening, RowAffineValues<Config>,
                                          AffineValues<Config, Config::kTileN>>;

  static constexpr bool kPingpong = Config::kSchedule == Schedule::kPingpong;
  static constexpr int kSlabs = sizeof(Sums<Config>) / sizeof(Sum) / (Config::kTileN / 2);
  static constexpr int kPiecesPerSlab = Config::kTileN / Config::kFragmentColumns;
  static constexpr int kPieces = kSlabs * kPiecesPerSlab;
  static constexpr int kConsumerThreads = Config::kConsumerWarpgroups * kWarpgroupThreads;

  // Either way, one warpgroup multiplies while the other finishes its sums.
  CUTLASS_EXT_DEVICE Handover handover_of(int item, const Work& work) const {
    const Turns turns{warp_ / 4};
    if constexpr (kPingpong) {
      return {turns, item == place_.first_item ? Handover::kNever : 0,
              item + place_.item_step < params_.scheduler.items()};
    }
    // Through an item that fits the ring, the first could hand over twice before the second waits.
    if (!Config::kCanStagger || params_.stagger == 0 || work.k_blocks <= params_.shared.stages)
      return {turns};
    const bool leads = turns.warpgroup == 0;
    return {turns, leads ? Handover::kNever : work.k_blocks - params_.stagger, leads};
  }

  CUTLASS_EXT_DEVICE void compute(Pipeline& pipeline, const Work& work, Handover handover) {
    const Origin tile = place_.origin<Config>(params_, work);
    const bool is_light = params_.finishes_lightly && work.partial_slot == Work::kFinal;
    const bool fetches_terms = Config::kFetchesTermsEarly && is_light;
    if (!Config::kIsGated && !fetches_terms && work.partial_slot == Work::kFinal) {
#pragma unroll 1
      for (int slab = 0; slab < kSlabs; ++slab)
        prefetch_terms(params_.epilogue, slab_origin(tile, slab), kFragmentRows, Config::kTileN);
      __syncwarp();
    }
    arch::wait_for_previous_kernel();
    Affine affine[kSlabs];
    if (fetches_terms) {
#pragma unroll
      for (int slab = 0; slab < kSlabs; ++slab)
        affine[slab] = {params_.epilogue, slab_origin(tile, slab)};
    }
    Sums<Config> sums;
    multiply(sums, pipeline, tile, work, handover);
    // That main loop has no register to keep the writer's place in.
    if constexpr (Config::kIsSplitting) writer_.finish();

    const Exchange<Config> exchange(params_, place_, shared_, warp_, slab_origin(tile, 0));
    if (Config::kCanShareTiles && params_.cluster.k > 1) {
      exchange.swap(part_of<Config::kTileN>(sums, 0), pipeline.received(warp_));
      if (is_light) return finish_share(exchange, affine[0], tile);
    } else if (is_light) {
      return finish_slabs(sums, affine, tile);
    }
    finish_pieces(sums, exchange, tile, work.partial_slot);
  }

  // What no box covers of a stage's K must be zeros, unless the loop can discard it.
  CUTLASS_EXT_DEVICE void clear_unloaded_depth() const {
    const int first = static_cast<int>(threadIdx.x) * kChunkBytes;
    // Along K, all of a thread's chunks hold the same part of it.
    const int own_k = swizzle<kLineBytes>(first) % kLineBytes / Config::kElementBytes;
#pragma unroll 1
    for (const OperandParams& operand : params_.operands) {
      const int depth = operand.depth;
      if (depth >= Config::kTileK) continue;
      const bool along_depth = operand.stage.major == Major::kDepth;
      const int bytes = operand.stage.bytes();
      char* stage = shared_ + operand.stage_offset;
#pragma unroll 1
      for (int left = params_.shared.stages; left > 0;
           --left, stage += params_.shared.stage_bytes) {
#pragma unroll 4
        for (int offset = first; offset < bytes; offset += kConsumerThreads * kChunkBytes) {
          const int k = along_depth ? own_k : (offset / kLineBytes) & (Config::kTileK - 1);
          if (k >= depth) *reinterpret_cast<uint4*>(stage + offset) = {};
        }
      }
    }
    cuda::ptx::fence_proxy_async(cuda::ptx::space_shared);
    wait_until_cleared<Config>();
  }

  CUTLASS_EXT_DEVICE void multiply(Sums<Config>& sums, Pipeline& pipeline, Origin tile,
                                   const Work& work, Handover handover) const {
    static_assert(!Config::kPromotes || (kSlabs == 1 && !kPingpong));
    const auto& [a, b] = params_.operands;
    const StageOffsets offsets{first_row_, b.stage_offset, params_.epilogue.m - tile.row};
    if constexpr (Config::kIsGated) {
      gated_loop<Config>(sums[0], pipeline, params_, tile, first_row_, work, place_.k, handover);
    } else if constexpr (Config::kIsWidening) {
      visit_widener<typename Config::Floats::Default>(a.dtype, [&]<class Widen>(Widen) {
        widening_loop<Config, Widen>(sums[0], pipeline, params_, first_row_, work.k_blocks,
                                     handover);
      });
    } else if constexpr (Config::kArithmetic == Arithmetic::kFloat32) {
      visit_floats<Config::kTileM>(a, [&](auto floats) {
        float32_loop<Config>(sums[0], pipeline, floats, b, offsets, work.k_blocks, handover.turns);
      });
    } else {
      if constexpr (Config::kTransposesA) {
        if (a.stage.major == Major::kRows)
          return transposing_loop<Config>(sums[0], pipeline, offsets, work.k_blocks);
      }
      visit_form<Config::kArithmetic>(a, b, [&]<class Form>(Form) {
        if constexpr (Config::kPromotes) {
          fp8_loop<Config, Form>(sums[0], pipeline, offsets, work.k_blocks);
        } else {
          accumulating_loop<Config, Form>(sums, pipeline, offsets, work.k_blocks, params_.last_step,
                                          handover);
        }
      });
    }
  }

  CUTLASS_EXT_DEVICE int slab_row(int slab) const { return warp_row_ + slab * kWarpgroupRows; }

  CUTLASS_EXT_DEVICE Origin slab_origin(Origin tile, int slab) const {
    return tile.shifted(slab_row(slab), 0);
  }

  template <class Values>
  CUTLASS_EXT_DEVICE Values terms_at(Origin origin, const Values& fetched_early) const {
    return Config::kFetchesTermsEarly ? fetched_early : Values(params_.epilogue, origin);
  }

  CUTLASS_EXT_DEVICE bool is_inside(Origin origin) const {
    return origin.row < params_.epilogue.m && origin.column < params_.epilogue.n;
  }

  CUTLASS_EXT_DEVICE void finish_slabs(const Sums<Config>& sums, const Affine (&affine)[kSlabs],
                                       Origin tile) {
#pragma unroll
    for (int slab = 0; slab < kSlabs; ++slab) {
      const Origin origin = slab_origin(tile, slab);
      // A cluster's spare tile can overlap the result, where its neighbour has written it.
      const int overlap = origin.column > 0 ? Config::kTileN - params_.column_step : 0;
      if (!is_inside(origin.shifted(0, overlap))) break;
      const auto row = part_of<Config::kTileN>(sums, slab);
      if (flag_for_repair<Config>(row, params_.epilogue, origin)) continue;
      if (Config::kIsWidening || Config::kIsGated || params_.stores_by_tma) {
        light_epilogue<Config>(row, params_.epilogue, origin, terms_at(origin, affine[slab]),
                               writer_);
      } else if constexpr (!Config::kIsWidening) {
        streamed_light_epilogue<Config>(row, params_.epilogue, origin,
                                        terms_at(origin, affine[slab]), writer_.staging());
      }
    }
  }

  CUTLASS_EXT_DEVICE void finish_share(const Exchange<Config>& exchange, const Affine& affine,
                                       Origin tile) {
#pragma unroll 1
    for (int index = exchange.first_piece(); index < kPieces; index += params_.cluster.k) {
      const Origin origin = tile.shifted(warp_row_, column_of(index));
      if (!is_inside(origin)) break;
      const auto terms = terms_at(origin, affine.template piece<Config::kFragmentColumns>(index));
      const Piece piece = exchange.total(index);
      if (flag_for_repair<Config>(piece, params_.epilogue, origin)) continue;
      light_epilogue<Config>(piece, params_.epilogue, origin, terms, writer_);
    }
  }

  // A real loop over the fragments keeps one copy of the full epilogue in the kernel.
  CUTLASS_EXT_DEVICE void finish_pieces(const Sums<Config>& sums, const Exchange<Config>& exchange,
                                        Origin tile, int partial_slot) {
    const int parts = Config::kCanShareTiles ? params_.cluster.k : 1;
#pragma unroll 1
    for (int index = parts > 1 ? exchange.first_piece() : 0; index < kPieces; index += parts) {
      const int row = slab_row(index / kPiecesPerSlab);
      const int column = column_of(index);
      const Origin origin = tile.shifted(row, column);
      if (!is_inside(origin)) continue;
      Piece piece;
      if (parts > 1) {
        piece = exchange.total(index);
      } else {
        visit_index<kPieces>(index, [&](int constant) {
          piece = part_of<Config::kFragmentColumns>(sums, constant);
          arch::pin(piece.values);
        });
      }
      if (partial_slot == Work::kFinal) {
        epilogue<Config>(piece, params_.epilogue, origin, writer_);
      } else {
        const int slot = partial_slot * params_.cluster.tiles() + place_.tile_rank(params_.cluster);
        piece.store_partial(
            partial_at<Sum>(params_.partials, slot, Config::kTileM, Config::kTileN, row, column));
      }
    }
  }

  // Fragment `index`, counting along each slab.
  template <int kColumns>
  static CUTLASS_EXT_DEVICE Fragment<Sum, kColumns> part_of(const Sums<Config>& sums, int index) {
    constexpr int kPerSlab = Config::kTileN / kColumns;
    Fragment<Sum, kColumns> part;
#pragma unroll
    for (int i = 0; i < part.kSize; ++i)
      part.values[i] = sums[index / kPerSlab][index % kPerSlab * part.kSize + i];
    return part;
  }

  static CUTLASS_EXT_DEVICE int column_of(int index) {
    return index % kPiecesPerSlab * Config::kFragmentColumns;
  }

  const ParamsOf<Config>& params_;
  const BlockPlace& place_;
  char* shared_;
  int warp_;
  int first_row_;
  int warp_row_;
  ResultWriter<Config::kFragmentColumns, true, Config::kIsWidening> writer_;
};

}  // namespace cutlass_ext::hopper
