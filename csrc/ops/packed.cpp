// What the packed operators share, and their kernels for CPU and Meta tensors.
#include "ops/packed.h"

#include <ATen/ops/cat.h>

#include "ops/checks.h"
#include "ops/operators.h"

namespace cutlass_ext::ops {
namespace {

// The order along K does not matter, as long as both operands have the same.

Tensor nibbles_of(const Tensor& packed) {
  const Tensor low_then_high = at::cat({packed.bitwise_left_shift(4), packed}, 1);
  return low_then_high.view(at::kChar).bitwise_right_shift(4);
}

Tensor bits_of(const Tensor& packed) {
  std::array<Tensor, CHAR_BIT> planes;
  for (int bit = 0; bit < CHAR_BIT; ++bit) planes[bit] = packed.bitwise_right_shift(bit);
  return at::cat(planes, 1).bitwise_and_(1).view(at::kChar);
}

void multiply_rows(const Tensor& out, const Tensor& a, const Tensor& b) {
  GemmInto::handle().call(out, a, b.t(), {}, {}, {}, {}, kOne, kOne, "none");
}

struct PackedOnCpu {
  static void int4(const Tensor& out, const Tensor& a, const Tensor& b) {
    multiply_rows(out, nibbles_of(a), nibbles_of(b));
  }

  static void binary(const Tensor& out, const Tensor& a, const Tensor& b, BitOperation operation) {
    const Tensor a_bits = bits_of(a), b_bits = bits_of(b);
    multiply_rows(out, a_bits, b_bits);
    if (operation == BitOperation::kAnd) return;
    out.mul_(-2).add_(a_bits.sum(1, true, at::kInt)).add_(b_bits.sum(1, false, at::kInt));
  }
};

struct PackedOnMeta {
  static void int4(const auto&... /*arguments*/) {}
  static void binary(const auto&... /*arguments*/) {}
};

}  // namespace

BitOperation parse_bit_operation(std::string_view name) {
  TORCH_CHECK(name == "xor" || name == "and", "cutlass_ext: op is '", name,
              "', expected xor or and");
  return name == "xor" ? BitOperation::kXor : BitOperation::kAnd;
}

Tensor new_packed_result(const Tensor& a, const Tensor& b) {
  check_packed_operands(a, b);
  return a.new_empty_symint({a.sym_size(0), b.sym_size(0)}, at::kInt);
}

TORCH_LIBRARY_IMPL(cutlass_ext, CPU, library) { PackedKernels<PackedOnCpu>::add_to(library); }

TORCH_LIBRARY_IMPL(cutlass_ext, Meta, library) { PackedKernels<PackedOnMeta>::add_to(library); }

}  // namespace cutlass_ext::ops
