// Where an operand's part of a stage lies in shared memory.
#pragma once

#include "cutlass_ext/gemm/tiled/params.h"

namespace cutlass_ext::tiled {

// The lines that the block copies in one pass lie together, swizzled, and are followed by a spare
// chunk for each. Padding each line instead would make cp.async three times slower.
template <class Config, int kTileRows, Major kMajorValue>
struct StageOf {
  static constexpr int kRows = kTileRows;
  static constexpr Major kMajor = kMajorValue;
  static constexpr int kSize = Config::kElementBytes;
  static constexpr PaddedStage kShape = PaddedStage::of(kMajor, kRows, kSize);
  static constexpr int kBytes = kShape.bytes();
  static constexpr int kLines = kShape.lines;
  static constexpr int kBytesOfLine = kShape.line_bytes;
  static constexpr int kChunks = kBytesOfLine / kChunkBytes;
  static constexpr int kPassLines = kThreads / kChunks < kLines ? kThreads / kChunks : kLines;
  static constexpr int kPassBytes = kPassLines * kShape.pitch();
  static constexpr bool kUsesFma = Geometry{Config::kShape}.uses_fma();

  static CUTLASS_EXT_DEVICE int line_start(unsigned line) {
    return static_cast<int>(line / kPassLines * kPassBytes + line % kPassLines * kBytesOfLine);
  }

  // ldmatrix reads eight neighbouring lines at once. FMA reads every fourth row, or a single line.
  static CUTLASS_EXT_DEVICE int offset(unsigned line, int byte) {
    const unsigned key = kUsesFma                     ? (kMajor == Major::kDepth ? line / 4 : 0)
                         : kBytesOfLine >= kLineBytes ? line
                                                      : line * kBytesOfLine / kLineBytes;
    return (line_start(line) + byte) ^
           static_cast<int>(key % (kChunks < 8 ? kChunks : 8) * kChunkBytes);
  }

  static CUTLASS_EXT_DEVICE int spare_offset(int line_of_pass) {
    return kPassLines * kBytesOfLine + line_of_pass * kChunkBytes;
  }
};

}  // namespace cutlass_ext::tiled
