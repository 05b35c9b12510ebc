// Brings an operand of any alignment into one warp's shared memory, and reads it from there.
//
// Lines are copied as the aligned 16-byte chunks that contain them, so each keeps its
// misalignment in shared memory, where reading single elements is cheap.
#pragma once

#include "cutlass_ext/arch/copy.cuh"
#include "cutlass_ext/gemm/direct/params.h"
#include "cutlass_ext/visit.cuh"

namespace cutlass_ext::direct {

// Reads elements that are neighbours in K. Coordinates come as a part that depends on the lane
// and a constant part, so that the constant ends up in the instruction.
template <class Bits, int kRows, Major kMajor, bool kAligned>
struct StageReader {
  static constexpr int kSize = sizeof(Bits);
  static constexpr int kPitch = PaddedStage::of(kMajor, kRows, kSize).pitch();
  static constexpr int kPeriod = kChunkBytes / kSize;  // Lines this far apart are aligned alike.

  const char* data;
  int first_shift;
  int shift_step;

  template <class Vector>
  CUTLASS_EXT_DEVICE Vector read(int lane_row, int row, int lane_k, int k) const {
    Vector vector;
    if constexpr (kAligned) {
      vector = *reinterpret_cast<const Vector*>(at(lane_row, row, lane_k, k));
    } else {
      Bits elements[sizeof(Vector) / kSize];
#pragma unroll
      for (int i = 0; i < sizeof(Vector) / kSize; ++i) {
        elements[i] = *reinterpret_cast<const Bits*>(kMajor == Major::kDepth
                                                         ? at(lane_row, row, lane_k, k + i)
                                                         : at(lane_k, k + i, lane_row, row));
      }
      memcpy(&vector, elements, sizeof(Vector));
    }
    return vector;
  }

  CUTLASS_EXT_DEVICE const char* at(int lane_line, int line, int lane_position,
                                    int position) const {
    const int shift =
        kAligned ? 0
                 : (first_shift + (lane_line + line % kPeriod) * shift_step) & (kChunkBytes - 1);
    return data + (lane_line * kPitch + lane_position * kSize + shift) +
           (line * kPitch + position * kSize);
  }
};

// `kRows` rows of an operand. `Bits` is an unsigned integer of the element's size.
template <class Bits, int kRows>
class StagedOperand {
 public:
  static constexpr int kSize = sizeof(Bits);
  static constexpr int kDepth = kLineBytes / kSize;

  CUTLASS_EXT_DEVICE StagedOperand(const CopiedOperand& params, BatchCoord batch, int row,
                                   int extent, int k)
      : params_(params),
        origin_(reinterpret_cast<const char*>(params.major == Major::kDepth
                                                  ? params.lines.at<Bits>(batch, row, 0)
                                                  : params.lines.at<Bits>(batch, 0, row))),
        rows_(min(extent - row, kRows)) {
    if (params.is_contiguous) {
      first_shift_ = static_cast<int>(reinterpret_cast<uintptr_t>(origin_) % kChunkBytes);
      shift_step_ = static_cast<int>(pitch()) & (kChunkBytes - 1);
    }
    if (params.is_contiguous && params.end % kChunkBytes != 0) {
      reaches_end_ = passes_end(origin_ + (params.major == Major::kDepth
                                               ? (rows_ - 1) * pitch() + int64_t{k} * kSize
                                               : (k - 1) * pitch() + rows_ * kSize));
    }
  }

  // Starts copying `depth` elements of each row, from `first_k`. Zeros follow them.
  CUTLASS_EXT_DEVICE void load(char* stage, int first_k, int depth) const {
    if (!params_.is_contiguous) return gather(stage, first_k, depth);
    const uint32_t address = arch::unhoistable(static_cast<int>(arch::shared_address(stage)));
    visit_either<Major::kDepth, Major::kRows>(params_.major == Major::kDepth, [&](auto major) {
      copy<major.value>(lines_of(major.value, address, first_k, depth));
    });
  }

  // The copy leaves out the lines whose last chunk would pass the end of the operand.
  CUTLASS_EXT_DEVICE void load_last_lines(char* stage, int first_k, int depth) const {
    if (!reaches_end_) return;
    const Lines range = lines_of(params_.major, 0, first_k, depth);
    const PaddedStage layout = PaddedStage::of(params_.major, kRows, kSize);
#pragma unroll 1
    for (int line = range.copied; line < range.count; ++line) {
      const char* source = range.source + line * pitch();
      char* destination =
          stage + line * layout.pitch() + reinterpret_cast<uintptr_t>(source) % kChunkBytes;
#pragma unroll
      for (int first = 0; first < (kRows > kDepth ? kRows : kDepth); first += kWarpSize) {
        const int offset = (first + arch::lane_index()) * kSize;
        const Bits element =
            offset < range.bytes ? *reinterpret_cast<const Bits*>(source + offset) : Bits{0};
        if (offset < layout.line_bytes) *reinterpret_cast<Bits*>(destination + offset) = element;
      }
    }
  }

