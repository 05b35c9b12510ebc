// Conjugate and negated views, for which PyTorch's own fallback will not do: it always copies a
// whole operand, and it assumes that `out` is also returned.
#include <ATen/core/dispatch/Dispatcher.h>
#include <torch/library.h>

namespace cutlass_ext::ops {
namespace {

using c10::DispatchKey;

void resolve_views(const c10::OperatorHandle& op, torch::jit::Stack* stack) {
  const auto first = stack->end() - std::ssize(op.schema().arguments());
  const at::Tensor out = first->toTensor();
  for (auto argument = first; argument != stack->end(); ++argument) {
    if (argument->isTensor()) *argument = argument->toTensor().resolve_conj().resolve_neg();
  }
  const at::Tensor resolved_out = first->toTensor();
  op.callBoxed(stack);
  if (op.schema().is_mutable() && !resolved_out.is_same(out)) out.copy_(resolved_out);
}

// The kernels take conjugate views as they are, but not from under a tracer or a dispatch mode:
// there the ATen operators that they call would ignore the conjugation.
void pass_conjugate_views(const c10::OperatorHandle& op, c10::DispatchKeySet keys,
                          torch::jit::Stack* stack) {
  if (keys.has(DispatchKey::Python) || keys.has(DispatchKey::Functionalize)) {
    return resolve_views(op, stack);
  }
  op.redispatchBoxed(keys.remove(DispatchKey::Conjugate), stack);
}

}  // namespace

TORCH_LIBRARY_IMPL(cutlass_ext, Conjugate, library) {
  for (const char* name :
       {"gemm", "gemm_into", "linear", "_explain", "_plans", "_gemm_with_plan"}) {
    library.impl(name, torch::CppFunction::makeFromBoxedFunction<pass_conjugate_views>());
  }
}

TORCH_LIBRARY_IMPL(cutlass_ext, Negative, library) {
  for (const char* name : {"gemm_into", "_gemm_with_plan"}) {
    library.impl(name, torch::CppFunction::makeFromBoxedFunction<resolve_views>());
  }
}

}  // namespace cutlass_ext::ops
