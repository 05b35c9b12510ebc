// Where a stage holds each float32 of an operand that is read through registers.
//
// `down` and `along` are distances in rows and in K. They are constant multiples of 8, which can
// become part of an instruction. read() takes two rows by four of K, from multiples of those.
#pragma once

#include "cutlass_ext/epilogue/fragment.cuh"
#include "cutlass_ext/gemm/hopper/params.h"
#include "cutlass_ext/visit.cuh"

namespace cutlass_ext::hopper {

template <Major kMajor>
struct SwizzledFloats {
  static CUTLASS_EXT_DEVICE const float* at(const char* stage, int row, int k, int down = 0,
                                            int along = 0) {
    row += down;
    k += along;
    const int line = kMajor == Major::kDepth ? row : row / kFloatsPerLine * kFloatsPerLine + k;
    const int position = kMajor == Major::kDepth ? k : row % kFloatsPerLine;
    return reinterpret_cast<const float*>(
        stage + swizzle<kLineBytes>(line * kLineBytes + position * kFloatBytes));
  }

  // Two neighbours in K.
  static CUTLASS_EXT_DEVICE float2 pair(const char* stage, int row, int k, int down, int along) {
    const float* first = at(stage, row, k, down, along);
    if constexpr (kMajor == Major::kDepth) return *reinterpret_cast<const float2*>(first);
    return {*first, *at(stage, row, k + 1, down, along)};
  }

  static CUTLASS_EXT_DEVICE void read(Quad<float> (&rows)[2], const char* stage, int row, int k) {
    if constexpr (kMajor == Major::kDepth) {
#pragma unroll
      for (int i = 0; i < 2; ++i)
        rows[i] = *reinterpret_cast<const Quad<float>*>(at(stage, row + i, k));
    } else {
#pragma unroll
      for (int i = 0; i < 4; ++i) {
        const auto both = *reinterpret_cast<const float2*>(at(stage, row, k + i));
        rows[0].values[i] = both.x;
        rows[1].values[i] = both.y;
      }
    }
  }
};

template <Major kMajor, int kTileRows>
struct PhasedFloats {
  static constexpr StageLayout kLayout = StageLayout::phased(kMajor, kTileRows);
  static constexpr int kPitch = kLayout.line_bytes / kFloatBytes;
  static constexpr int kBoxFloats = kLayout.lines * kPitch;

  Phases phases;

  CUTLASS_EXT_DEVICE const float* at(const char* stage, int row, int k, int down = 0,
                                     int along = 0) const {
    const int line = kMajor == Major::kDepth ? row : k;
    __builtin_assume(line >= 0);
    const int phase = line % kPhases;
    const int start = phase * kBoxFloats + line / kPhases * kPitch + phases.lead(phase);
    const float* element =
        reinterpret_cast<const float*>(stage) + (start + (kMajor == Major::kDepth ? k : row));
    return element + (kMajor == Major::kDepth ? down / kPhases * kPitch + along
                                              : along / kPhases * kPitch + down);
  }

  CUTLASS_EXT_DEVICE float2 pair(const char* stage, int row, int k, int down, int along) const {
    return {*at(stage, row, k, down, along), *at(stage, row, k + 1, down, along)};
  }

  CUTLASS_EXT_DEVICE void read(Quad<float> (&rows)[2], const char* stage, int row, int k) const {
#pragma unroll
    for (int i = 0; i < 8; ++i) rows[i / 4].values[i % 4] = *at(stage, row + i / 4, k + i % 4);
  }
};

template <int kTileRows, class Body>
CUTLASS_EXT_DEVICE void visit_floats(const OperandParams& operand, Body body) {
  visit_either<Major::kDepth, Major::kRows>(operand.stage.major == Major::kDepth, [&](auto major) {
    if (operand.stage.is_phased) return body(PhasedFloats<major.value, kTileRows>{operand.phases});
    body(SwizzledFloats<major.value>{});
  });
}

}  // namespace cutlass_ext::hopper
