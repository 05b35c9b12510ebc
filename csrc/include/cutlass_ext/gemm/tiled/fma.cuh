// A warp's share of a stage in float32, on the CUDA cores.
#pragma once

#include "cutlass_ext/epilogue/fragment.cuh"
#include "cutlass_ext/gemm/tiled/stage.cuh"

namespace cutlass_ext::tiled {

// A lane holds four rows, and four of every 16 columns.
template <class Config>
class FmaMultiplier {
 public:
  using Place = WarpPlace<Config>;

  template <class A, class B>
  CUTLASS_EXT_DEVICE void multiply(const Params& /*params*/, const char* stage, int remaining,
                                   Origin /*tile*/) {
#pragma unroll 1
    for (int k = place_.k * 4; k < min(remaining, +Config::kTileK); k += Place::kAlongK * 4)
      step<A, B>(stage, k);
    if (remaining / Config::kTileK % Place::kAlongK == 0) end_run();
  }

  CUTLASS_EXT_DEVICE void store(float* sums) {
    end_run();
    float* own = Place{}.corner_in(sums) + own_row() * Place::kSumPitch + own_column();
#pragma unroll
    for (int i = 0; i < kGroups * 4; ++i) {
      const float* row = total_[i / 4].values[i % 4];
      *reinterpret_cast<float4*>(own + i % 4 * Place::kSumPitch + i / 4 * 16) = {row[0], row[1],
                                                                                 row[2], row[3]};
    }
  }

 private:
  template <class A, class B>
  CUTLASS_EXT_DEVICE void step(const char* stage, int k) {
    Quad<float> a[4];
#pragma unroll
    for (int line = 0; line < 4; ++line)
      a[line] = read<A>(stage, place_.row + own_row(), 0, k, line);
#pragma unroll
    for (int i = 0; i < kGroups * 4; ++i) {
      const Quad<float> b =
          read<B>(stage + A::kBytes, place_.column + own_column(), i / 4 * 16, k, i % 4);
#pragma unroll
      for (int j = 0; j < 4 * 4; ++j) {
        const int row = j % 4;
        const int column = B::kMajor == Major::kDepth ? i % 4 : j / 4;
        const int depth = B::kMajor == Major::kDepth ? j / 4 : i % 4;
        float& sum = recent_[i / 4].values[row][column];
        sum = fmaf(A::kMajor == Major::kDepth ? a[row].values[depth] : a[depth].values[row],
                   b.values[j / 4], sum);
      }
    }
  }

  // Summing each 32 products apart keeps the rounding errors small.
  CUTLASS_EXT_DEVICE void end_run() {
#pragma unroll
    for (int i = 0; i < kGroups * 16; ++i) {
      float& recent = recent_[i / 16].values[i / 4 % 4][i % 4];
      total_[i / 16].values[i / 4 % 4][i % 4] += recent;
      recent = 0;
    }
  }

  static constexpr int kGroups = Place::kColumns / 16;
  static_assert(Place::kRows == 32);

  struct Square {
    float values[4][4];
  };

  // Shared memory serves a 16-byte load twice as fast if each four lanes read two addresses.
  static CUTLASS_EXT_DEVICE int own_row() {
    return (arch::lane_index() / 8 * 2 + arch::lane_index() / 2 % 2) * 4;
  }
  static CUTLASS_EXT_DEVICE int own_column() {
    return (arch::lane_index() / 4 % 2 * 2 + arch::lane_index() % 2) * 4;
  }

  // One line of the four rows by four of K that begin at (row + rows_on, k). `rows_on` is a
  // multiple of 16.
  template <class Stage>
  static CUTLASS_EXT_DEVICE Quad<float> read(const char* stage, int row, int rows_on, int k,
                                             int line) {
    const int offset =
        Stage::kMajor == Major::kDepth
            ? (Stage::offset(row, 0) ^ k * Stage::kSize ^ rows_on % 32 * Stage::kSize) +
                  Stage::line_start(rows_on)
            : Stage::line_start(k) + (row + rows_on) * Stage::kSize;
    return *reinterpret_cast<const Quad<float>*>(stage + offset + line * Stage::kBytesOfLine);
  }

  Place place_;
  Square recent_[kGroups] = {};
  Square total_[kGroups] = {};
};

}  // namespace cutlass_ext::tiled
