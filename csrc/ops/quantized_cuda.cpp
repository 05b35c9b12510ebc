// Quantised layers on CUDA tensors.
#include <torch/library.h>

#include "ops/launch_scope.h"
#include "ops/lowering.h"
#include "ops/pieces.h"
#include "ops/quantized.h"
#include "runtime/quantized.h"

namespace cutlass_ext::ops {
namespace {

// [G, N, 2] bfloat16, dense and aligned, as [G, N] words.
TensorView groups_of(const Tensor& scale) {
  TensorView words = lower_matrix(scale, DType::kInt32);
  words.row_stride /= 2;
  words.column_stride /= 2;
  return words;
}

// A few rows at a time, if their rounded copy would be large.
template <class Multiply>
void multiply_rounded(const Problem& whole, const runtime::Context& context, Multiply multiply) {
  const int64_t row_bytes = runtime::rounded_row_bytes(whole.k);
  const int64_t pieces = ceil_div(whole.m, std::max<int64_t>(kMaxPieceBytes / row_bytes, 1));
  const int64_t rows = ceil_div(whole.m, pieces);
  const c10::DataPtr scratch = c10::cuda::CUDACachingAllocator::get()->allocate(rows * row_bytes);
  for (int64_t first = 0; first < whole.m; first += rows) {
    Problem piece = whole;
    piece.m = static_cast<int>(std::min(rows, whole.m - first));
    piece.a = whole.a.starting_at({}, first, 0);
    piece.out = whole.out.starting_at({}, first, 0);
    multiply(runtime::round_rows(piece, scratch.get(), context), context);
  }
}

// Calls `multiply(problem, context)` for each product, and returns the tensor that they write.
template <class Multiply>
Tensor lower_layer(CUTLASS_EXT_QUANTIZED_PARAMETERS, Multiply multiply) {
  const Arguments args = quantized_arguments(input, weight, scale, bias, activation);
  const Scheme& rules = check_scheme(scheme, args);
  Shape shape = check_quantized_shapes(args);
  Tensor out = CudaMemory::empty(shape.result, input.scalar_type(), input.device());
  // Contiguous batches fold into the rows.
  const Tensor a =
      rules.rounds_rows && input.dim() > 2 ? input.contiguous() : rules.operand_of(input);
  const Tensor b = has_groups(weight) ? dense_and_aligned(weight) : weight;
  const Tensor groups = has_groups(weight) ? dense_and_aligned(scale) : kAbsent;
  const Lowering lowering(
      {quantized_arguments(a, b, has_groups(weight) ? kAbsent : scale, bias, activation),
       std::move(shape), out});
  LaunchScope scope(input.device());
  for (int64_t index = 0; index < lowering.problem_count(); ++index) {
    Problem problem = lowering.problem(index);
    problem.groups = groups_of(groups);
    if (rules.rounds_rows) {
      TORCH_CHECK(problem.batches() == 1, "cutlass_ext: input has shape ", input.sizes(),
                  ", expected no more rows than the limit of ", kMaxExtent);
      multiply_rounded(problem, scope.context(), multiply);
    } else {
      multiply(problem, scope.context());
    }
  }
  return out;
}

Tensor linear_with_plan(CUTLASS_EXT_QUANTIZED_PARAMETERS, std::optional<int64_t> candidate) {
  return lower_layer(CUTLASS_EXT_QUANTIZED_ARGUMENTS,
                     [&](const Problem& problem, const runtime::Context& context) {
                       runtime::gemm(problem, context, candidate);
                     });
}

Tensor layer_on_cuda(CUTLASS_EXT_QUANTIZED_PARAMETERS) {
  return linear_with_plan(CUTLASS_EXT_QUANTIZED_ARGUMENTS, std::nullopt);
}

std::vector<std::string> layer_plans(CUTLASS_EXT_QUANTIZED_PARAMETERS) {
  std::vector<std::string> descriptions;
  lower_layer(CUTLASS_EXT_QUANTIZED_ARGUMENTS,
              [&](const Problem& problem, const runtime::Context& context) {
                descriptions = runtime::describe_candidates(problem, context);
              });
  return descriptions;
}

Tensor dequantize(const Tensor& weight, const Tensor& scale, int64_t in_features,
                  at::ScalarType dtype) {
  // The kernel writes whole chunks of a 16-bit type, and counts them in 32 bits.
  if (weight.is_floating_point() || dtype == at::kFloat || in_features * 2 % kChunkBytes != 0 ||
      weight.numel() > kMaxExtent)
    return dequantize_through_aten(weight, scale, in_features, dtype);
  check_dequantize(weight, scale, in_features, dtype);
  const Tensor codes = dense_and_aligned(weight), scales = dense_and_aligned(scale);
  Tensor out = weight.new_empty({weight.size(0), in_features}, dtype);
  runtime::dequantize(
      lower_matrix(codes, lower_dtype(codes.scalar_type())),
      has_groups(weight) ? groups_of(scales).transposed() : lower_matrix(scales, DType::kFloat32),
      {lower_matrix(out, lower_dtype(dtype)), static_cast<int>(out.size(0)),
       static_cast<int>(in_features)},
      LaunchScope(weight.device()).context());
  return out;
}

}  // namespace

TORCH_LIBRARY_IMPL(cutlass_ext, CUDA, library) {
  library.impl("quantized_linear", TORCH_FN(layer_on_cuda));
  library.impl("_dequantize", TORCH_FN(dequantize));
  library.impl("_quantized_plans", TORCH_FN(layer_plans));
  library.impl("_quantized_with_plan", TORCH_FN(linear_with_plan));
}

}  // namespace cutlass_ext::ops
