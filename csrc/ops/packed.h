// The operators on rows of packed nibbles or bits, written once over a Backend that supplies:
//   static void int4(const Tensor& out, const Tensor& a, const Tensor& b);
//   static void binary(const Tensor& out, const Tensor& a, const Tensor& b, BitOperation);
#pragma once

#include <torch/library.h>

#include "ops/arguments.h"

namespace cutlass_ext::ops {

enum class BitOperation : uint8_t { kXor, kAnd };

BitOperation parse_bit_operation(std::string_view name);

// Checks the operands, and allocates the int32 [M, N] result.
Tensor new_packed_result(const Tensor& a, const Tensor& b);

template <class Backend>
class PackedKernels {
 public:
  static void add_to(torch::Library& library) {
    library.impl("gemm_int4", TORCH_FN(gemm_int4));
    library.impl("gemm_binary", TORCH_FN(gemm_binary));
  }

 private:
  static Tensor gemm_int4(const Tensor& a, const Tensor& b) {
    Tensor out = new_packed_result(a, b);
    Backend::int4(out, a, b);
    return out;
  }

  static Tensor gemm_binary(const Tensor& a, const Tensor& b, std::string_view op) {
    const BitOperation operation = parse_bit_operation(op);
    Tensor out = new_packed_result(a, b);
    Backend::binary(out, a, b, operation);
    return out;
  }
};

}  // namespace cutlass_ext::ops
