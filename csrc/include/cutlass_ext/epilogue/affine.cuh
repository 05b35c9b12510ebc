// activation(sum * scales + bias), where the activation is at most ReLU.
//
// Its terms are fetched apart from their use, so that the Hopper kernel can do that before its loop
// over K. The addresses and the round trip to L2 take as long as the rest of a light epilogue.
#pragma once

#include <bit>

#include "cutlass_ext/arch/copy.cuh"
#include "cutlass_ext/epilogue/activation.cuh"
#include "cutlass_ext/epilogue/fragment.cuh"
#include "cutlass_ext/epilogue/params.h"
#include "cutlass_ext/gemm/config.cuh"

namespace cutlass_ext {

inline constexpr auto kBitsOfOne = std::bit_cast<uint32_t>(1.0F);

template <class T>
CUTLASS_EXT_DEVICE float float_of_bits(uint32_t bits) {
  const auto narrow = static_cast<UnsignedOfSize<sizeof(T)>>(bits);
  return static_cast<float>(reinterpret_cast<const T&>(narrow));
}

CUTLASS_EXT_DEVICE float floor_of(const EpilogueParams& params) {
  return params.activation == Activation::kRelu ? 0 : -INFINITY;
}

// One value for each column of a tile, spread over the warp. Of every 32 columns, quad 2 * g + i of
// the lanes holds those at 8 * g + lane_column() + i.
template <int kColumns>
struct ColumnValues {
  static constexpr int kCount = ceil_div(kColumns, kWarpSize);

  uint32_t bits[kCount] = {};  // Left undefined, they would stay live throughout the kernel.

  template <class T>
  CUTLASS_EXT_DEVICE void fetch(const TensorView& view, Origin origin, int n, uint32_t if_absent) {
    const int lane = arch::unhoistable(arch::lane_index());
    const int own = origin.column + (lane & 24) + (lane & 3) * 2 + (lane >> 2 & 1);
    const T* element = view.at<const T>(origin.batch, 0, own);
    const int remaining = view ? n - own : 0;
#pragma unroll
    for (int i = 0; i < kCount; ++i, element += kWarpSize * view.column_stride) {
      bits[i] = if_absent;
      arch::load_if(i * kWarpSize < remaining, element, bits[i]);
    }
  }

  template <class T>
  CUTLASS_EXT_DEVICE void convert_to_float() {
#pragma unroll
    for (uint32_t& word : bits) word = __float_as_uint(float_of_bits<T>(word));
  }

  template <int kWidth>
  CUTLASS_EXT_DEVICE ColumnValues<kWidth> piece(int index) const {
    ColumnValues<kWidth> part;
#pragma unroll
    for (int i = 0; i < kCount; ++i) {
      if (i < part.kCount || i / part.kCount == index) part.bits[i % part.kCount] = bits[i];
    }
    return part;
  }

  // The float of column lane_column() + `column`, where that is 0 or 1 past a multiple of 8.
  CUTLASS_EXT_DEVICE float at(int column) const {
    return __uint_as_float(
        arch::from_quad(bits[column / kWarpSize], column % kWarpSize / 4 + column % 2));
  }
};

// The terms of 16 rows of a tile.
template <class Config, int kColumns>
struct AffineValues {
  static constexpr bool kHasScales = Config::kElementBytes == 1;

  uint32_t row_scales[2] = {};
  ColumnValues<kColumns> column_scales;
  ColumnValues<kColumns> bias;

  AffineValues() = default;

  CUTLASS_EXT_DEVICE AffineValues(const EpilogueParams& params, Origin origin) {
    if (params.is_identity) return;  // Its sums never pass through an AffineMap.
    const AffineTerms& terms = params.affine;
    if constexpr (kHasScales) {
#pragma unroll
      for (int half = 0; half < 2; ++half) {
        const int row = origin.row + lane_row() + 8 * half;
        row_scales[half] = kBitsOfOne;
        arch::load_if(terms.row_scale && row < params.m,
                      terms.row_scale.at<const float>(origin.batch, row, 0), row_scales[half]);
      }
      column_scales.template fetch<float>(terms.column_scale, origin, params.n, kBitsOfOne);
    }
    Config::Floats::visit(terms.bias.dtype, [&]<class T>(T) {
      bias.template fetch<T>(terms.bias, origin, params.n, 0);
    });
  }

  template <int kWidth>
  CUTLASS_EXT_DEVICE AffineValues<Config, kWidth> piece(int index) const {
    AffineValues<Config, kWidth> part;
    part.row_scales[0] = row_scales[0];
    part.row_scales[1] = row_scales[1];
    part.column_scales = column_scales.template piece<kWidth>(index);
    part.bias = bias.template piece<kWidth>(index);
    return part;
  }
};

template <class Config, int kColumns>
class AffineMap {
 public:
  using Values = AffineValues<Config, kColumns>;

