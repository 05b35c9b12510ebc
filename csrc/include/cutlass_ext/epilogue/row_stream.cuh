// Writes 16 contiguous rows of any alignment in whole sectors.
//
// A store that covers part of a sector makes L2 fetch the rest from memory, which halves the speed
// of writing. So each row lies in shared memory with the misalignment that it has in the result,
// and what a panel leaves of a sector goes out with the next panel.
#pragma once

#include "cutlass_ext/epilogue/convert.cuh"
#include "cutlass_ext/epilogue/params.h"

namespace cutlass_ext {

template <class Result>
class RowStream {
 public:
  static constexpr int kSize = sizeof(Result);
  static constexpr int kWidth = kLineBytes / kSize;

  // `buffer` holds kRowStreamBytes. The rows end after `max_columns`, or at the result's edge.
  CUTLASS_EXT_DEVICE RowStream(char* buffer, const EpilogueParams& params, Origin origin,
                               int max_columns)
      : buffer_(buffer),
        corner_(reinterpret_cast<char*>(
            params.outputs[params.kResult].at<Result>(origin.batch, origin.row, origin.column))),
        pitch_(params.outputs[params.kResult].row_stride * kSize),
        rows_(params.m - origin.row),
        bytes_(min(params.n - origin.column, max_columns) * kSize) {}

  // `panel(index)` gives the values of each `kWidth` columns.
  template <class Panel>
  CUTLASS_EXT_DEVICE void write(Panel panel) {
    const bool is_ragged = (shift(0) | shift(1) | bytes_) % kChunkBytes != 0;
#pragma unroll 1
    for (int done = 0; done < bytes_; done += kLineBytes) {
      lane_ = arch::unhoistable(arch::lane_index());
      const bool is_last = done + kLineBytes >= bytes_;
      __syncwarp();
      fill(panel(done / kLineBytes));
      __syncwarp();
#pragma unroll
      for (int first = 0; first < kFragmentRows; first += kRowsAtOnce) {
        store_chunk(first + lane_ / kChunksAcross, lane_ % kChunksAcross * kChunkBytes, done);
      }
      if (is_ragged && done == 0) store_ragged_ends(false, done);
      if (is_ragged && is_last) store_ragged_ends(true, done);
      const int row = lane_ / 2;
      const int overflow = kLineBytes + lane_ % 2 * kChunkBytes;
      if (is_last) return store_chunk(row, overflow, done);
      __syncwarp();
      chunk(row, overflow - kLineBytes) = chunk(row, overflow);
    }
  }

 private:
  using Bits = UnsignedOfSize<kSize>;

  static constexpr int kChunksAcross = kLineBytes / kChunkBytes;
  static constexpr int kRowsAtOnce = kWarpSize / kChunksAcross;

  CUTLASS_EXT_DEVICE int shift(int row) const {
    const auto low_bits = static_cast<uint32_t>(reinterpret_cast<uintptr_t>(corner_));
    return static_cast<int>((low_bits + row * static_cast<uint32_t>(pitch_)) % kSectorBytes);
  }

  CUTLASS_EXT_DEVICE char* staged(int row) const { return buffer_ + row * kRowStreamPitch; }
  CUTLASS_EXT_DEVICE uint4& chunk(int row, int offset) const {
    return *reinterpret_cast<uint4*>(staged(row) + offset);
  }

  template <class Value, int kColumns>
  CUTLASS_EXT_DEVICE void fill(const Fragment<Value, kColumns>& values) const {
#pragma unroll
    for (int half = 0; half < 2; ++half) {
      const int row = lane_ / 4 + 8 * half;
      Bits* own = reinterpret_cast<Bits*>(staged(row) + shift(row)) + lane_ % 4 * 2;
#pragma unroll
      for (int group = 0; group < values.kGroups; ++group) {
        const auto pair = round_pair<Result>(values.at(half, group, 0), values.at(half, group, 1));
        own[8 * group] = static_cast<Bits>(pair);
        own[8 * group + 1] = static_cast<Bits>(pair >> 8 * kSize);
      }
    }
  }

  CUTLASS_EXT_DEVICE void store_chunk(int row, int offset, int done) const {
    const int position = done + offset - shift(row);
    const uint4 value = chunk(row, offset);
    if (row < rows_ && position >= 0 && position + kChunkBytes <= bytes_) {
      __stwb(reinterpret_cast<uint4*>(corner_ + row * pitch_ + position), value);
    }
  }

  // The elements before each row's first whole chunk, or after its last.
  CUTLASS_EXT_DEVICE void store_ragged_ends(bool is_tail, int done) const {
    constexpr int kAcross = kChunkBytes / kSize;
#pragma unroll
    for (int first = 0; first < kFragmentRows; first += kWarpSize / kAcross) {
      const int row = first + lane_ / kAcross;
      const int head = -shift(row) & (kChunkBytes - 1);
      const int begin = is_tail ? bytes_ - (shift(row) + bytes_) % kChunkBytes : 0;
      const int position = begin + lane_ % kAcross * kSize;
      if (row < rows_ && position >= 0 && position < (is_tail ? bytes_ : min(head, bytes_))) {
        *reinterpret_cast<Bits*>(corner_ + row * pitch_ + position) =
            *reinterpret_cast<const Bits*>(staged(row) + shift(row) + position - done);
      }
    }
  }

  char* buffer_;
  char* corner_;
  int64_t pitch_;
  int rows_;
  int bytes_;
  int lane_ = 0;
};

}  // namespace cutlass_ext
