// The operators on CUDA tensors.
#include <ATen/cuda/EmptyTensor.h>

#include "kernels/entries.h"
#include "ops/activation_backward.h"
#include "ops/backend.h"
#include "ops/complex.h"
#include "ops/launch_scope.h"
#include "ops/lowering.h"
#include "ops/pieces.h"
#include "runtime/planner.h"

namespace cutlass_ext::ops {
namespace {

static_assert(kMaxPieceBytes + runtime::kMaxScratchBytes < int64_t{1} << 30);

struct CudaBackend : CudaMemory {
  static void run(const Call& call, std::optional<int64_t> candidate = {}) {
    if (call.out.is_complex()) {
      return multiply_complex(call, [&](const Call& real) { run(real, candidate); });
    }
    const Lowering lowering(call);
    LaunchScope scope(call.out.device());
    for (int64_t index = 0; index < lowering.problem_count(); ++index) {
      runtime::gemm(lowering.problem(index), scope.context(), candidate);
    }
  }
};

// Absent for an empty result. Its addresses serve only to be planned with.
std::optional<Problem> first_problem(const Call& call) {
  std::optional<Problem> first;
  if (call.out.is_complex()) {
    inspect_complex(call, [&](const Call& real) { first = first_problem(real); });
  } else if (const Lowering lowering(call); lowering.problem_count() > 0) {
    first = lowering.problem(0);
  }
  return first;
}

std::string explain_on_cuda(CUTLASS_EXT_GEMM_PARAMETERS, OptionalDType out_dtype,
                            const OptionalTensor& out) {
  const Call call =
      call_to_explain<CudaBackend>(gemm_arguments(CUTLASS_EXT_GEMM_ARGUMENTS), out_dtype, out);
  const std::optional<Problem> problem = first_problem(call);
  if (!problem) return R"({"kernel": null})";
  return with_complex_plan(runtime::describe_plan(*problem, LaunchScope(a.device()).context()),
                           call);
}

std::vector<std::string> plans(const Tensor& out, CUTLASS_EXT_GEMM_PARAMETERS) {
  const std::optional<Problem> problem =
      first_problem(call_into(out, gemm_arguments(CUTLASS_EXT_GEMM_ARGUMENTS)));
  if (!problem) return {};
  return runtime::describe_candidates(*problem, LaunchScope(a.device()).context());
}

void gemm_with_plan(const Tensor& out, CUTLASS_EXT_GEMM_PARAMETERS, int64_t candidate) {
  CudaBackend::run(call_into(out, gemm_arguments(CUTLASS_EXT_GEMM_ARGUMENTS)), candidate);
}

// The contract is in activation_backward.cpp.
TensorPair activation_backward_on_cuda(const Tensor& grad, const OptionalTensor& saved,
                                       std::string_view activation_name, OptionalDType bias_dtype) {
  // The pass sums in float32, so wider types take ATen's elementwise operations.
  if (grad.element_size() > size_of(DType::kFloat32)) {
    return activation_backward_through_aten(grad, saved, activation_name, bias_dtype);
  }
  const Activation activation = parse_activation(activation_name);
  const bool has_activation = activation != Activation::kNone;
  const auto is_float = [](at::ScalarType dtype) {
    return dtype == at::kHalf || dtype == at::kBFloat16 || dtype == at::kFloat;
  };
  TORCH_CHECK(grad.dim() > 0 && grad.size(-1) <= kMaxExtent && is_float(grad.scalar_type()) &&
                  is_float(bias_dtype.value_or(at::kFloat)),
              "grad must be a float16, bfloat16 or float32 tensor of [..., N], but is ",
              grad.toString(), " of ", grad.sizes());
  TORCH_CHECK(!has_activation ||
                  (saved && saved->is_same_size(grad) &&
                   saved->options().type_equal(grad.options()) && saved->device() == grad.device()),
              "saved must have the shape, dtype and device of grad");
  LaunchScope scope(grad.device());
  const auto empty = [&](bool needed, at::IntArrayRef sizes, at::ScalarType dtype) -> Tensor {
    return at::detail::empty_cuda(needed ? sizes : 0, dtype, grad.device(), std::nullopt);
  };
  const int64_t columns = grad.size(-1);
  Tensor through = empty(has_activation, grad.sizes(), grad.scalar_type());
  Tensor sums = empty(bias_dtype.has_value(), columns, bias_dtype.value_or(grad.scalar_type()));
  if (columns == 0) return {through, sums};
  // The gradient of a sum has strides of 0, and is read as it is.
  Tensor rows = grad.dim() == 2 ? grad : grad.reshape({grad.numel() / columns, columns});
  if (rows.stride(1) > 1) rows = rows.contiguous();
  const Tensor dense_saved = has_activation ? saved->contiguous() : Tensor();
  runtime::backward_through_epilogue(
      {.gradient = rows.const_data_ptr(),
       .saved = has_activation ? dense_saved.const_data_ptr() : nullptr,
       .through = through.mutable_data_ptr(),
       .sums = sums.mutable_data_ptr(),
       .rows = rows.size(0),
       .gradient_row_stride = rows.stride(0),
       .gradient_repeats = rows.stride(1) == 0,
       .columns = static_cast<int>(columns),
       .dtype = lower_dtype(grad.scalar_type()),
       .sum_dtype = lower_dtype(sums.scalar_type()),
       .activation = activation},
      scope.context());
  return {through, sums};
}

std::vector<std::string> kernel_names() {
  return runtime::kernel_names(c10::cuda::current_device());
}

}  // namespace

TORCH_LIBRARY_IMPL(cutlass_ext, CUDA, library) {
  Kernels<CudaBackend>::add_to(library);
  library.impl("_activation_backward", TORCH_FN(activation_backward_on_cuda));
  library.impl("_explain", TORCH_FN(explain_on_cuda));
  library.impl("_plans", TORCH_FN(plans));
  library.impl("_gemm_with_plan", TORCH_FN(gemm_with_plan));
}

// Without a tensor argument there is no device to dispatch on.
TORCH_LIBRARY_IMPL(cutlass_ext, CompositeExplicitAutograd, library) {
  library.impl("_kernel_names", TORCH_FN(kernel_names));
  library.impl("_architectures", TORCH_FN(kernels::architectures));
}

}  // namespace cutlass_ext::ops
