#include "runtime/packed.h"

#include <algorithm>
#include <bit>

#include "kernels/entries.h"
#include "runtime/driver.h"

namespace cutlass_ext::runtime {
namespace {

// Writes what the kernel makes of a's rows to `of_a`, and of b's columns to `of_b`.
void launch_pass(const void* entry, const Problem& bytes, int threads_per_row, void* of_a,
                 void* of_b, const Context& context) {
  const auto blocks = [&](int rows) { return ceil_div(rows * threads_per_row, packed::kThreads); };
  const packed::Params params{.jobs = {{bytes.a, FastDivisor(bytes.m), of_a},
                                       {bytes.b.transposed(), FastDivisor(bytes.n), of_b}},
                              .first_job_blocks = blocks(bytes.m),
                              .length = bytes.k,
                              .threads_per_row = FastDivisor(threads_per_row)};
  Queue(context).launch(entry, {dim3(blocks(bytes.m) + blocks(bytes.n)), packed::kThreads},
                        &params);
}

// As in any Problem, a single row has a stride of 0.
TensorView rows_at(void* data, int rows, int length, DType dtype) {
  return {data, rows > 1 ? length : 0, length > 1 ? 1 : 0, 0, 0, dtype};
}

}  // namespace

void gemm_int4(const Problem& bytes, void* scratch, const Context& context) {
  Problem problem = bytes;
  problem.k = static_cast<int>(packed::unpacked_length(bytes.k));
  void* b_values = static_cast<int8_t*>(scratch) + int64_t{bytes.m} * problem.k;
  problem.a = rows_at(scratch, bytes.m, problem.k, DType::kInt8);
  problem.b = rows_at(b_values, bytes.n, problem.k, DType::kInt8).transposed();
  if (problem.k > 0) {
    launch_pass(kernels::unpack_entry(), bytes, problem.k / (2 * kChunkBytes), scratch, b_values,
                context);
  }
  gemm(problem, context);
}

// popcount(a xor b) = popcount(a) + popcount(b) - 2 * popcount(a and b)
Problem count_bits(const Problem& bytes, void* scratch, const Context& context) {
  // Those of b come first, where the epilogue can read them in aligned pairs.
  void* a_counts = static_cast<int32_t*>(scratch) + bytes.n;
  const unsigned chunks = std::min(ceil_div(bytes.k, kChunkBytes), kWarpSize);
  launch_pass(kernels::count_entry(), bytes, static_cast<int>(std::bit_ceil(chunks)), a_counts,
              scratch, context);
  Problem problem = bytes;
  problem.alpha = -2;
  problem.c = rows_at(a_counts, bytes.m, 1, DType::kInt32);
  problem.bias = rows_at(scratch, bytes.n, 1, DType::kInt32).transposed();
  return problem;
}

void gemm_xor(const Problem& bytes, void* scratch, const Context& context) {
  gemm(count_bits(bytes, scratch, context), context);
}

}  // namespace cutlass_ext::runtime
