// A warpgroup that multiplies tiles and finishes them.
#pragma once

#include "cutlass_ext/epilogue/light.cuh"
#include "cutlass_ext/gemm/hopper/gated_loop.cuh"
#include "cutlass_ext/gemm/hopper/promoting_loop.cuh"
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
        turns_{warp / 4},
        first_row_(Config::kWarpgroupsPerTile > 1 ? warp / 4 * kSlabs * kWarpgroupRows : 0),
        warp_row_(first_row_ + warp % 4 * kFragmentRows),
        writer_(shared + params.shared.ring_bytes +
                    warp * params.shared.panels * params.shared.panel_bytes,
                params.stores_by_tma ? params.output_maps : nullptr, params.shared.panels) {}

  CUTLASS_EXT_DEVICE void run(Pipeline pipeline) {
    const int items = params_.scheduler.items();
    bool owns_item = !kPingpong || turns_.warpgroup == 0;
    if (!Config::kIsWidening && params_.is_shallow) clear_unloaded_depth();
    arch::wait_for_previous_kernel();
    for (int item = place_.first_item; item < items; item += place_.item_step) {
      const Work work = params_.scheduler.work(item, place_.k);
      if (owns_item) {
        const Origin tile = place_.origin<Config>(params_, work);
        if (kPingpong && item != place_.first_item) turns_.wait();
        if constexpr (Config::kIsWidening) {
          compute_widening(pipeline, tile, work);
        } else {
          compute(pipeline, tile, work, item + place_.item_step < items);
        }
      } else {
        pipeline.skip(work.k_blocks);
      }
      owns_item ^= kPingpong;
    }
    writer_.finish();
  }

 private:
  using Sum = typename Config::Sum;
  using Piece = Fragment<Sum, Config::kFragmentColumns>;

  static constexpr bool kPingpong = Config::kSchedule == Schedule::kPingpong;
  static constexpr int kSlabs = sizeof(Sums<Config>) / sizeof(Sum) / (Config::kTileN / 2);
  static constexpr int kPiecesPerSlab = Config::kTileN / Config::kFragmentColumns;
  static constexpr int kPieces = kSlabs * kPiecesPerSlab;
  static constexpr int kConsumersBarrier = 1;
  static constexpr int kConsumerThreads = Config::kConsumerWarpgroups * kWarpgroupThreads;

  CUTLASS_EXT_DEVICE void compute(Pipeline& pipeline, Origin tile, const Work& work,
                                  bool has_successor) {
    Sums<Config> sums;
    if constexpr (Config::kIsGated) {
      gated_loop<Config>(sums[0], pipeline, params_, tile, first_row_, work, place_.k);
    } else {
      multiply(sums, pipeline, tile, work.k_blocks, has_successor);
    }
    // That main loop has no register to keep the writer's place in.
    if constexpr (Config::kIsSplitting) writer_.finish();
    if (params_.finishes_lightly && work.partial_slot == Work::kFinal)
      return finish_slabs(sums, tile);
    finish_pieces(sums, tile, work.partial_slot, [&](const Piece& piece, Origin origin) {
      epilogue<Config>(piece, params_.epilogue, origin, writer_);
    });
  }

  CUTLASS_EXT_DEVICE void compute_widening(Pipeline& pipeline, Origin tile, const Work& work) {
    using Half = typename Config::Floats::Default;
    const EpilogueParams& terms = params_.epilogue;
    Sums<Config> sums;
    // Its loads wait together with those of the first stage.
    const RowAffineMap<Config> affine(terms, tile.shifted(warp_row_, 0));
    visit_widener<Half>(params_.operands[0].dtype, [&]<class Widen>(Widen) {
      widening_loop<Config, Widen>(sums[0], pipeline, params_, first_row_, work.k_blocks);
    });
    finish_pieces(sums, tile, work.partial_slot, [&](const Piece& piece, Origin origin) {
      if (!params_.finishes_lightly) return epilogue<Config>(piece, terms, origin, writer_);
      writer_.template send<Half>(piece, terms, terms.kResult, origin, affine);
    });
  }

  // The tensor cores read all of a stage's K, so what no box covers must be zeros.
  CUTLASS_EXT_DEVICE void clear_unloaded_depth() const {
#pragma unroll 1
    for (const OperandParams& operand : params_.operands) {
      const StageLayout& layout = operand.stage;
#pragma unroll 1
      for (int offset = static_cast<int>(threadIdx.x) * kChunkBytes; offset < layout.bytes();
           offset += kConsumerThreads * kChunkBytes) {
        const int k = layout.major == Major::kDepth ? offset % kLineBytes / Config::kElementBytes
                                                    : offset / kLineBytes % layout.lines;
        char* chunk = shared_ + operand.stage_offset + swizzle<kLineBytes>(offset);
#pragma unroll 1
        for (int stage = 0; k >= operand.depth && stage < params_.shared.stages; ++stage) {
          *reinterpret_cast<uint4*>(chunk + stage * params_.shared.stage_bytes) = {};
        }
      }
    }
    cuda::ptx::fence_proxy_async(cuda::ptx::space_shared);
    wait_until_cleared<Config>();
  }

  CUTLASS_EXT_DEVICE void multiply(Sums<Config>& sums, Pipeline& pipeline, Origin tile,
                                   int k_blocks, bool has_successor) const {
    static_assert(!Config::kPromotes || (kSlabs == 1 && !kPingpong));
    const StageOffsets offsets{first_row_, params_.operands[1].stage_offset,
                               params_.operands[1].stage.major, params_.epilogue.m - tile.row};
    if constexpr (Config::kTransposesA) {
      if (params_.operands[0].stage.major == Major::kRows)
        return transposing_loop<Config>(sums[0], pipeline, offsets, k_blocks);
    }
    visit_form<Config::kArithmetic>(
        params_.operands[0], params_.operands[1], [&]<class Form>(Form) {
          if constexpr (Config::kPromotes) {
            promoting_loop<Config, Form>(sums[0], pipeline, offsets, k_blocks, turns_);
          } else {
            accumulating_loop<Config, Form>(sums, pipeline, offsets, k_blocks, [&] {
              if (kPingpong && has_successor) turns_.pass();
            });
          }
        });
  }

  CUTLASS_EXT_DEVICE bool is_inside(Origin origin) const {
    return origin.row < params_.epilogue.m && origin.column < params_.epilogue.n;
  }

  CUTLASS_EXT_DEVICE void finish_slabs(const Sums<Config>& sums, Origin tile) {
#pragma unroll
    for (int slab = 0; slab < kSlabs; ++slab) {
      const Origin origin = tile.shifted(warp_row_ + slab * kWarpgroupRows, 0);
      // A cluster's spare tile can overlap the result, where its neighbour has written it.
      const int overlap = origin.column > 0 ? Config::kTileN - params_.column_step : 0;
      if (!is_inside(origin.shifted(0, overlap))) break;
      const auto row = part_of<Config::kTileN>(sums, slab);
      if (flag_for_repair<Config>(row, params_.epilogue, origin)) continue;
      if (params_.stores_by_tma) {
        light_epilogue<Config>(row, params_.epilogue, origin, writer_);
      } else {
        streamed_light_epilogue<Config>(row, params_.epilogue, origin, writer_.staging());
      }
    }
  }

  // A real loop over the fragments keeps one copy of the full epilogue in the kernel.
  template <class Finish>
  CUTLASS_EXT_DEVICE void finish_pieces(const Sums<Config>& sums, Origin tile, int partial_slot,
                                        Finish finish) {
    const int parts = kPingpong ? 1 : params_.cluster.k;
    if (parts > 1) publish(sums, tile);
#pragma unroll 1
    for (int index = 0; index < kPieces; ++index) {
      const int row = row_of(index);
      const int column = column_of(index);
      const Origin origin = tile.shifted(row, column);
      if (!is_inside(origin)) continue;
      Piece piece;
      if (parts == 1) {
        visit_index<kPieces>(index, [&](int constant) {
          piece = part_of<Config::kFragmentColumns>(sums, constant);
          arch::pin(piece.values);
        });
      } else if ((row / kFragmentRows + index) % parts == place_.k) {
        gather(piece, row, column);
      } else {
        continue;
      }
      if (partial_slot == Work::kFinal) {
        finish(piece, origin);
      } else {
        const int slot = partial_slot * params_.cluster.tiles() + place_.tile_rank(params_.cluster);
        piece.store_partial(partial(params_.partials, slot, row, column));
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

  // Blocks that share a tile have no other, so the ring is free to carry their sums.
  CUTLASS_EXT_DEVICE void publish(const Sums<Config>& sums, Origin tile) const {
    arch::named_barrier_sync(kConsumersBarrier, kConsumerThreads);
#pragma unroll
    for (int index = 0; index < kPieces; ++index) {
      if (tile.row + row_of(index) < params_.epilogue.m) {
        part_of<Config::kFragmentColumns>(sums, index)
            .store_partial(partial(shared_, 0, row_of(index), column_of(index)));
      }
    }
    arch::cluster_sync();
  }

  CUTLASS_EXT_DEVICE void gather(Piece& piece, int row, int column) const {
    const Quad<Sum>* own = partial(shared_, 0, row, column);
    piece = {};
    // As many parts as the registers allow are fetched together, since each takes a round trip.
    constexpr int kTogether = sizeof(Sums<Config>) <= 256 ? (Piece::kSize <= 16 ? 4 : 2) : 1;
#pragma unroll 1
    for (int first = 0; first < params_.cluster.k; first += kTogether) {
#pragma unroll
      for (int part = first; part < first + kTogether; ++part) {
        const int rank = part * params_.cluster.tiles() + place_.tile_rank(params_.cluster);
        piece.add_partial(static_cast<const Quad<Sum>*>(__cluster_map_shared_rank(own, rank)),
                          part == first || part < params_.cluster.k ? Piece::kGroups : 0);
      }
    }
  }

  static CUTLASS_EXT_DEVICE Quad<Sum>* partial(void* base, int slot, int row, int column) {
    return partial_at<Sum>(base, slot, Config::kTileM, Config::kTileN, row, column);
  }

  CUTLASS_EXT_DEVICE int row_of(int index) const {
    return warp_row_ + index / kPiecesPerSlab * kWarpgroupRows;
  }

  static CUTLASS_EXT_DEVICE int column_of(int index) {
    return index % kPiecesPerSlab * Config::kFragmentColumns;
  }

  const ParamsOf<Config>& params_;
  const BlockPlace& place_;
  char* shared_;
  Turns turns_;
  int first_row_;
  int warp_row_;
  ResultWriter<Config::kFragmentColumns, true, Config::kIsWidening> writer_;
};

}  // namespace cutlass_ext::hopper
