// Launches the pass over a gradient, and a second one over its slices' sums.
#include <algorithm>

#include "kernels/entries.h"
#include "runtime/launch.h"

namespace cutlass_ext::runtime {
namespace {

namespace pass = cutlass_ext::activation_backward;

// Up to here one block's round takes less time than a second launch for the sums would.
constexpr int kMaxUnslicedRows = pass::kRowsPerRound;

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

void launch_slices(const pass::Params& params, int slices, const Queue& queue) {
  queue.launch(kernels::activation_backward_entry(params.dtype, is_aligned(params)),
               {dim3(column_groups(params), slices), pass::kThreads}, &params);
}

}  // namespace

void launch_column_sums(const void* matrix, int rows, int columns, void* sums, DType sum_dtype,
                        const Queue& queue) {
  launch_slices({.gradient = matrix,
                 .sums = sums,
                 .rows = rows,
                 .slice_rows = rows,
                 .gradient_row_stride = columns,
                 .columns = columns,
                 .sum_dtype = sum_dtype},
                1, queue);
}

void backward_through_epilogue(pass::Params params, const Context& context) {
  const Queue queue(context);
  const int resident = queue.device().sms * pass::kBlocksPerSm;
  const bool is_short = params.sums != nullptr && params.rows <= kMaxUnslicedRows;
  // Whole waves of blocks if there are few groups, and many waves otherwise.
  const int groups = column_groups(params);
  const int wanted =
      is_short ? 1 : std::max((groups > resident / 8 ? 4 : 1) * resident / groups, 1);
  params.slice_rows =
      round_up(std::max<int64_t>(ceil_div(params.rows, wanted), 1), pass::kLanesDown);
  const int slices = std::max(static_cast<int>(ceil_div(params.rows, params.slice_rows)), 1);
  if (params.sums == nullptr || slices == 1) return launch_slices(params, slices, queue);

  pass::Params sliced = params;
  sliced.sums = context.allocate_scratch(sizeof(float) * slices * params.columns);
  sliced.sum_dtype = DType::kFloat32;
  launch_slices(sliced, slices, queue);
  launch_column_sums(sliced.sums, slices, params.columns, params.sums, params.sum_dtype, queue);
}

}  // namespace cutlass_ext::runtime
