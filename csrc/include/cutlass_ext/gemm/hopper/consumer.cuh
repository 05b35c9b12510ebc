// A warpgroup that multiplies tiles and finishes them.
#pragma once

#include "cutlass_ext/epilogue/epilogue.cuh"
#include "cutlass_ext/gemm/hopper/main_loop.cuh"

namespace cutlass_ext::hopper {

template <class Config>
class Consumer {
 public:
  CUTLASS_EXT_DEVICE Consumer(const Params& params, const BlockPlace& place, char* shared, int warp)
      : params_(params),
        place_(place),
        shared_(shared),
        turns_{warp / 4},
        first_row_(Config::kWarpgroupsPerTile > 1 ? warp / 4 * kSlabs * kWarpgroupRows : 0),
        warp_row_(first_row_ + warp % 4 * kFragmentRows),
        writer_(shared + params.shared.ring_bytes +
                    warp * params.shared.panels * params.shared.panel_bytes,
                params.stores_by_tma ? params.output_maps : nullptr, params.shared.panels,
                params.store_policy) {}

  CUTLASS_EXT_DEVICE void run(Pipeline pipeline) {
    const int items = params_.scheduler.items();
    bool owns_item = !kPingpong || turns_.warpgroup == 0;
    arch::await_previous_kernel();
    for (int item = place_.first_item; item < items; item += place_.item_step) {
      const Work work = params_.scheduler.work(item, place_.k);
      if (owns_item) {
        Sums<Config> sums;
        if (kPingpong && item != place_.first_item) turns_.wait();
        multiply(sums, pipeline, work.k_blocks, item + place_.item_step < items);
        finish(sums, work);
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
  static constexpr int kRingFreeBarrier = 1;

  CUTLASS_EXT_DEVICE void multiply(Sums<Config>& sums, Pipeline& pipeline, int k_blocks,
                                   bool has_successor) const {
    const StageOffsets offsets{first_row_, params_.a.stage.bytes()};
    visit_form<Config::kArithmetic>(params_.a, params_.b, [&]<class Form>(Form) {
      if constexpr (Config::kArithmetic == Arithmetic::kFloat32 ||
                    Config::kArithmetic == Arithmetic::kFp8) {
        promoting_loop<Config, Form>(sums, pipeline, offsets, k_blocks, turns_, params_.take_turns);
      } else {
        accumulating_loop<Config, Form>(sums, pipeline, offsets, k_blocks, [&] {
          if (kPingpong && has_successor) turns_.pass();
        });
      }
    });
  }

  // A real loop over the fragments keeps one copy of the epilogue in the kernel.
  CUTLASS_EXT_DEVICE void finish(const Sums<Config>& sums, const Work& work) {
    const Origin tile = place_.origin<Config>(params_, work);
    const int parts = params_.cluster.k;
    if (parts > 1) publish(sums, tile);
#pragma unroll 1
    for (int index = 0; index < kPieces; ++index) {
      const int row = row_of(index);
      const int column = column_of(index);
      const Origin origin = tile.shifted(row, column);
      if (origin.row >= params_.epilogue.m || origin.column >= params_.epilogue.n) continue;
      Piece piece;
      if (parts == 1) {
        select(piece, sums, index);
      } else if ((row / kFragmentRows + index) % parts == place_.k) {
        gather(piece, row, column);
      } else {
        continue;
      }
      if (work.partial_slot == Work::kFinal) {
        epilogue<Config>(piece, params_.epilogue, origin, writer_);
      } else {
        const int slot = work.partial_slot * params_.cluster.tiles() + place_.tile_rank(params_.cluster);
        piece.store_partial(partial(params_.partials, slot, row, column));
      }
    }
  }

  // Registers cannot be indexed at run time, so each fragment has a branch that copies it. The
  // comment in the assembly keeps the compiler from merging them into one load from local memory.
  template <int kCandidate = 0>
  static CUTLASS_EXT_DEVICE void select(Piece& piece, const Sums<Config>& sums, int index) {
    if constexpr (kCandidate + 1 < kPieces) {
      if (index != kCandidate) return select<kCandidate + 1>(piece, sums, index);
    }
    piece = piece_of(sums, kCandidate);
    arch::pin(piece.values);
    asm volatile("// fragment %0" ::"n"(kCandidate));
  }

  static CUTLASS_EXT_DEVICE Piece piece_of(const Sums<Config>& sums, int index) {
    Piece piece;
#pragma unroll
    for (int i = 0; i < Piece::kSize; ++i) {
      piece.values[i] = sums[index / kPiecesPerSlab][index % kPiecesPerSlab * Piece::kSize + i];
    }
    return piece;
  }

  // Blocks that share a tile have no other, so the ring is free to carry their sums.
  CUTLASS_EXT_DEVICE void publish(const Sums<Config>& sums, Origin tile) const {
    arch::named_barrier_sync(kRingFreeBarrier, Config::kWarpgroupsPerTile * kWarpgroupThreads);
#pragma unroll
    for (int index = 0; index < kPieces; ++index) {
      if (tile.row + row_of(index) < params_.epilogue.m) {
        piece_of(sums, index).store_partial(partial(shared_, 0, row_of(index), column_of(index)));
      }
    }
    arch::cluster_sync();
  }

  CUTLASS_EXT_DEVICE void gather(Piece& piece, int row, int column) const {
    const Quad<Sum>* own = partial(shared_, 0, row, column);
    piece = {};
#pragma unroll 1
    for (int part = 0; part < params_.cluster.k; ++part) {
      const int rank = part * params_.cluster.tiles() + place_.tile_rank(params_.cluster);
      piece.add_partial(static_cast<const Quad<Sum>*>(__cluster_map_shared_rank(own, rank)));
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

  const Params& params_;
  const BlockPlace& place_;
  char* shared_;
  Turns turns_;
  int first_row_;
  int warp_row_;
  ResultWriter<true> writer_;
};

}  // namespace cutlass_ext::hopper
