// Adds up the sums of the blocks of a cluster that share a tile's K.
//
// The tile's pieces are dealt out among the blocks. A warp sends each of its pieces to the same
// warp of the piece's owner, which takes less time than if the owner fetched it. Those blocks have
// no other tile, so their rings are free to receive.
#pragma once

#include <cuda/std/bit>

#include "cutlass_ext/arch/copy.cuh"
#include "cutlass_ext/gemm/hopper/pipeline.cuh"

namespace cutlass_ext::hopper {

template <class Config>
class Exchange {
 public:
  using Sum = typename Config::Sum;
  using Piece = Fragment<Sum, Config::kFragmentColumns>;

  // `origin` is that of the warp's rows.
  CUTLASS_EXT_DEVICE Exchange(const Params& params, const BlockPlace& place, char* ring, int warp,
                              Origin origin)
      : params_(params), place_(place), ring_(ring), warp_(warp), origin_(origin) {}

  // Called by every consumer warp of the cluster. Returns once this warp has all that is its own.
  CUTLASS_EXT_DEVICE void swap(const Fragment<Sum, Config::kTileN>& sums, uint64_t* barrier) const {
    arch::cluster_arrive();
    const ClusterShape& cluster = params_.cluster;
    const int first_rank = arch::unhoistable(place_.tile_rank(cluster));
    const int columns = rows() > 0 ? params_.epilogue.n - origin_.column : 0;
    char* const own_part = slot(place_.k);
    int owner = arch::unhoistable(first_owner());
    int owned = 0;
    arch::cluster_wait();
#pragma unroll
    for (int index = 0; index < kPieces && index * kWidth < columns; ++index) {
      const auto piece = sums.template columns_from<kWidth>(index * kWidth);
      char* destination = own_part + (index - owner) * kPieceBytes;
      if (owner == place_.k) {
        ++owned;
        for_each_chunk([&](int chunk) {
          *reinterpret_cast<uint4*>(destination + chunk * kChunkPitch) = bits_of(piece, chunk);
        });
      } else {
        const int rank = first_rank + owner * cluster.tiles();
        const uint32_t remote = arch::address_in_block(destination, rank);
        const uint32_t remote_barrier = arch::address_in_block(barrier, rank);
        for_each_chunk([&](int chunk) {
          arch::send(remote + chunk * kChunkPitch, bits_of(piece, chunk), remote_barrier);
        });
      }
      if (++owner == cluster.k) owner = 0;
    }
    __syncwarp();
    if (owned == 0) return;
    if (arch::elect_one()) {
      cuda::ptx::mbarrier_arrive_expect_tx(
          cuda::ptx::sem_release, cuda::ptx::scope_cta, cuda::ptx::space_shared, barrier,
          owned * (cluster.k - 1) * rows() * (kPieceBytes / kFragmentRows));
    }
    arch::mbarrier_wait(barrier, 0, cuda::ptx::scope_cluster);
    __syncwarp();
  }

  // This warp owns every cluster.k-th of its pieces, from this one on.
  CUTLASS_EXT_DEVICE int first_piece() const {
    return place_.k - first_owner() + (place_.k < first_owner() ? params_.cluster.k : 0);
  }

  // The parts are added in their order, whichever block does it.
  CUTLASS_EXT_DEVICE Piece total(int index) const {
    Piece piece{};
    const char* source = slot(index - place_.k);
#pragma unroll 1
    for (int part = 0; part < params_.cluster.k; ++part, source += kPieceBytes) {
      Quad<Sum> quads[2 * kChunksPerRow] = {};
      for_each_chunk([&](int chunk) {
        quads[chunk] = *reinterpret_cast<const Quad<Sum>*>(source + chunk * kChunkPitch);
      });
#pragma unroll
      for (int i = 0; i < Piece::kSize; ++i)
        piece.values[position(i / 4, i % 4)] += quads[i / 4].values[i % 4];
    }
    return piece;
  }

 private:
  static constexpr int kWidth = Config::kFragmentColumns;
  static constexpr int kPieces = Config::kTileN / kWidth;
  static constexpr int kChunksPerRow = kWidth / 16;  // Of each lane.
  static constexpr int kChunkPitch = kWarpSize * kChunkBytes;
  static constexpr int kPieceBytes = piece_bytes(Config::kShape);

  CUTLASS_EXT_DEVICE int rows() const {
    return min(params_.epilogue.m - origin_.row, kFragmentRows);
  }
  CUTLASS_EXT_DEVICE int first_owner() const {
    return params_.parts.divide(warp_ * kPieces).remainder;
  }

  // Piece `i` of the tile, as block `k` has it, goes to slot i - owner + k of block owner.
  CUTLASS_EXT_DEVICE char* slot(int from_first_piece) const {
    return ring_ + (warp_ * kPieces + from_first_piece) * kPieceBytes +
           arch::unhoistable(arch::lane_index()) * kChunkBytes;
  }

  // A chunk holds sums of one row, so that rows past the result's edge need not travel.
  static CUTLASS_EXT_DEVICE int position(int chunk, int i) {
    return chunk % kChunksPerRow * 8 + i / 2 * 4 + chunk / kChunksPerRow * 2 + i % 2;
  }

  static CUTLASS_EXT_DEVICE uint4 bits_of(const Piece& piece, int chunk) {
    const auto bits = [&](int i) {
      return cuda::std::bit_cast<uint32_t>(piece.values[position(chunk, i)]);
    };
    return {bits(0), bits(1), bits(2), bits(3)};
  }

  template <class Body>
  CUTLASS_EXT_DEVICE void for_each_chunk(Body body) const {
#pragma unroll
    for (int half = 0; half < 2; ++half) {
      if (lane_row() >= rows() - 8 * half) continue;
#pragma unroll
      for (int chunk = 0; chunk < kChunksPerRow; ++chunk) body(half * kChunksPerRow + chunk);
    }
  }

  const Params& params_;
  const BlockPlace& place_;
  char* ring_;
  int warp_;
  Origin origin_;
};

}  // namespace cutlass_ext::hopper
