#include "runtime/quantized.h"

#include <algorithm>

#include "cutlass_ext/transform/quantized_params.h"
#include "kernels/entries.h"
#include "runtime/launch.h"

namespace cutlass_ext::runtime {
namespace {

int64_t rounded_pitch(int k) { return round_up(int64_t{k}, kLineBytes); }

}  // namespace

void launch_widen(const MappedTensor& weights, const TensorView& scales, const TensorView& copy,
                  const Queue& queue) {
  const int across = ceil_div(weights.columns, quantized::kOctet);
  const auto lines = static_cast<int>(weights.rows);
  const int units = across * lines * weights.inner_batches * weights.outer_batches;
  if (units == 0) return;
  const quantized::WidenParams params{weights.view,
                                      copy,
                                      scales,
                                      weights.columns,
                                      FastDivisor(across),
                                      FastDivisor(lines),
                                      FastDivisor(weights.inner_batches),
                                      units};
  const int blocks = ceil_div(units, quantized::kWidenThreads * quantized::kUnitsPerThread);
  queue.launch(kernels::widen_entry(copy.dtype), {dim3(blocks), quantized::kWidenThreads}, &params);
}

void dequantize(const TensorView& weights, const TensorView& scales, const Operand& result,
                const Context& context) {
  launch_widen({weights, result.rows, result.depth, 1, 1}, scales, result.view, Queue(context));
}

int64_t rounded_row_bytes(int k) { return rounded_pitch(k) + size_of(DType::kFloat32); }

Problem round_rows(const Problem& problem, void* scratch, const Context& context) {
  const Queue queue(context);
  const int64_t pitch = rounded_pitch(problem.k);
  auto* scales = reinterpret_cast<float*>(static_cast<char*>(scratch) + problem.m * pitch);
  Problem rounded = problem;
  rounded.a = {scratch, problem.m > 1 ? pitch : 0, 1, 0, 0, problem.b.dtype};
  rounded.scale_a = {scales, problem.m > 1 ? 1 : 0};
  rounded.may_truncate_sums = true;

  // A few rows cannot fill the GPU, so they are spread over more threads.
  const int per_thread = problem.m > queue.device().sms ? quantized::kUnitsPerThread : 1;
  const int warps =
      ceil_div(problem.k, kChunkBytes / size_of(problem.a.dtype) * per_thread * kWarpSize);
  const quantized::RowParams params{problem.a, rounded.a, scales, problem.k};
  queue.launch(
      kernels::round_rows_entry(problem.a.dtype),
      {dim3(problem.m), kWarpSize * std::clamp(warps, 1, quantized::kMaxRowThreads / kWarpSize)},
      &params);
  return rounded;
}

}  // namespace cutlass_ext::runtime
