// A warp's share of a stage: on the tensor cores, or with FMA for float32.
#pragma once

#include "cutlass_ext/gemm/tiled/loader.cuh"
#include "cutlass_ext/gemm/warp_tile.cuh"

namespace cutlass_ext::tiled {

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

template <class Config>
class TensorCoreMultiplier {
 public:
  using Place = WarpPlace<Config>;
  using Sum = typename Config::Sum;
  static constexpr int kStepDepth = kMmaStepBytes / Config::kElementBytes;
  static constexpr bool kUnrolls = true;

  CUTLASS_EXT_DEVICE const Place& place() const { return place_; }

  template <class A, class B>
  CUTLASS_EXT_DEVICE void step(const Params& params, const char* stage, int k) {
    mma_step<Config::kArithmetic>(
        tile_, read<A, Place::kRows, true>(stage, place_.row, k),
        read<B, Place::kColumns, false>(stage + A::kBytes, place_.column, k), params.a.lines.dtype,
        params.b.lines.dtype);
  }

  CUTLASS_EXT_DEVICE void end_stage(int /*block*/) {}

  CUTLASS_EXT_DEVICE void store(Sum* sums) const {
    Sum* own = Place{}.corner_in(sums) + lane_row() * Place::kSumPitch + lane_column();
#pragma unroll
    for (int row = 0; row < Place::kRows; row += 8) {
#pragma unroll
      for (int column = 0; column < Place::kColumns; column += 8) {
        const Sum* pair = &tile_.slabs[row / kFragmentRows].at(row / 8 % 2, column / 8, 0);
        *reinterpret_cast<Pair<Sum>*>(own + row * Place::kSumPitch + column) = {pair[0], pair[1]};
      }
    }
  }

 private:
  // The four matrices of a load land in neighbouring registers, in the order that mma wants them.
  template <class Stage, int kRows, bool kIsA>
  static CUTLASS_EXT_DEVICE Words<kRows> read(const char* stage, int first_row, int k) {
    constexpr bool kAlongDepth = Stage::kMajor == Major::kDepth;
    const int lane = arch::lane_index();
    const int row = first_row + (kIsA ? lane / 8 % 2 : lane / 16) * 8;
    const int depth = (kIsA ? lane / 16 : lane / 8 % 2) * kStepDepth / 2;
    // Moving along a line is an exclusive or, since it stays within the swizzled bits.
    const int own = kAlongDepth
                        ? Stage::offset(row + lane % 8, depth * Stage::kSize) ^ k * Stage::kSize
                        : Stage::offset(depth + lane % 8, row * Stage::kSize);
    const char* lines = stage + (kAlongDepth ? 0 : Stage::line_start(k));
    Words<kRows> result;
#pragma unroll
    for (int i = 0; i < kRows / 8; i += 2) {
      auto& upper = result.words[i];
      auto& lower = result.words[i + 1];
      arch::load_matrices<!kAlongDepth>(
          lines + (kAlongDepth ? own + Stage::line_start(8 * i) : own ^ 8 * i * Stage::kSize),
          upper[0], kIsA ? lower[0] : upper[1], kIsA ? upper[1] : lower[0], lower[1]);
    }
    return result;
  }

  Place place_;
  WarpTile<Sum, Place::kRows, Place::kColumns> tile_;
};

// A lane holds four rows, and four of every 16 columns.
template <class Config>
class FmaMultiplier {
 public:
  using Place = WarpPlace<Config>;
  static constexpr int kStepDepth = 4;
  static constexpr bool kUnrolls = false;

  CUTLASS_EXT_DEVICE const Place& place() const { return place_; }

  template <class A, class B>
  CUTLASS_EXT_DEVICE void step(const Params& /*params*/, const char* stage, int k) {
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
  CUTLASS_EXT_DEVICE void end_stage(int block) {
    if (block % Place::kAlongK != Place::kAlongK - 1) return;
#pragma unroll
    for (int i = 0; i < kGroups * 16; ++i) {
      float& recent = recent_[i / 16].values[i / 4 % 4][i % 4];
      total_[i / 16].values[i / 4 % 4][i % 4] += recent;
      recent = 0;
    }
  }

  CUTLASS_EXT_DEVICE void store(float* sums) {
    end_stage(Place::kAlongK - 1);
    float* own = Place{}.corner_in(sums) + own_row() * Place::kSumPitch + own_column();
#pragma unroll
    for (int i = 0; i < kGroups * 4; ++i) {
      const float* row = total_[i / 4].values[i % 4];
      *reinterpret_cast<float4*>(own + i % 4 * Place::kSumPitch + i / 4 * 16) = {row[0], row[1],
                                                                                 row[2], row[3]};
    }
  }

 private:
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

  // One line of the four rows by four of K that begin at (row + rows_on, k). `rows_on` is 0 or 16.
  template <class Stage>
  static CUTLASS_EXT_DEVICE Quad<float> read(const char* stage, int row, int rows_on, int k,
                                             int line) {
    const int offset = Stage::kMajor == Major::kDepth
                           ? (Stage::offset(row, 0) ^ k * Stage::kSize ^ rows_on * Stage::kSize) +
                                 rows_on * Stage::kBytesOfLine
                           : Stage::line_start(k) + (row + rows_on) * Stage::kSize;
    return *reinterpret_cast<const Quad<float>*>(stage + offset + line * Stage::kBytesOfLine);
  }

  Place place_;
  Square recent_[kGroups] = {};
  Square total_[kGroups] = {};
};

template <class Config>
using Multiplier = cuda::std::conditional_t<Geometry{Config::kShape}.uses_fma(),
                                            FmaMultiplier<Config>, TensorCoreMultiplier<Config>>;

}  // namespace cutlass_ext::tiled
