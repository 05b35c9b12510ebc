// Describes a pass over both operands of a product of packed nibbles or bits.
#pragma once

#include "cutlass_ext/fast_divisor.h"
#include "cutlass_ext/layout/operand.h"

namespace cutlass_ext::packed {

inline constexpr int kThreads = 256;

// The int8 values in the copy of a row. Zeros pad each half to whole chunks, and a long row to
// whole cache lines, where TMA reads it fastest.
constexpr int64_t unpacked_length(int64_t packed_bytes) {
  const int64_t multiple = packed_bytes > kLineBytes ? kLineBytes : 2 * kChunkBytes;
  return (2 * packed_bytes + multiple - 1) / multiple * multiple;
}

struct Job {
  TensorView source;  // [rows, length] bytes.
  FastDivisor rows;
  void* destination = nullptr;
};

// Both operands share one launch.
struct Params {
  Job jobs[2];
  int first_job_blocks = 0;
  int length = 0;
  FastDivisor threads_per_row;
};

}  // namespace cutlass_ext::packed
