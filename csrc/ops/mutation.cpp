// What writing into a caller's tensor takes besides the product.
#include <torch/library.h>

#include "ops/operators.h"

namespace cutlass_ext::ops {
namespace {

template <class Op, class... Extra>
void refuse_derivatives(c10::DispatchKeySet keys, const Tensor& out, CUTLASS_EXT_GEMM_PARAMETERS,
                        Extra... extra) {
  const auto refuse = [](const NamedTensor& argument) {
    TORCH_CHECK(!is_differentiated(argument.tensor), "cutlass_ext: ", argument.name,
                " requires a gradient, which gemm_into (out=) cannot give; call gemm without out, "
                "or detach it");
  };
  refuse({"out", out});
  for (const NamedTensor& input : gemm_arguments(CUTLASS_EXT_GEMM_ARGUMENTS).tensors()) {
    refuse(input);
  }
  const at::AutoDispatchBelowAutograd guard;
  Op::handle().redispatch(keys & c10::after_autograd_keyset, out, CUTLASS_EXT_GEMM_ARGUMENTS,
                          extra...);
}

// Lets autograd notice that a saved tensor was overwritten, even from inside inference_mode.
template <class Op, class... Extra>
void bump_version(c10::DispatchKeySet keys, const Tensor& out, CUTLASS_EXT_GEMM_PARAMETERS,
                  Extra... extra) {
  below_autograd<Op>(keys, out, CUTLASS_EXT_GEMM_ARGUMENTS, extra...);
  out.unsafeGetTensorImpl()->bump_version();
}

template <class Op, class... Extra>
void add_mutating_operator(torch::Library& library, const char* name) {
  using c10::DispatchKey;
  library.impl(name, DispatchKey::Autograd, TORCH_FN((refuse_derivatives<Op, Extra...>)));
  library.impl(name, DispatchKey::ADInplaceOrView, TORCH_FN((bump_version<Op, Extra...>)));
}

}  // namespace

TORCH_LIBRARY_FRAGMENT(cutlass_ext, library) {
  add_mutating_operator<GemmInto>(library, "gemm_into");
  add_mutating_operator<GemmWithPlan, int64_t>(library, "_gemm_with_plan");
}

}  // namespace cutlass_ext::ops
