// The operators' kernels, written once over a Backend that supplies:
//   static Tensor empty(c10::SymIntArrayRef sizes, at::ScalarType, at::Device);
//   static void run(const Call&);
#pragma once

#include <torch/library.h>

#include "ops/call.h"
#include "ops/overlap.h"

namespace cutlass_ext::ops {

template <class Backend>
Call call_with_new_result(const Arguments& args, OptionalDType out_dtype) {
  Call call{.args = args, .shape = check_shapes(args, kAbsent)};
  call.out = Backend::empty(call.shape.result, check_dtypes(args, out_dtype, "out_dtype"),
                            args.a.device());
  return call;
}

inline Call call_into(const Tensor& out, const Arguments& args) {
  Call call{.args = args, .shape = check_shapes(args, out), .out = out};
  check_dtypes(args, out.scalar_type(), "out");
  if (out.is_meta()) return call;
  check_allocated(out);
  out.mutable_data_ptr();  // Gives a lazy clone memory of its own.
  check_overlap(out, args);
  return call;
}

// The call that `_explain` describes. A plan depends on the result's address, so there is one.
template <class Backend>
Call call_to_explain(const Arguments& args, OptionalDType out_dtype, const OptionalTensor& out) {
  return out ? call_into(*out, args) : call_with_new_result<Backend>(args, out_dtype);
}

template <class Backend>
class Kernels {
 public:
  static void add_to(torch::Library& library) {
    library.impl("gemm", TORCH_FN(gemm));
    library.impl("gemm_into", TORCH_FN(gemm_into));
    library.impl("linear", TORCH_FN(linear));
    library.impl("_gemm_with_preactivation", TORCH_FN(gemm_with_preactivation));
    library.impl("_linear_with_preactivation", TORCH_FN(linear_with_preactivation));
  }

 private:
  static Tensor compute(const Arguments& args, OptionalDType out_dtype) {
    Call call = call_with_new_result<Backend>(args, out_dtype);
    Backend::run(call);
    return std::move(call.out);
  }

  static TensorPair compute_with_preactivation(const Arguments& args, OptionalDType out_dtype) {
    Call call = call_with_new_result<Backend>(args, out_dtype);
    call.preactivation = Backend::empty(call.shape.result, call.out.scalar_type(), args.a.device());
    Backend::run(call);
    return {std::move(call.out), std::move(call.preactivation)};
  }

  static Tensor gemm(CUTLASS_EXT_GEMM_PARAMETERS, OptionalDType out_dtype) {
    return compute(gemm_arguments(CUTLASS_EXT_GEMM_ARGUMENTS), out_dtype);
  }

  static void gemm_into(const Tensor& out, CUTLASS_EXT_GEMM_PARAMETERS) {
    Backend::run(call_into(out, gemm_arguments(CUTLASS_EXT_GEMM_ARGUMENTS)));
  }

  static Tensor linear(CUTLASS_EXT_LINEAR_PARAMETERS) {
    return compute(linear_arguments(CUTLASS_EXT_LINEAR_ARGUMENTS), std::nullopt);
  }

  static TensorPair gemm_with_preactivation(CUTLASS_EXT_GEMM_PARAMETERS, OptionalDType out_dtype) {
    return compute_with_preactivation(gemm_arguments(CUTLASS_EXT_GEMM_ARGUMENTS), out_dtype);
  }

  static TensorPair linear_with_preactivation(CUTLASS_EXT_LINEAR_PARAMETERS) {
    return compute_with_preactivation(linear_arguments(CUTLASS_EXT_LINEAR_ARGUMENTS), std::nullopt);
  }
};

}  // namespace cutlass_ext::ops
