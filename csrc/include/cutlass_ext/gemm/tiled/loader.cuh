// Brings the stages of one operand into a block's shared memory, from lines of any alignment.
//
// A line is copied as the aligned chunks that contain it. If it is misaligned, the warp that copied
// it then shifts it into place.
#pragma once

#include "cutlass_ext/arch/copy.cuh"
#include "cutlass_ext/gemm/tiled/stage.cuh"

namespace cutlass_ext::tiled {

// The 16 bytes that begin `shift` bytes into `low`.
template <int kElementBytes>
CUTLASS_EXT_DEVICE uint4 shifted_chunk(uint4 low, uint4 high, int shift) {
  uint32_t words[] = {low.x, low.y, low.z, low.w, high.x, high.y, high.z, high.w};
#pragma unroll
  for (int i = 0; i < 6; ++i) words[i] = (shift & 8) != 0 ? words[i + 2] : words[i];
#pragma unroll
  for (int i = 0; i < 5; ++i) words[i] = (shift & 4) != 0 ? words[i + 1] : words[i];
#pragma unroll
  for (int i = 0; i < 4 && kElementBytes < 4; ++i)
    words[i] = __funnelshift_r(words[i], words[i + 1], 8 * shift);
  return {words[0], words[1], words[2], words[3]};
}

template <class Stage>
class Loader {
 public:
  CUTLASS_EXT_DEVICE Loader(const CopiedOperand& operand, BatchCoord batch, int row, int extent,
                            int first_k, int depth)
      : operand_(operand), rows_(min(extent - row, Stage::kRows)) {
    const auto* corner = reinterpret_cast<const char*>(
        operand.lines.at<Bits>(batch, kAlongDepth ? row : first_k, kAlongDepth ? first_k : row));
    const char* start = corner + own_line() * pitch();
    shift_ = static_cast<int>(reinterpret_cast<uintptr_t>(start) % kChunkBytes);
    source_ = start - shift_ + own_chunk() * kChunkBytes;
    const char* end =
        corner + (lines(depth) - 1) * pitch() + int64_t{kAlongDepth ? depth : rows_} * Stage::kSize;
    if (operand.end % kChunkBytes != 0 && reinterpret_cast<uintptr_t>(end) > last_chunk()) {
      careful_depth_ = !kAlongDepth && pitch() == 0 ? depth : 2 * kDepth;
    }
  }

  // How much of `depth` lies in stages of whole chunks, with all their rows and nothing to shift.
  CUTLASS_EXT_DEVICE int plain_depth(int depth) const {
    return operand_.is_aligned && rows_ == Stage::kRows ? max(depth - careful_depth_, 0) : 0;
  }

  // Starts copying the next stage, if any of K is `remaining`. Zeros follow its end.
  CUTLASS_EXT_DEVICE void load(char* stage, int remaining) {
    if (!has_lines()) return;
    const bool is_whole = remaining > careful_depth_;
    if (!is_whole && remaining > 0) copy_exactly(stage, min(remaining, kDepth));
    if (is_whole && takes_spare_chunk()) {
      const int pass = arch::unhoistable(own_chunk());
      copy_whole_chunk(true, stage, pass, kChunks, (kChunks - pass) * kChunkBytes);
    }
#pragma unroll
    for (int pass = 0; pass < kPasses; ++pass)
      copy_whole_chunk(is_whole, stage, pass, own_chunk(), 0);
    source_ += stage_stride();
  }

  // The same in parts, for a stage within plain_depth(). The last part moves on to the next stage.
  template <int kPart, int kParts>
  CUTLASS_EXT_DEVICE void load_plainly(char* stage, bool is_due) {
    const char* source = arch::unhoistable(source_);
#pragma unroll
    for (int pass = kPart; pass < kPasses; pass += kParts)
      arch::copy_async_if(is_due, place_of(stage, pass, own_chunk()),
                          source + pass * pass_stride());
    if (kPart == kParts - 1) source_ = source + stage_stride();
  }

  // Called once this thread's copies into the stage have landed.
  CUTLASS_EXT_DEVICE void align(char* stage, int remaining) const {
    constexpr int kTogether = kPasses < 2 ? 1 : 2;
    if (!is_shifted() || !has_lines()) return;
    const int shift = arch::unhoistable(shift_);
    const int own = arch::unhoistable(own_chunk()) % kChunks;
    __builtin_assume(own >= 0);
    __syncwarp();
#pragma unroll
    for (int first = 0; first < kPasses; first += kTogether) {
      if (first * kLinesAtOnce >= lines(remaining)) break;
      const auto chunk = [&](int i, int on) -> uint4& {
        return *reinterpret_cast<uint4*>(place_of(stage, first + i, own + on));
      };
      uint4 aligned[kTogether];
#pragma unroll
      for (int i = 0; i < kTogether; ++i)
        aligned[i] = shifted_chunk<Stage::kSize>(chunk(i, 0), chunk(i, 1), shift);
      __syncwarp();
#pragma unroll
      for (int i = 0; i < kTogether; ++i) chunk(i, 0) = aligned[i];
    }
  }

 private:
  using Bits = UnsignedOfSize<Stage::kSize>;

