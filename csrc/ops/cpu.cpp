// The operators on CPU tensors, through ATen, with the arithmetic of the CUDA kernels.
#include <ATen/EmptyTensor.h>

#include "ops/activate.h"
#include "ops/backend.h"
#include "ops/complex.h"
#include "ops/matrix_form.h"

namespace cutlass_ext::ops {
namespace {

at::ScalarType epilogue_dtype(const Call& call) {
  const at::ScalarType operand = call.args.a.scalar_type();
  // Saturation needs the true value. Past 2^53, where float64 rounds, no addend can undo it.
  if (call.args.integer_arithmetic()) {
    return call.out.scalar_type() == at::kInt ? at::kInt : at::kDouble;
  }
  return c10::elementSize(operand) < sizeof(float) ? at::kFloat : operand;
}

Tensor multiply(const Arguments& args, MatrixForm form, at::ScalarType dtype) {
  const Tensor a = form.of_a(args.a);
  const Tensor b = args.b_is_transposed() ? args.b.t() : form.of_b(args.b);
  if (a.scalar_type() != at::kChar) return a.to(dtype).matmul(b.to(dtype));
  // float64 holds any sum of int8 products exactly. The way through int64 makes int32 wrap.
  return a.to(at::kDouble).matmul(b.to(at::kDouble)).to(at::kLong).to(dtype);
}

Tensor times(const Tensor& values, const at::Scalar& factor) {
  if (equals(factor, 1)) return values;
  return values.mul(values.scalar_type() == at::kInt ? at::Scalar(factor.toInt()) : factor);
}

void store(const Tensor& destination, const Tensor& values) {
  const bool saturates = destination.scalar_type() == at::kChar;
  destination.copy_(saturates ? values.nan_to_num().round_().clamp_(INT8_MIN, INT8_MAX) : values);
}

struct CpuBackend {
  static Tensor empty(c10::SymIntArrayRef sizes, at::ScalarType dtype, at::Device /*device*/) {
    return at::detail::empty_cpu(c10::asIntArrayRefUnchecked(sizes), dtype);
  }

  static void run(const Call& call) {
    if (call.out.is_complex()) return multiply_complex(call, run);
    const c10::impl::ExcludeDispatchKeyGuard no_autocast(c10::autocast_dispatch_keyset);
    const Arguments& args = call.args;
    const MatrixForm form = MatrixForm::of(args);
    const at::ScalarType dtype = epilogue_dtype(call);

    Tensor sum;  // [..., M, N]
    if (equals(args.alpha, 0)) {
      sum = form.of_result(call.out.new_zeros(call.out.sizes(), dtype));
    } else {
      sum = times(multiply(args, form, dtype), args.alpha);
      sum = times_scale(times_scale(sum, args.scale_a), args.scale_b);
    }
    if (args.c.defined() && !equals(args.beta, 0)) {
      sum.add_(form.of_result(times(args.c.to(dtype), args.beta).expand_as(call.out)));
    }
    if (args.bias.defined()) sum.add_(args.bias.to(dtype));

    sum = form.to_result(sum);
    if (call.preactivation.defined()) store(call.preactivation, sum);
    store(call.out, activate(sum, args.activation));
  }
};

std::string explain_on_cpu(CUTLASS_EXT_GEMM_PARAMETERS, OptionalDType out_dtype,
                           const OptionalTensor& out) {
  const Call call =
      call_to_explain<CpuBackend>(gemm_arguments(CUTLASS_EXT_GEMM_ARGUMENTS), out_dtype, out);
  return with_complex_plan(R"({"kernel": "aten"})", call);
}

}  // namespace

TORCH_LIBRARY_IMPL(cutlass_ext, CPU, library) {
  Kernels<CpuBackend>::add_to(library);
  library.impl("_explain", TORCH_FN(explain_on_cpu));
}

}  // namespace cutlass_ext::ops
