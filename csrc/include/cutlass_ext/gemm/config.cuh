// A kernel's shape as a type, and the C++ types of each arithmetic.
#pragma once

#include <cuda_bf16.h>
#include <cuda_fp16.h>
#include <cuda/std/type_traits>

#include "cutlass_ext/dtype.h"
#include "cutlass_ext/gemm/kernel_shape.h"

namespace cutlass_ext {

template <class T>
inline constexpr DType kDTypeOf = DType::kFloat32;
template <>
inline constexpr DType kDTypeOf<__half> = DType::kFloat16;
template <>
inline constexpr DType kDTypeOf<__nv_bfloat16> = DType::kBFloat16;
template <>
inline constexpr DType kDTypeOf<double> = DType::kFloat64;
template <>
inline constexpr DType kDTypeOf<int8_t> = DType::kInt8;
template <>
inline constexpr DType kDTypeOf<int32_t> = DType::kInt32;

// The types that a run-time dtype may stand for.
template <class First, class... Rest>
struct TypeChoice {
  using Default = First;

  // Calls `body` with a value of the type that `dtype` names.
  template <class Body>
  static CUTLASS_EXT_DEVICE void visit(DType dtype, Body body) {
    if constexpr (sizeof...(Rest) > 0) {
      if (dtype != kDTypeOf<First>) return TypeChoice<Rest...>::visit(dtype, body);
    }
    body(First{});
  }
};

// `Sum` is the accumulator; `Floats` lists the types of a floating-point epilogue's tensors.
template <Arithmetic>
struct ArithmeticTypes {
  using Sum = float;
  using Floats = TypeChoice<float>;
};

template <>
struct ArithmeticTypes<Arithmetic::kFloat16> {
  using Sum = float;
  using Floats = TypeChoice<__half, float>;
};

template <>
struct ArithmeticTypes<Arithmetic::kBFloat16> {
  using Sum = float;
  using Floats = TypeChoice<__nv_bfloat16, float>;
};

template <>
struct ArithmeticTypes<Arithmetic::kFp8> {
  using Sum = float;
  using Floats = TypeChoice<__nv_bfloat16, __half, float>;
};

template <>
struct ArithmeticTypes<Arithmetic::kInt8> {
  using Sum = int32_t;
  using Floats = TypeChoice<float, __nv_bfloat16, __half, int8_t>;
};

template <>
struct ArithmeticTypes<Arithmetic::kInt8Wide> : ArithmeticTypes<Arithmetic::kInt8> {
  using Sum = int64_t;
};

template <>
struct ArithmeticTypes<Arithmetic::kFloat64> {
  using Sum = double;
  using Floats = TypeChoice<double, float>;
};

template <>
struct ArithmeticTypes<Arithmetic::kBinary> {
  using Sum = int32_t;
  using Floats = TypeChoice<float>;
};

template <Arithmetic kArithmeticValue, Schedule kScheduleValue, int kRows, int kColumns,
          Feed kFeed = Feed::kPlain>
struct KernelConfig : ArithmeticTypes<kArithmeticValue> {
  static constexpr KernelShape kShape{kArithmeticValue, kScheduleValue, kRows, kColumns, kFeed};
  static constexpr Arithmetic kArithmetic = kArithmeticValue;
  static constexpr Schedule kSchedule = kScheduleValue;
  static constexpr bool kPromotes = kShape.promotes();
  static constexpr bool kReadsAnyMajor = kShape.reads_any_major();
  static constexpr int kTileM = kRows;
  static constexpr int kTileN = kColumns;
  static constexpr int kTileK = kShape.tile_k();
  static constexpr int kElementBytes = kShape.element_bytes();
  static constexpr int kSumRows = kShape.sum_rows();
  static constexpr int kSumColumns = kShape.sum_columns();
  static constexpr int kFragmentColumns = kShape.fragment_columns();
  static constexpr int kConsumerWarpgroups = kShape.consumer_warpgroups();
  static constexpr int kWarpgroupsPerTile = kShape.warpgroups_per_tile();
  static constexpr bool kTransposesA = kShape.transposes_a_in_registers();
  static constexpr bool kWritesMasks = kShape.writes_masks();
  static constexpr bool kHoldsAllSums = kShape.holds_all_sums();
  static constexpr bool kHasSide = kShape.has_side();
  static constexpr bool kFetchesTermsEarly = kShape.fetches_terms_early();
  static constexpr bool kCanShareTiles = kShape.can_share_tiles();
  static constexpr bool kCanStagger = kShape.can_stagger();
  static constexpr bool kIsGated = kShape.is_gated();
  static constexpr bool kIsSplitting = kShape.is_splitting();
  static constexpr bool kIsWidening = kShape.is_widening();
  static constexpr bool kSharesMultiprocessor = kShape.shares_multiprocessor();
  static constexpr int kProducerRegisters = kShape.producer_registers();
  static constexpr int kConsumerRegisters = kShape.consumer_registers();
  static constexpr int kSplitterWarps = kShape.splitter_warps();
  static constexpr int kHopperThreads = kShape.hopper_threads();
};

}  // namespace cutlass_ext
