// Launches the pass over a gradient, and a second one over its slices' sums.
#include <algorithm>

#include "kernels/entries.h"
#include "runtime/driver.h"
#include "runtime/gemm.h"

namespace cutlass_ext::runtime {
namespace {

namespace pass = cutlass_ext::activation_backward;

// Up to here a block's rounds take less time than a second launch for the sums would.
constexpr int kMaxUnslicedRows = 2 * pass::kRowsPerRound;

bool is_aligned(const pass::Params& params) {
  const auto bits = [](const void* pointer) { return reinterpret_cast<uintptr_t>(pointer); };
  const auto row_bytes = static_cast<uintptr_t>(params.columns) * size_of(params.dtype);
  const uintptr_t gradient =
      params.gradient_repeats
          ? 0
          : bits(params.gradient) | params.gradient_row_stride * size_of(params.dtype);
  return (gradient | bits(params.saved) | bits(params.through) | row_bytes) % kChunkBytes == 0;
}

int column_groups(const pass::Params& params) {
  const int width = is_aligned(params) ? kChunkBytes / size_of(params.dtype) : 1;
  return ceil_div(params.columns, pass::kLanesAcross * width);
}

void launch_slices(const pass::Params& params, int slices, const Context& context) {
  Queue(context).launch(kernels::activation_backward_entry(params.dtype, is_aligned(params)),
                        {dim3(column_groups(params), slices), pass::kThreads}, &params);
}

}  // namespace

void backward_through_epilogue(pass::Params params, const Context& context) {
  const int resident = current_device(context.device).sms * pass::kBlocksPerSm;
  const bool is_short = params.sums != nullptr && params.rows <= kMaxUnslicedRows;
  // Whole waves of blocks if there are few groups, and many waves otherwise.
  const int groups = column_groups(params);
  const int wanted =
      is_short ? 1 : std::max((groups > resident / 8 ? 4 : 1) * resident / groups, 1);
  params.slice_rows =
      round_up(std::max<int64_t>(ceil_div(params.rows, wanted), 1), pass::kLanesDown);
  const int slices = std::max(static_cast<int>(ceil_div(params.rows, params.slice_rows)), 1);
  if (params.sums == nullptr || slices == 1) return launch_slices(params, slices, context);

  void* slice_sums = context.allocate_scratch(sizeof(float) * slices * params.columns);
  const pass::Params total{.gradient = slice_sums,
                           .sums = params.sums,
                           .rows = slices,
                           .slice_rows = slices,
                           .gradient_row_stride = params.columns,
                           .columns = params.columns,
                           .sum_dtype = params.sum_dtype};
  params.sums = slice_sums;
  params.sum_dtype = DType::kFloat32;
  launch_slices(params, slices, context);
  launch_slices(total, 1, context);
}

}  // namespace cutlass_ext::runtime
