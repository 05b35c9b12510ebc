// Instantiates the passes around a product with quantised operands.
#include "cutlass_ext/transform/quantized.cuh"
#include "kernels/entries.h"

namespace cutlass_ext::kernels {

const void* widen_entry(DType dtype) {
  return reinterpret_cast<const void*>(dtype == DType::kFloat16
                                           ? &quantized::widen_kernel<__half>
                                           : &quantized::widen_kernel<__nv_bfloat16>);
}

const void* round_rows_entry(DType dtype) {
  if (dtype == DType::kFloat32)
    return reinterpret_cast<const void*>(&quantized::round_rows_kernel<float>);
  return reinterpret_cast<const void*>(dtype == DType::kFloat16
                                           ? &quantized::round_rows_kernel<__half>
                                           : &quantized::round_rows_kernel<__nv_bfloat16>);
}

}  // namespace cutlass_ext::kernels
