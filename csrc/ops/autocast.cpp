// Under torch.autocast the operands take the lower precision, as torch.mm's do.
#include <ATen/autocast_mode.h>

#include "ops/operators.h"

namespace cutlass_ext::ops {
namespace {

class Caster {
 public:
  // Products of float64, complex, int8 and fp8 operands are left as they are.
  Caster(c10::DeviceType device, const Tensor& a)
      : device_(device),
        active_(is_castable(a)),
        no_autocast_(at::autocast::get_autocast_dispatch_key_from_device_type(device)) {}

  Tensor operator()(const Tensor& tensor) const {
    if (!active_ || !is_castable(tensor)) return tensor;
    return at::autocast::cached_cast(at::autocast::get_autocast_dtype(device_), tensor, device_);
  }

  OptionalTensor operator()(const OptionalTensor& tensor) const {
    return if_defined((*this)(or_absent(tensor)));
  }

  // The kernels add a float32 bias as it is, which saves a cast in each direction.
  OptionalTensor bias(const OptionalTensor& tensor) const {
    return tensor && tensor->scalar_type() == at::kFloat ? tensor : (*this)(tensor);
  }

 private:
  static bool is_castable(const Tensor& tensor) {
    const at::ScalarType dtype = tensor.scalar_type();
    return dtype == at::kFloat || dtype == at::kHalf || dtype == at::kBFloat16;
  }

  c10::DeviceType device_;
  bool active_;
  c10::impl::ExcludeDispatchKeyGuard no_autocast_;
};

// `out` is the one more argument of `_explain`. A call that writes to `out` is never cast.
template <c10::DeviceType kDevice, class Op, class... Out>
auto autocast_gemm(CUTLASS_EXT_GEMM_PARAMETERS, OptionalDType out_dtype, const Out&... out) {
  const Caster cast(kDevice, (out.has_value() || ...) ? kAbsent : a);
  // `c` has the result's dtype, which autocast does not choose if the caller has.
  return Op::handle().call(cast(a), cast(b), out_dtype ? c : cast(c), cast.bias(bias), scale_a,
                           scale_b, alpha, beta, activation, out_dtype, out...);
}

template <c10::DeviceType kDevice>
Tensor autocast_linear(CUTLASS_EXT_LINEAR_PARAMETERS) {
  const Caster cast(kDevice, input);
  return Linear::handle().call(cast(input), cast(weight), cast.bias(bias), activation);
}

template <c10::DeviceType kDevice>
Tensor autocast_quantized_linear(CUTLASS_EXT_QUANTIZED_PARAMETERS) {
  const Caster cast(kDevice, input);
  return QuantizedLinear::handle().call(cast(input), weight, scale, cast.bias(bias), scheme,
                                        activation);
}

template <c10::DeviceType kDevice>
void add_autocast_kernels(torch::Library& library) {
  library.impl("gemm", TORCH_FN((autocast_gemm<kDevice, Gemm>)));
  library.impl("_explain", TORCH_FN((autocast_gemm<kDevice, Explain, OptionalTensor>)));
  library.impl("linear", TORCH_FN(autocast_linear<kDevice>));
  library.impl("quantized_linear", TORCH_FN(autocast_quantized_linear<kDevice>));
}

}  // namespace

TORCH_LIBRARY_IMPL(cutlass_ext, AutocastCPU, library) { add_autocast_kernels<at::kCPU>(library); }
TORCH_LIBRARY_IMPL(cutlass_ext, AutocastCUDA, library) { add_autocast_kernels<at::kCUDA>(library); }

}  // namespace cutlass_ext::ops
