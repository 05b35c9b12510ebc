// Most of the backward pass of a layer with ReLU, as one product. For `grad` and `result` of
// [tokens, N] and `input` of [tokens, K]:
//
//   through = where(result <= 0, 0, grad); grad_weight = through.T @ input; grad_bias =
//   through.sum(0)
//
// `through` is optional, and may be `grad` itself. Without `bias_dtype`, grad_bias has shape [0].
#include <ATen/cuda/EmptyTensor.h>
#include <torch/library.h>

#include "ops/launch_scope.h"
#include "ops/lowering.h"

namespace cutlass_ext::ops {
namespace {

bool are_operands(const Tensor& grad, const Tensor& result, const Tensor& input) {
  const auto is_matrix = [&](const Tensor& tensor) {
    return tensor.dim() == 2 && tensor.is_contiguous() && tensor.size(0) == grad.size(0) &&
           tensor.numel() > 0 && std::max(tensor.size(0), tensor.size(1)) <= kMaxExtent &&
           tensor.scalar_type() == grad.scalar_type() && tensor.device() == grad.device();
  };
  return (grad.scalar_type() == at::kHalf || grad.scalar_type() == at::kBFloat16) &&
         is_matrix(grad) && is_matrix(result) && is_matrix(input) && grad.is_same_size(result);
}

// The results' addresses stand in for those of new tensors, which are at least as well aligned.
Problem problem_of(const Tensor& grad, const Tensor& result, const Tensor& input) {
  TORCH_CHECK(are_operands(grad, result, input),
              "cutlass_ext: expected contiguous 16-bit matrices, but grad, result and input are ",
              grad.sizes(), ", ", result.sizes(), " and ", input.sizes());
  const auto view = [](const Tensor& tensor) {
    return TensorView{const_cast<void*>(tensor.const_data_ptr()), tensor.size(1), 1, 0, 0,
                      lower_dtype(tensor.scalar_type())};
  };
  const TensorView a = view(grad).transposed();
  return {.m = static_cast<int>(grad.size(1)),
          .n = static_cast<int>(input.size(1)),
          .k = static_cast<int>(grad.size(0)),
          .a = a,
          .b = view(input),
          .out = view(input),
          .gate = {view(result).transposed(), a, a}};
}

bool should_gate(const Tensor& grad, const Tensor& result, const Tensor& input) {
  return are_operands(grad, result, input) &&
         runtime::should_gate(problem_of(grad, result, input),
                              LaunchScope(grad.device()).context());
}

std::vector<std::string> gated_plans(const Tensor& grad, const Tensor& result,
                                     const Tensor& input) {
  return runtime::describe_candidates(problem_of(grad, result, input),
                                      LaunchScope(grad.device()).context());
}

TensorPair gated_gemm(const OptionalTensor& through, const Tensor& grad, const Tensor& result,
                      const Tensor& input, OptionalDType bias_dtype,
                      std::optional<int64_t> candidate) {
  Problem problem = problem_of(grad, result, input);
  TORCH_CHECK(!through || are_operands(*through, result, input),
              "cutlass_ext: through must be like grad");
  TORCH_CHECK(!bias_dtype || bias_dtype == at::kFloat || bias_dtype == grad.scalar_type(),
              "cutlass_ext: bias_dtype must be float32 or that of grad");
  LaunchScope scope(grad.device());
  const Tensor grad_weight = at::detail::empty_cuda({problem.m, problem.n}, grad.scalar_type(),
                                                    grad.device(), std::nullopt);
  const Tensor grad_bias =
      at::detail::empty_cuda(bias_dtype ? problem.m : 0, bias_dtype.value_or(grad.scalar_type()),
                             grad.device(), std::nullopt);
  problem.out.data = grad_weight.mutable_data_ptr();
  problem.gate.gated_a.data = through ? through->mutable_data_ptr() : nullptr;
  problem.gate.row_sums = {grad_bias.mutable_data_ptr(),        1, 0, 0, 0,
                           lower_dtype(grad_bias.scalar_type())};
  runtime::gemm(problem, scope.context(), candidate);
  return {grad_weight, grad_bias};
}

}  // namespace

TORCH_LIBRARY_IMPL(cutlass_ext, CUDA, library) {
  library.impl("_should_gate", TORCH_FN(should_gate));
  library.impl("_gated_plans", TORCH_FN(gated_plans));
  library.impl("_gated_gemm", TORCH_FN(gated_gemm));
}

}  // namespace cutlass_ext::ops
