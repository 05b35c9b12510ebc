// Multiplies a gradient by the activation's slope and sums its columns, reading it once.
#pragma once

#include "cutlass_ext/arch/sync.cuh"
#include "cutlass_ext/epilogue/activation.cuh"
#include "cutlass_ext/gemm/config.cuh"
#include "cutlass_ext/transform/activation_backward_params.h"

namespace cutlass_ext::activation_backward {

// Takes `kRowsInFlight` rows of a thread's columns, from `first_row` and below `end`.
template <class T, int kWidth>
CUTLASS_EXT_DEVICE void take_rows(const Params& params, int64_t first_row, int64_t end, int column,
                                  float (&sums)[kWidth]) {
  using Bits = cuda::std::conditional_t<kWidth == 1, T, uint4>;
  const int64_t first = (first_row * params.columns + column) / kWidth;
  const int64_t step = int64_t{kLanesDown / kWidth} * params.columns;
  const auto is_inside = [&](int i) { return first_row + i * kLanesDown < end; };
  Bits gradients[kRowsInFlight] = {};
  Bits saved[kRowsInFlight] = {};
#pragma unroll
  for (int i = 0; i < kRowsInFlight; ++i) {
    if (!is_inside(i)) continue;
    const T* line = static_cast<const T*>(params.gradient) +
                    (first_row + i * kLanesDown) * params.gradient_row_stride;
    if (params.gradient_repeats) {
      T copies[kWidth];
#pragma unroll
      for (T& copy : copies) copy = *line;
      memcpy(&gradients[i], copies, sizeof(copies));
    } else {
      // What nothing reads again leaves L2 to the result, which two products will read.
      const auto* gradient = reinterpret_cast<const Bits*>(line + column);
      gradients[i] = params.saved != nullptr ? __ldcs(gradient) : *gradient;
    }
    if (params.saved != nullptr)
      saved[i] = __ldcs(static_cast<const Bits*>(params.saved) + first + i * step);
  }
#pragma unroll
  for (int i = 0; i < kRowsInFlight; ++i) {
    T row[kWidth];
    memcpy(row, &gradients[i], sizeof(row));
    visit_activation(params.activation, [&](auto activation) {
      T arguments[kWidth];
      memcpy(arguments, &saved[i], sizeof(row));
#pragma unroll
      for (int j = 0; j < kWidth; ++j)
        row[j] = static_cast<T>(activation.backward(row[j], arguments[j]));
    });
    memcpy(&gradients[i], row, sizeof(row));
    if (params.through != nullptr && is_inside(i))
      static_cast<Bits*>(params.through)[first + i * step] = gradients[i];
#pragma unroll
    for (int j = 0; j < kWidth; ++j) sums[j] += static_cast<float>(row[j]);
  }
}

// The grid is (groups of columns, slices of rows). A thread reads `kWidth` columns at once.
template <class T, int kWidth>
__global__ void __launch_bounds__(kThreads, kBlocksPerSm)
    gradient_kernel(const __grid_constant__ Params params) {
  constexpr int kBlockColumns = kLanesAcross * kWidth;
  __shared__ float block_sums[kLanesDown][kBlockColumns];
  const int thread = static_cast<int>(threadIdx.x);
  const int first_column = static_cast<int>(blockIdx.x) * kBlockColumns;
  const int own_column = thread % kLanesAcross * kWidth;
  const int64_t begin = blockIdx.y * params.slice_rows;
  const int64_t end =
      first_column + own_column < params.columns ? min(begin + params.slice_rows, params.rows) : 0;
  float sums[kWidth] = {};
  arch::await_previous_kernel();
  for (int64_t row = begin + thread / kLanesAcross; row < end; row += kRowsPerRound) {
    take_rows<T>(params, row, end, first_column + own_column, sums);
  }
  if (params.sums == nullptr) return;

#pragma unroll
  for (int j = 0; j < kWidth; ++j) block_sums[thread / kLanesAcross][own_column + j] = sums[j];
  __syncthreads();
  if (thread >= kBlockColumns || first_column + thread >= params.columns) return;
  float total = 0;
#pragma unroll
  for (const auto& lane_sums : block_sums) total += lane_sums[thread];
  TypeChoice<float, __half, __nv_bfloat16>::visit(params.sum_dtype, [&]<class Sum>(Sum) {
    static_cast<Sum*>(params.sums)[int64_t{blockIdx.y} * params.columns + first_column + thread] =
        static_cast<Sum>(total);
  });
}

}  // namespace cutlass_ext::activation_backward
