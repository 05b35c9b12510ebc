// Writes 16 contiguous rows of any alignment in whole sectors, as far as that is possible.
//
// A store that covers part of a sector makes L2 fetch the rest from memory, and even a few of them
// halve the speed of writing. So the rows go through shared memory, where they are misaligned as
// in the result. Rows that follow each other in the result leave as one run, and neighbouring
// tiles may overlap by a sector, so that each sector has one writer.
#pragma once

#include "cutlass_ext/arch/copy.cuh"
#include "cutlass_ext/epilogue/convert.cuh"
#include "cutlass_ext/epilogue/params.h"

namespace cutlass_ext {

template <class Result, int kColumns>
class RowStream {
 public:
  // `buffer` holds row_stream_bytes().
  CUTLASS_EXT_DEVICE RowStream(char* buffer, const EpilogueParams& params, Origin origin)
      : corner_(reinterpret_cast<char*>(
            params.outputs[params.kResult].at<Result>(origin.batch, origin.row, origin.column))),
        pitch_(params.outputs[params.kResult].row_stride * kSize),
        rows_(min(params.m - origin.row, kFragmentRows)),
        columns_(min(params.n - origin.column, kColumns)),
        shares_start_(params.tiles_overlap && origin.column > 0),
        shares_end_(params.tiles_overlap && params.n - origin.column > kColumns),
        staged_(buffer + reinterpret_cast<uintptr_t>(corner_) % kChunkBytes),
        staged_pitch_(is_dense()
                          ? columns_ * kSize
                          : kBytes + kChunkBytes + (static_cast<int>(pitch_) & (kChunkBytes - 1))) {
  }

  // Stages `map(columns, first_column)` of the sums.
  template <class Sum, class Map>
  CUTLASS_EXT_DEVICE void fill(const Fragment<Sum, kColumns>& sums, const Map& map) const {
    constexpr int kWidth = kColumns < kNarrowFragment ? kColumns : kNarrowFragment;
    const int lane = arch::unhoistable(arch::lane_index());
    Bits* upper = reinterpret_cast<Bits*>(staged_ + lane / 4 * staged_pitch_) + lane % 4 * 2;
    Bits* lower = upper + 8 / kSize * staged_pitch_;
    const int room = columns_ - lane % 4 * 2;
    __syncwarp();
#pragma unroll
    for (int first = 0; first < kColumns; first += kWidth) {
      if (first > 0 && first >= columns_) break;
      const auto values = map(sums.template columns_from<kWidth>(first), first);
#pragma unroll
      for (int i = 0; i < 2 * values.kGroups; ++i) {
        const int column = first + i / 2 * 8;
        const auto pair =
            round_pair<Result>(values.at(i % 2, i / 2, 0), values.at(i % 2, i / 2, 1));
        Bits* row = i % 2 == 0 ? upper : lower;
        if (column < room) row[column] = static_cast<Bits>(pair);
        if (column + 1 < room) row[column + 1] = static_cast<Bits>(pair >> 8 * kSize);
      }
    }
    __syncwarp();
  }

  CUTLASS_EXT_DEVICE void drain() const {
    const int lane = arch::unhoistable(arch::lane_index());
    if (is_dense()) {
      const Run run = run_of(0, rows_ * columns_ * kSize);
#pragma unroll 4
      for (int at = run.first_chunk + lane * kChunkBytes; at + kChunkBytes <= run.end;
           at += kWarpSize * kChunkBytes)
        __stwb(reinterpret_cast<uint4*>(corner_ + at),
               *reinterpret_cast<const uint4*>(staged_ + at));
    } else {
      drain_rows(lane);
    }
    const int strays =
        static_cast<int>(reinterpret_cast<uintptr_t>(corner_) | pitch_) | columns_ * kSize;
    if (strays % kChunkBytes != 0 && !(shares_start_ && shares_end_)) drain_ragged_ends(lane);
  }

