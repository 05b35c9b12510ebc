// The two products of a layer with ReLU that meet through a ReluMask:
//
//   _linear_with_mask(input, weight, bias) -> (result, mask)
//   _gated_gemm(grad, mask, input, keeps_through, bias_dtype) -> (through, grad_weight, grad_bias)
//
// `mask` is absent where the planner expects no gain. `through` is the gradient before the ReLU.
// A result that is not asked for has shape [0].
#include "ops/backend.h"
#include "ops/launch_scope.h"
#include "ops/lowering.h"

namespace cutlass_ext::ops {
namespace {

constexpr int64_t kNothing = 0;

at::DimVector mask_sizes(int rows, int columns) {
  return {ceil_div(rows, ReluMask::kBlockRows), ReluMask::blocks_for(columns),
          ReluMask::kBlockBytes};
}

ReluMask mask_at(const Tensor& tensor, int columns) {
  return {static_cast<uint8_t*>(const_cast<void*>(tensor.const_data_ptr())),
          ReluMask::blocks_for(columns)};
}

TensorPair linear_with_mask(const Tensor& input, const Tensor& weight, const OptionalTensor& bias,
                            std::optional<int64_t> candidate) {
  TORCH_CHECK(
      input.numel() > 0 && weight.dim() == 2 && weight.numel() > 0 && input.is_contiguous() &&
          input.element_size() == 2,
      "cutlass_ext: expected a contiguous 16-bit input and a matrix, neither of them empty");
  const Call call =
      call_with_new_result<CudaMemory>(linear_arguments(input, weight, bias, "relu"), std::nullopt);
  const Lowering lowering(call);
  LaunchScope scope(input.device());
  Problem problem = lowering.problem(0);
  problem.relu_mask = mask_at(call.out, problem.n);  // Any address will do for planning.
  const bool masks = candidate || runtime::should_mask(problem, scope.context());
  const Tensor mask =
      masks ? call.out.new_empty(mask_sizes(problem.m, problem.n), at::kByte) : Tensor();
  problem.relu_mask = masks ? mask_at(mask, problem.n) : ReluMask{};
  runtime::gemm(problem, scope.context(), candidate);
  return {call.out, mask};
}

Tensor dense_rows(const Tensor& tensor) {
  return dense_and_aligned(tensor.dim() == 2 ? tensor : tensor.reshape({-1, tensor.size(-1)}));
}

// The operands' addresses stand in for those of the results.
Problem gated_problem(const Tensor& grad, const Tensor& mask, const Tensor& input) {
  const auto view = [](const Tensor& tensor) {
    return lower_matrix(tensor, lower_dtype(tensor.scalar_type()));
  };
  const int tokens = c10::checked_convert<int>(grad.size(0), "rows");
  const int outputs = c10::checked_convert<int>(grad.size(1), "columns");
  TORCH_CHECK(input.size(0) == tokens && input.scalar_type() == grad.scalar_type() &&
                  mask.scalar_type() == at::kByte && mask.is_contiguous() &&
                  mask.sizes().equals(mask_sizes(tokens, outputs)) &&
                  mask.device() == grad.device() && input.device() == grad.device(),
              "cutlass_ext: grad, mask and input are not those of one layer");
  const TensorView a = view(grad).transposed();
  return {.m = outputs,
          .n = c10::checked_convert<int>(input.size(1), "columns"),
          .k = tokens,
          .a = a,
          .b = view(input),
          .out = view(input),
          .gate = {mask_at(mask, outputs), a, a}};
}

std::vector<std::string> gated_plans(const Tensor& grad, const Tensor& mask, const Tensor& input) {
  return runtime::describe_candidates(gated_problem(dense_rows(grad), mask, dense_rows(input)),
                                      LaunchScope(grad.device()).context());
}

std::tuple<Tensor, Tensor, Tensor> gated_gemm(const Tensor& grad, const Tensor& mask,
                                              const Tensor& input, bool keeps_through,
                                              OptionalDType bias_dtype,
                                              std::optional<int64_t> candidate) {
  TORCH_CHECK(!bias_dtype || bias_dtype == at::kFloat || bias_dtype == grad.scalar_type(),
              "cutlass_ext: bias_dtype must be float32 or that of grad");
  const Tensor grad_rows = dense_rows(grad), input_rows = dense_rows(input);
  const Tensor dense_mask = dense_and_aligned(mask);
  Problem problem = gated_problem(grad_rows, dense_mask, input_rows);
  const Tensor through = grad.new_empty(keeps_through ? grad.sizes() : at::IntArrayRef(kNothing));
  const Tensor grad_weight = grad.new_empty({problem.m, problem.n});
  const Tensor grad_bias =
      grad.new_empty({bias_dtype ? problem.m : 0}, bias_dtype.value_or(grad.scalar_type()));
  problem.out.data = grad_weight.mutable_data_ptr();
  problem.gate.gated_a.data = through.mutable_data_ptr();
  problem.gate.row_sums = {.data = grad_bias.mutable_data_ptr(),
                           .row_stride = 1,
                           .dtype = lower_dtype(grad_bias.scalar_type())};
  runtime::gemm(problem, LaunchScope(grad.device()).context(), candidate);
  return {through, grad_weight, grad_bias};
}

}  // namespace

TORCH_LIBRARY_IMPL(cutlass_ext, CUDA, library) {
  library.impl("_linear_with_mask", TORCH_FN(linear_with_mask));
  library.impl("_gated_gemm", TORCH_FN(gated_gemm));
  library.impl("_gated_plans", TORCH_FN(gated_plans));
}

}  // namespace cutlass_ext::ops
