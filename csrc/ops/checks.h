// The rules for arguments, shared by the CPU, CUDA and Meta kernels.
#pragma once

#include <ATen/core/DimVector.h>

#include "ops/arguments.h"

namespace cutlass_ext::ops {

inline constexpr int64_t kMaxDimensions = 64;

struct Shape {
  c10::SmallVector<c10::SymInt, 8> result;  // [batch..., M, N], less the M or N of a vector.
  int64_t batch_dimensions = 0;
  c10::SymInt m, n, k;
};

// Also checks that the tensors share a device. `out` may be absent.
Shape check_shapes(const Arguments& args, const Tensor& out);

// Gives the result's dtype. `requester` names the argument that `requested` comes from.
at::ScalarType check_dtypes(const Arguments& args, OptionalDType requested, const char* requester);

// For uint8 matrices whose rows are multiplied, as in a @ b.T.
void check_packed_operands(const Tensor& a, const Tensor& b);

// For a quantised layer of `depth` input features: that `scale` goes with `weight`.
void check_quantized_weight(const Tensor& weight, const Tensor& scale, const c10::SymInt& depth);

// Of a quantised layer's arguments.
Shape check_quantized_shapes(const Arguments& args);

// FSDP, for one, frees the storage under a tensor. `tensor` may be absent.
inline void check_allocated(const Tensor& tensor) {
  TORCH_CHECK(!tensor.defined() || tensor.unsafeGetTensorImpl()->storage_initialized(),
              "cutlass_ext: a tensor of shape ", tensor.sizes(),
              " has no memory, expected its storage to be allocated");
}

// "float16", as Python spells it.
std::string dtype_name(at::ScalarType dtype);

}  // namespace cutlass_ext::ops