 private:
  static constexpr int kSize = sizeof(Result);
  static constexpr int kBytes = kColumns * kSize;

  using Bits = UnsignedOfSize<kSize>;

  // Offsets from the start of a row: what this tile writes of it, and the first whole chunk of
  // that.
  struct Run {
    int begin;
    int first_chunk;
    int end;
  };

  CUTLASS_EXT_DEVICE bool is_dense() const { return pitch_ == columns_ * kSize; }

  CUTLASS_EXT_DEVICE Run run_of(int row, int bytes) const {
    const auto start = static_cast<uint32_t>(reinterpret_cast<uintptr_t>(corner_)) +
                       row * static_cast<uint32_t>(pitch_);
    const int to_sector = static_cast<int>(-start % kSectorBytes);
    return {shares_start_ ? to_sector : 0,
            to_sector & (shares_start_ ? kSectorBytes - 1 : kChunkBytes - 1),
            shares_end_ ? kBytes - kSectorBytes + to_sector : bytes};
  }

  CUTLASS_EXT_DEVICE void drain_rows(int lane) const {
    constexpr int kAcross = kBytes > 256 ? 32 : kBytes > 128 ? 16 : kBytes > 64 ? 8 : 4;
    constexpr int kDown = kWarpSize / kAcross;
    constexpr int kTogether = kDown < 4 ? 4 : kFragmentRows / kDown;
#pragma unroll 1
    for (int offset = 0; offset < columns_ * kSize; offset += kAcross * kChunkBytes) {
#pragma unroll 1
      for (int first = 0; first < kFragmentRows; first += kTogether * kDown) {
        uint4 chunks[kTogether];
        int positions[kTogether];
        const auto row = [&](int i) {
          return first + i * kDown + (kDown == 1 ? 0 : lane / kAcross);
        };
#pragma unroll
        for (int i = 0; i < kTogether; ++i) {
          const Run run = run_of(row(i), columns_ * kSize);
          const int at = run.first_chunk + offset + lane % kAcross * kChunkBytes;
          const bool is_inside = row(i) < rows_ && at + kChunkBytes <= run.end;
          positions[i] = is_inside ? at : -1;
          chunks[i] = *reinterpret_cast<const uint4*>(staged_ + row(i) * staged_pitch_ +
                                                      (is_inside ? at : run.first_chunk));
        }
#pragma unroll
        for (int i = 0; i < kTogether; ++i)
          arch::store_if(positions[i] >= 0,
                         reinterpret_cast<uint4*>(corner_ + row(i) * pitch_ + positions[i]),
                         chunks[i]);
      }
    }
  }

  // The elements before each run's first whole chunk and after its last.
  CUTLASS_EXT_DEVICE void drain_ragged_ends(int lane) const {
    constexpr int kAcross = kChunkBytes / kSize;
    const int runs = is_dense() ? 1 : rows_;
    const int bytes = (is_dense() ? rows_ : 1) * columns_ * kSize;
    const bool is_tail = lane / kAcross % 2 == 1;
#pragma unroll 4
    for (int row = lane / (2 * kAcross); row < runs; row += kWarpSize / (2 * kAcross)) {
      const Run run = run_of(row, bytes);
      const int tail = run.first_chunk + (max(run.end - run.first_chunk, 0) & -kChunkBytes);
      const int at = (is_tail ? tail : run.begin) + lane % kAcross * kSize;
      if (at < (is_tail ? run.end : min(run.first_chunk, run.end))) {
        *reinterpret_cast<Bits*>(corner_ + row * pitch_ + at) =
            *reinterpret_cast<const Bits*>(staged_ + row * staged_pitch_ + at);
      }
    }
  }

  char* corner_;
  int64_t pitch_;
  int rows_;
  int columns_;
  bool shares_start_;
  bool shares_end_;
  char* staged_;
  int staged_pitch_;
};

}  // namespace cutlass_ext
