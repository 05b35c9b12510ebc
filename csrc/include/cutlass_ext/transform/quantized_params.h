// Describes the passes that take weights to 16 bits, and activations to 8.
#pragma once

#include "cutlass_ext/fast_divisor.h"
#include "cutlass_ext/layout/operand.h"

namespace cutlass_ext::quantized {

inline constexpr int kOctet = 8;
inline constexpr int kWidenThreads = 256;
inline constexpr int kMaxRowThreads = 1024;
inline constexpr int kUnitsPerThread = 4;

// The work is a grid of [batches, down, across] octets. The views' rows are the weights' lines.
struct WidenParams {
  TensorView source;
  TensorView destination;  // Aligned, with room for whole octets.
  TensorView scales;       // Problem::groups for 4-bit weights, otherwise float32 or absent.
  int length = 0;
  FastDivisor across;
  FastDivisor down;
  FastDivisor inner_batches;
  int units = 0;
};

struct RowParams {
  TensorView source;
  TensorView destination;  // int8 or e4m3. Aligned, with room for whole chunks.
  float* scales = nullptr;
  int length = 0;
};

}  // namespace cutlass_ext::quantized
