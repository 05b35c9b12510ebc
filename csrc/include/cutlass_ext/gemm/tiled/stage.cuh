// Where the operands of a stage lie in shared memory, and which part of the tile a warp takes.
#pragma once

#include "cutlass_ext/arch/sync.cuh"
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
  static constexpr int kBytes = Geometry{Config::kShape}.operand_bytes(kMajor, kRows);
  static constexpr int kLines = kShape.lines;
  static constexpr int kBytesOfLine = kShape.line_bytes;
  static constexpr int kChunks = kBytesOfLine / kChunkBytes;
  static constexpr int kPassLines = pass_lines(kShape);
  static constexpr int kPassBytes = pass_bytes(kShape);
  static constexpr bool kUsesFma = Geometry{Config::kShape}.uses_fma();

  static constexpr bool kUsesLdmatrix =
      !kUsesFma && (kSize == 2 || (kSize < 8 && kMajor == Major::kDepth));

  static CUTLASS_EXT_DEVICE int line_start(unsigned line) {
    return static_cast<int>(line / kPassLines * kPassBytes + line % kPassLines * kBytesOfLine);
  }

  // ldmatrix reads a chunk of eight neighbouring lines at once, and single loads two chunks of
  // four. FMA reads every fourth row, or a single line.
  static CUTLASS_EXT_DEVICE int offset(unsigned line, int byte) {
    const unsigned key =
        kUsesFma ? (kMajor == Major::kDepth ? line / 4 : 0)
                 : (kBytesOfLine >= kLineBytes ? line : line * kBytesOfLine / kLineBytes) *
                       (kUsesLdmatrix ? 1 : 2);
    return (line_start(line) + byte) ^
           static_cast<int>(key % (kChunks < 8 ? kChunks : 8) * kChunkBytes);
  }

  static CUTLASS_EXT_DEVICE int spare_offset(int line_of_pass) {
    return kPassLines * kBytesOfLine + line_of_pass * kChunkBytes;
  }
};

template <class Config>
struct WarpPlace {
  static constexpr int kRows = Geometry{Config::kShape}.warp_m();
  static constexpr int kColumns = Geometry{Config::kShape}.warp_n();
  static constexpr int kAlongK = Geometry{Config::kShape}.k_warps();

  static constexpr int kRunColumns = Geometry{Config::kShape}.run_columns();
  static constexpr int kSumsBytes = Geometry{Config::kShape}.sums_bytes();
  static constexpr int kRuns = Geometry{Config::kShape}.runs();
  static constexpr int kSumPitch =
      Geometry{Config::kShape}.run_bytes() / kFragmentRows / sizeof(typename Config::Sum);
  static constexpr int kDown = Config::kTileM / kRows;

  int warp = arch::warp_index();
  int row = warp % kDown * kRows;
  int column = warp % (kWarps / kAlongK) / kDown * kColumns;
  int k = kAlongK == 1 ? 0 : warp / (kWarps / kAlongK);

  // The block's sums are [k][run along the rows][row][column within the run].
  template <class Sum>
  CUTLASS_EXT_DEVICE Sum* corner_in(Sum* sums) const {
    return sums +
           ((k * (Config::kTileN / kRunColumns) + column / kRunColumns) * Config::kTileM + row) *
               kSumPitch +
           column % kRunColumns;
  }
};

}  // namespace cutlass_ext::tiled
