// Describes one pass over a layer's gradient: through the activation, and summed for the bias.
#pragma once

#include "cutlass_ext/gemm/problem.h"

namespace cutlass_ext::activation_backward {

inline constexpr int kLanesAcross = 8;
inline constexpr int kLanesDown = 32;
inline constexpr int kRowsInFlight = 8;
inline constexpr int kRowsPerRound = kLanesDown * kRowsInFlight;
inline constexpr int kThreads = kLanesAcross * kLanesDown;
inline constexpr int kBlocksPerSm = 2;

// The matrices are [rows, columns] of one dtype, and all but the gradient are contiguous. A block
// takes `slice_rows` rows.
struct Params {
  const void* gradient = nullptr;
  const void* saved = nullptr;  // ReLU's result, or another activation's argument.
  void* through = nullptr;      // gradient * slope(saved). Null without an activation.
  void* sums = nullptr;         // [slices, columns], or null.
  int64_t rows = 0;
  int64_t slice_rows = 0;
  int64_t gradient_row_stride = 0;
  bool gradient_repeats = false;  // Along its rows, which are contiguous otherwise.
  int columns = 0;
  DType dtype = DType::kFloat32;
  DType sum_dtype = DType::kFloat32;
  Activation activation = Activation::kNone;
};

}  // namespace cutlass_ext::activation_backward
