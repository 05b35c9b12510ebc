// Where a stage holds each float32 of an operand that is read through registers.
//
// Both layouts give an element, and the two neighbours in K that lie `down` rows and `along` of K
// from it. Those distances are constant multiples of 8, which keeps them out of the registers.
#pragma once

#include "cutlass_ext/gemm/hopper/params.h"
#include "cutlass_ext/visit.cuh"

namespace cutlass_ext::hopper {

template <Major kMajor>
struct SwizzledFloats {
  static CUTLASS_EXT_DEVICE const float* at(const char* stage, int row, int k) {
    const int line = kMajor == Major::kDepth ? row : row / kFloatsPerLine * kFloatsPerLine + k;
    const int position = kMajor == Major::kDepth ? k : row % kFloatsPerLine;
    return reinterpret_cast<const float*>(
        stage + swizzle<kLineBytes>(line * kLineBytes + position * kFloatBytes));
  }

  static CUTLASS_EXT_DEVICE float2 pair(const char* stage, int row, int k, int down, int along) {
    const float* first = at(stage, row + down, k + along);
    if constexpr (kMajor == Major::kDepth) return *reinterpret_cast<const float2*>(first);
    return {*first, *at(stage, row + down, k + along + 1)};
  }
};

template <Major kMajor, int kTileRows>
struct PhasedFloats {
  static constexpr StageLayout kLayout = StageLayout::phased(kMajor, kTileRows);
  static constexpr int kPitch = kLayout.line_bytes / kFloatBytes;
  static constexpr int kBoxFloats = kLayout.lines * kPitch;

  Phases phases;

  CUTLASS_EXT_DEVICE const float* at(const char* stage, int row, int k) const {
    const int line = kMajor == Major::kDepth ? row : k;
    const int phase = line & (kPhases - 1);
    return reinterpret_cast<const float*>(stage) +
           (phase * kBoxFloats + line / kPhases * kPitch + phases.lead(phase) +
            (kMajor == Major::kDepth ? k : row));
  }

  CUTLASS_EXT_DEVICE float2 pair(const char* stage, int row, int k, int down, int along) const {
    const int distance =
        kMajor == Major::kDepth ? down / kPhases * kPitch + along : along / kPhases * kPitch + down;
    return {at(stage, row, k)[distance], at(stage, row, k + 1)[distance]};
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
