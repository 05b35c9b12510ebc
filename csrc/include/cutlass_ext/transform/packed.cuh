// Unpacks the nibbles, or counts the bits, of rows of bytes with any strides.
#pragma once

#include "cutlass_ext/transform/packed_params.h"
#include "cutlass_ext/transform/repack.cuh"

namespace cutlass_ext::packed {

// A thread's operand, and its index among that operand's threads.
struct Work {
  const Job& job;
  int index;

  static CUTLASS_EXT_DEVICE Work of(const Params& params) {
    const bool is_first = static_cast<int>(blockIdx.x) < params.first_job_blocks;
    const int block = static_cast<int>(blockIdx.x) - (is_first ? 0 : params.first_job_blocks);
    return {params.jobs[is_first ? 0 : 1], block * kThreads + static_cast<int>(threadIdx.x)};
  }
};

// Zeros stand for what lies past the row's end.
CUTLASS_EXT_DEVICE uint4 load_chunk(const Job& job, int row, int position, int length) {
  return repack::load_chunk(job.source.at<const uint8_t>({}, row, position),
                            job.source.column_stride, length - position);
}

// The four nibbles at `shift` in each byte, as int8.
CUTLASS_EXT_DEVICE uint32_t widen(uint32_t bytes, int shift) {
  const uint32_t nibbles = bytes >> shift & 0x0F0F0F0FU;
  return nibbles | (nibbles & 0x08080808U) * (0xF0 / 0x08);
}

// A thread takes one chunk. A row's low nibbles fill the first half of its copy and the high ones
// the second: a sum does not depend on the order, and both stores are coalesced.
__global__ void __launch_bounds__(kThreads) unpack_kernel(const __grid_constant__ Params params) {
  const auto [job, index] = Work::of(params);
  const int chunks = params.threads_per_row.value();
  arch::await_previous_kernel();
  if (index >= job.rows.value() * chunks) return;
  // Neighbouring threads read neighbouring memory.
  const bool runs_down = job.source.row_stride == 1;
  const auto [slow, fast] =
      runs_down ? job.rows.divide(index) : params.threads_per_row.divide(index);
  const int row = runs_down ? fast : slow, chunk = runs_down ? slow : fast;
  const uint4 bytes = load_chunk(job, row, chunk * kChunkBytes, params.length);
#pragma unroll
  for (int half = 0; half < 2; ++half) {
    const int shift = 4 * half;
    static_cast<uint4*>(job.destination)[(2 * row + half) * chunks + chunk] = {
        widen(bytes.x, shift), widen(bytes.y, shift), widen(bytes.z, shift), widen(bytes.w, shift)};
  }
}

// Gives each row's set bits as int32. A row's threads are a power of two, and at most a warp.
__global__ void __launch_bounds__(kThreads) count_kernel(const __grid_constant__ Params params) {
  const auto [job, index] = Work::of(params);
  const int lanes = params.threads_per_row.value();
  const auto [row, lane] = params.threads_per_row.divide(index);
  const bool is_inside = row < job.rows.value();
  const int length = is_inside ? params.length : 0;
  arch::await_previous_kernel();
  uint32_t count = 0;
  for (int position = lane * kChunkBytes; position < length; position += lanes * kChunkBytes) {
    const uint4 bytes = load_chunk(job, row, position, length);
    count += __popc(bytes.x) + __popc(bytes.y) + __popc(bytes.z) + __popc(bytes.w);
  }
  for (int distance = lanes / 2; distance > 0; distance /= 2) {
    count += __shfl_xor_sync(~0U, count, distance);
  }
  if (is_inside && lane == 0) static_cast<uint32_t*>(job.destination)[row] = count;
}

}  // namespace cutlass_ext::packed