  // Calls `body` with a reader of the stage from element `k`, a multiple of 16 bytes.
  template <class Body>
  CUTLASS_EXT_DEVICE void visit(const char* stage, int k, Body body) const {
    if (params_.major == Major::kRows) {
      using Reader = StageReader<Bits, kRows, Major::kRows, false>;
      body(Reader{stage + k * Reader::kPitch, first_shift_, shift_step_});
    } else if (is_misaligned()) {
      body(StageReader<Bits, kRows, Major::kDepth, false>{stage + k * kSize, first_shift_,
                                                          shift_step_});
    } else {
      body(StageReader<Bits, kRows, Major::kDepth, true>{stage + k * kSize, 0, 0});
    }
  }

 private:
  struct Lines {
    uint32_t stage;
    const char* source;
    int count;
    int padded_count;  // The lines from `count` up to here become zeros.
    int bytes;
    int copied = count;
  };

  CUTLASS_EXT_DEVICE Lines lines_of(Major major, uint32_t stage, int first_k, int depth) const {
    Lines range = major == Major::kDepth ? Lines{stage, origin_ + int64_t{first_k} * kSize, rows_,
                                                 rows_, depth * kSize}
                                         : Lines{stage, origin_ + first_k * pitch(), depth,
                                                 round_up(depth, 32 / kSize), rows_ * kSize};
#pragma unroll 1
    while (reaches_end_ && range.copied > 0 &&
           passes_end(range.source + (range.copied - 1) * pitch() + range.bytes))
      --range.copied;
    return range;
  }

  CUTLASS_EXT_DEVICE bool passes_end(const char* line_end) const {
    return reinterpret_cast<uintptr_t>(line_end) > params_.end / kChunkBytes * kChunkBytes;
  }

  CUTLASS_EXT_DEVICE int64_t pitch() const { return params_.lines.row_stride * kSize; }
  CUTLASS_EXT_DEVICE bool is_misaligned() const { return (first_shift_ | shift_step_) != 0; }

  template <Major kMajor>
  CUTLASS_EXT_DEVICE void copy(const Lines& range) const {
    constexpr PaddedStage kLayout = PaddedStage::of(kMajor, kRows, kSize);
    constexpr int kChunks = kLayout.line_bytes / kChunkBytes;
    const int lane = arch::unhoistable(arch::lane_index());
    if constexpr (kMajor == Major::kDepth) {
      // Short lines take half as many copies.
      constexpr int kFew = kChunks / 2;
      if (range.bytes <= (is_misaligned() ? kFew / 2 : kFew) * kChunkBytes) {
        return copy_chunks<kMajor, kWarpSize / kFew>(range, lane / kFew, lane % kFew * kChunkBytes);
      }
    }
    copy_chunks<kMajor, kWarpSize / kChunks>(range, lane / kChunks, lane % kChunks * kChunkBytes);
    if (is_misaligned()) copy_chunks<kMajor, kWarpSize>(range, lane, kLayout.line_bytes);
  }

  // Copies the chunk at `offset` of every `kStep`-th line.
  template <Major kMajor, int kStep>
  CUTLASS_EXT_DEVICE void copy_chunks(const Lines& range, int first_line, int offset) const {
    constexpr PaddedStage kLayout = PaddedStage::of(kMajor, kRows, kSize);
    // Lines this far apart are aligned alike, and so share their arithmetic.
    constexpr int kPeriod = kStep * kSize > kChunkBytes ? kStep : kChunkBytes / kSize;
    const uint32_t destination = range.stage + first_line * kLayout.pitch() + offset;
#pragma unroll
    for (int phase = 0; phase < kPeriod && phase < kLayout.lines; phase += kStep) {
      const char* start = range.source + (first_line + phase) * pitch() + offset;
      const int shift = static_cast<int>(reinterpret_cast<uintptr_t>(start) % kChunkBytes);
      const int wanted = min(max(shift + range.bytes - offset, 0), kChunkBytes);
      start -= shift;
      // As late as possible: what comes before overlaps the previous kernel.
      if (phase == 0) arch::await_previous_kernel();
#pragma unroll
      for (int line = phase; line < kLayout.lines; line += kPeriod, start += kPeriod * pitch()) {
        if (line >= kFragmentRows && line % kFragmentRows < kPeriod && line >= range.padded_count)
          break;
        const bool is_padding = kMajor == Major::kRows && line >= range.count - first_line;
        if (line < (is_padding ? range.padded_count : range.copied) - first_line) {
          arch::copy_async(destination + line * kLayout.pitch(), start, is_padding ? 0 : wanted);
        }
      }
    }
  }

  // No direction is contiguous.
  CUTLASS_EXT_DEVICE void gather(char* stage, int first_k, int depth) const {
    constexpr int kPitch = PaddedStage::of(Major::kDepth, kRows, kSize).pitch();
    arch::await_previous_kernel();
#pragma unroll 4
    for (int i = arch::unhoistable(arch::lane_index()); i < rows_ * kDepth; i += kWarpSize) {
      const int row = i / kDepth;
      const int k = i % kDepth;
      const auto* line = reinterpret_cast<const Bits*>(origin_ + row * pitch());
      reinterpret_cast<Bits*>(stage + row * kPitch)[k] =
          k < depth ? line[(first_k + k) * params_.lines.column_stride] : Bits{0};
    }
  }

  const CopiedOperand& params_;
  const char* origin_;
  int rows_;
  int first_shift_ = 0;
  int shift_step_ = 0;
  bool reaches_end_ = false;
};

}  // namespace cutlass_ext::direct