  CUTLASS_EXT_DEVICE AffineMap(const EpilogueParams& params, const Values& values)
      : floor_(floor_of(params)), values_(values) {
    Config::Floats::visit(params.affine.bias.dtype,
                          [&]<class T>(T) { values_.bias.template convert_to_float<T>(); });
#pragma unroll
    for (int half = 0; half < 2; ++half) {
      row_factors_[half] =
          params.alpha.real * (Values::kHasScales ? __uint_as_float(values.row_scales[half]) : 1);
    }
  }

  template <class Sum, int kWidth>
  CUTLASS_EXT_DEVICE Fragment<float, kWidth> operator()(const Fragment<Sum, kWidth>& sums,
                                                        int first_column) const {
    Fragment<float, kWidth> result;
#pragma unroll
    for (int i = 0; i < 2 * sums.kGroups; ++i) {
      const int column = first_column + i / 2 * 8 + i % 2;
      const float bias = values_.bias.at(column);
      const float scale = Values::kHasScales ? values_.column_scales.at(column) : 1;
#pragma unroll
      for (int half = 0; half < 2; ++half) {
        const auto sum = static_cast<float>(sums.at(half, i / 2, i % 2));
        const float value = Values::kHasScales ? fmaf(sum * row_factors_[half], scale, bias)
                                               : fmaf(sum, row_factors_[half], bias);
        result.at(half, i / 2, i % 2) = max_or_nan(value, floor_);
      }
    }
    return result;
  }

 private:
  float floor_;
  float row_factors_[2];
  Values values_;
};

// alpha * sum + the row's count + the column's count, which wraps as the full epilogue does.
template <class Config, int kColumns>
struct CountMap {
  int32_t alpha;
  const AffineValues<Config, kColumns>& counts;

  template <int kWidth>
  CUTLASS_EXT_DEVICE Fragment<int32_t, kWidth> operator()(Fragment<int32_t, kWidth> sums,
                                                          int first_column) const {
#pragma unroll
    for (int i = 0; i < 2 * sums.kGroups; ++i) {
      const uint32_t of_column = __float_as_uint(counts.bias.at(first_column + i / 2 * 8 + i % 2));
#pragma unroll
      for (int half = 0; half < 2; ++half) {
        int32_t& sum = sums.at(half, i / 2, i % 2);
        sum = static_cast<int32_t>(static_cast<uint32_t>(sum) * alpha + counts.row_scales[half] +
                                   of_column);
      }
    }
    return sums;
  }
};

// The terms where each is constant along the rows, as in a transposed layer. The four lanes of a
// pair of rows hold their two scales and two biases, which takes one register.
template <class Config>
struct RowAffineValues {
  uint32_t bits = 0;

  RowAffineValues() = default;

  CUTLASS_EXT_DEVICE RowAffineValues(const EpilogueParams& params, Origin origin) {
    const int row = origin.row + lane_row() + arch::lane_index() % 2 * 8;
    const bool holds_scale = arch::lane_index() % 4 < 2;
    const AffineTerms& terms = params.affine;
    bits = holds_scale ? kBitsOfOne : 0;
    arch::load_if(holds_scale && terms.row_scale && row < params.m,
                  terms.row_scale.at<const float>(origin.batch, row, 0), bits);
    if (!terms.bias) return;
    Config::Floats::visit(terms.bias.dtype, [&]<class T>(T) {
      arch::load_if(!holds_scale && row < params.m, terms.bias.at<const T>(origin.batch, row, 0),
                    bits);
    });
  }

  template <int kWidth>
  CUTLASS_EXT_DEVICE RowAffineValues piece(int /*index*/) const {
    return *this;
  }
};

template <class Config>
class RowAffineMap {
 public:
  CUTLASS_EXT_DEVICE RowAffineMap(const EpilogueParams& params, RowAffineValues<Config> values)
      : floor_(floor_of(params)) {
#pragma unroll
    for (int half = 0; half < 2; ++half) {
      factors_[half] = params.alpha.real * __uint_as_float(__shfl_sync(~0U, values.bits, half, 4));
      const uint32_t bias = __shfl_sync(~0U, values.bits, 2 + half, 4);
      Config::Floats::visit(params.affine.bias.dtype,
                            [&]<class T>(T) { biases_[half] = float_of_bits<T>(bias); });
    }
  }

  template <int kWidth>
  CUTLASS_EXT_DEVICE Fragment<float, kWidth> operator()(Fragment<float, kWidth> sums,
                                                        int /*first_column*/) const {
#pragma unroll
    for (int i = 0; i < sums.kSize; ++i) {
      const int half = i / 2 % 2;
      sums.values[i] = max_or_nan(fmaf(sums.values[i], factors_[half], biases_[half]), floor_);
    }
    return sums;
  }

 private:
  float floor_;
  float factors_[2];
  float biases_[2];
};

}  // namespace cutlass_ext