  static constexpr bool kAlongDepth = Stage::kMajor == Major::kDepth;
  static constexpr int kDepth = kLineBytes / Stage::kSize;
  static constexpr int kChunks = Stage::kChunks;
  static constexpr int kLinesAtOnce = Stage::kPassLines;
  static constexpr int kPasses = Stage::kLines / kLinesAtOnce;
  static_assert(kLinesAtOnce % (Stage::kUsesLdmatrix ? 8 : 4) == 0,
                "a thread's lines must be aligned and swizzled alike");

  static_assert(kChunks <= kWarpSize || Stage::kSize == 8, "one warp shifts each line");

  // float64 is always aligned, since its lines can be longer than a warp.
  CUTLASS_EXT_DEVICE bool is_shifted() const { return Stage::kSize < 8 && !operand_.is_aligned; }

  static CUTLASS_EXT_DEVICE int own_line() { return static_cast<int>(threadIdx.x / kChunks); }
  static CUTLASS_EXT_DEVICE int own_chunk() { return static_cast<int>(threadIdx.x % kChunks); }
  static CUTLASS_EXT_DEVICE bool has_lines() {
    return kLinesAtOnce * kChunks == kThreads || own_line() < Stage::kLines;
  }
  static CUTLASS_EXT_DEVICE char* place_of(char* stage, int pass, int chunk) {
    return stage + pass * Stage::kPassBytes +
           (chunk == kChunks ? Stage::spare_offset(own_line())
                             : Stage::offset(own_line(), chunk * kChunkBytes));
  }

  CUTLASS_EXT_DEVICE int64_t pitch() const { return operand_.lines.row_stride * Stage::kSize; }
  CUTLASS_EXT_DEVICE int64_t pass_stride() const { return kLinesAtOnce * pitch(); }
  CUTLASS_EXT_DEVICE int64_t stage_stride() const {
    return kAlongDepth ? kLineBytes : kDepth * pitch();
  }
  CUTLASS_EXT_DEVICE int lines(int depth) const { return kAlongDepth ? rows_ : depth; }
  CUTLASS_EXT_DEVICE int line_bytes(int depth) const {
    return (kAlongDepth ? depth : rows_) * Stage::kSize;
  }
  CUTLASS_EXT_DEVICE uintptr_t last_chunk() const {
    return operand_.end / kChunkBytes * kChunkBytes;
  }

  // The threads of a line share out the spare chunks of their passes.
  CUTLASS_EXT_DEVICE bool takes_spare_chunk() const {
    return is_shifted() && own_chunk() < kPasses;
  }

  CUTLASS_EXT_DEVICE const char* own_source(int pass) const {
    return source_ + pass * pass_stride();
  }

  // What a chunk holds beyond the tile's rows only reaches results that nobody stores.
  CUTLASS_EXT_DEVICE void copy_whole_chunk(bool is_due, char* stage, int pass, int chunk,
                                           int offset) const {
    const bool is_wanted =
        (!kAlongDepth || pass * kLinesAtOnce < rows_ - own_line()) &&
        ((kAlongDepth && offset == 0) || chunk * kChunkBytes < shift_ + line_bytes(kDepth));
    arch::copy_async_if(is_due && is_wanted, place_of(stage, pass, chunk),
                        own_source(pass) + offset);
  }

  CUTLASS_EXT_DEVICE void copy_exactly(char* stage, int depth) const {
    const auto take = [&](int pass, int chunk) {
      const int offset = (chunk - own_chunk()) * kChunkBytes;
      const int wanted = min(
          max(arch::unhoistable(shift_) + line_bytes(depth) - chunk * kChunkBytes, 0), kChunkBytes);
      const bool is_inside = pass * kLinesAtOnce < lines(depth) - own_line();
      copy_near_end(place_of(stage, pass, chunk), own_source(pass) + offset,
                    is_inside ? wanted : 0);
    };
#pragma unroll 1
    for (int pass = 0; pass * kLinesAtOnce < lines(kDepth); ++pass)
      take(pass, arch::unhoistable(own_chunk()));
    if (takes_spare_chunk()) take(arch::unhoistable(own_chunk()), kChunks);
  }

  // An asynchronous copy counts as reading its whole chunk, which must not leave the operand.
  CUTLASS_EXT_DEVICE void copy_near_end(char* destination, const char* source, int bytes) const {
    if (bytes == 0 || reinterpret_cast<uintptr_t>(source) != last_chunk()) {
      return arch::copy_async(arch::shared_address(destination), source, bytes);
    }
    Bits elements[kChunkBytes / Stage::kSize];
#pragma unroll
    for (int i = 0; i < kChunkBytes / Stage::kSize; ++i)
      elements[i] = i * Stage::kSize < bytes ? reinterpret_cast<const Bits*>(source)[i] : Bits{0};
#pragma unroll
    for (int i = 0; i < kChunkBytes / Stage::kSize; ++i)
      reinterpret_cast<Bits*>(destination)[i] = elements[i];
  }

  const CopiedOperand& operand_;
  int rows_;
  int shift_;
  const char* source_;
  // The end of K that needs zeros, or may touch the chunk that the operand ends in.
  int careful_depth_ = kDepth - 1;
};

}  // namespace cutlass_ext::tiled
