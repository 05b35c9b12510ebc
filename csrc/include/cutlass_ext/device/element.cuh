// How the toolkit's element types are multiplied and rounded.
#pragma once

#include <cuda_fp8.h>

#include "cutlass_ext/epilogue/convert.cuh"
#include "cutlass_ext/gemm/config.cuh"

namespace cutlass_ext::device {

template <DType kDTypeValue, Arithmetic kArithmeticValue>
struct OperandKind {
  static constexpr DType kDType = kDTypeValue;
  static constexpr Arithmetic kArithmetic = kArithmeticValue;
  using Sum = typename ArithmeticTypes<kArithmetic>::Sum;
};

template <class T>
struct OperandTraits {
  static_assert(sizeof(T) == 0, "a and b hold __half, __nv_bfloat16, float, double, int8_t or fp8");
};
template <>
struct OperandTraits<__half> : OperandKind<DType::kFloat16, Arithmetic::kFloat16> {};
template <>
struct OperandTraits<__nv_bfloat16> : OperandKind<DType::kBFloat16, Arithmetic::kBFloat16> {};
template <>
struct OperandTraits<float> : OperandKind<DType::kFloat32, Arithmetic::kFloat32> {};
template <>
struct OperandTraits<double> : OperandKind<DType::kFloat64, Arithmetic::kFloat64> {};
template <>
struct OperandTraits<int8_t> : OperandKind<DType::kInt8, Arithmetic::kInt8> {};
template <>
struct OperandTraits<__nv_fp8_e4m3> : OperandKind<DType::kE4M3, Arithmetic::kFp8> {};
template <>
struct OperandTraits<__nv_fp8_e5m2> : OperandKind<DType::kE5M2, Arithmetic::kFp8> {};

template <class T>
constexpr bool multiplies_in(Arithmetic arithmetic) {
  return arithmetic == OperandTraits<T>::kArithmetic ||
         (arithmetic == Arithmetic::kTf32 && cuda::std::is_same_v<T, float>);
}

// Rounds to nearest even, where a cast to an integer would truncate or wrap.
template <class Result, class Value>
CUTLASS_EXT_DEVICE Result round_to(Value value) {
  if constexpr (cuda::std::is_same_v<Result, int8_t>) {
    return saturate(static_cast<float>(value));
  } else if constexpr (cuda::std::is_integral_v<Result> && cuda::std::is_floating_point_v<Value>) {
    return static_cast<Result>(rint(value));
  } else {
    return static_cast<Result>(value);
  }
}

}  // namespace cutlass_ext::device
