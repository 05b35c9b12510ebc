// The epilogue for its commonest arguments, as straight-line code over a whole row of a tile.
//
// The tensor cores idle while a cooperative kernel finishes a tile, so branches and address
// arithmetic for each fragment would cost it several percent.
#pragma once

#include "cutlass_ext/epilogue/epilogue.cuh"
#include "cutlass_ext/epilogue/row_stream.cuh"

namespace cutlass_ext {

// One value for each column of a tile, spread over the warp. It is fetched all at once, because
// each further round trip to L2 would take as long as the rest of the epilogue.
template <int kColumns>
class ColumnValues {
 public:
  // `fallback` stands for an absent view.
  template <class T>
  CUTLASS_EXT_DEVICE void load(const TensorView& view, Origin origin, int n, float fallback) {
    const int own = origin.column + arch::lane_index();
    const T* element = view.at<const T>(origin.batch, 0, own);
    const int remaining = view ? n - own : 0;
    T loaded[kCount];
#pragma unroll
    for (int i = 0; i < kCount; ++i, element += kWarpSize * view.column_stride) {
      loaded[i] = i * kWarpSize < remaining ? *element : static_cast<T>(fallback);
    }
    __syncwarp();  // Keeps the conversions, which wait, behind all the loads.
#pragma unroll
    for (int i = 0; i < kCount; ++i) values_[i] = static_cast<float>(loaded[i]);
  }

  // The value of column lane_column() + `column`, where that is 0 or 1 past a multiple of 8.
  CUTLASS_EXT_DEVICE float at(int column) const {
    return __shfl_sync(~0U, values_[column / kWarpSize], lane_column() + column % kWarpSize);
  }

 private:
  static constexpr int kCount = ceil_div(kColumns, kWarpSize);

  float values_[kCount];
};

CUTLASS_EXT_DEVICE float floor_of(const EpilogueParams& params) {
  return params.activation == Activation::kRelu ? 0 : -INFINITY;
}

// Turns sums into activation(sum * scales + bias), where the activation is at most ReLU.
template <class Config, int kColumns>
class AffineMap {
 public:
  CUTLASS_EXT_DEVICE AffineMap(const EpilogueParams& params, Origin origin)
      : floor_(floor_of(params)) {
    const AffineTerms& terms = params.affine;
    float row_scales[2] = {1, 1};
    if constexpr (kHasScales) {
#pragma unroll
      for (int half = 0; half < 2; ++half) {
        const int row = min(origin.row + lane_row() + 8 * half, params.m - 1);
        if (terms.row_scale)
          row_scales[half] = *terms.row_scale.at<const float>(origin.batch, row, 0);
      }
      column_scales_.template load<float>(terms.column_scale, origin, params.n, 1);
    }
    Config::Floats::visit(terms.bias.dtype, [&]<class T>(T) {
      bias_.template load<T>(terms.bias, origin, params.n, 0);
    });
    row_factors_[0] = params.alpha.real * row_scales[0];
    row_factors_[1] = params.alpha.real * row_scales[1];
  }

  template <class Sum, int kWidth>
  CUTLASS_EXT_DEVICE Fragment<float, kWidth> operator()(const Fragment<Sum, kWidth>& sums,
                                                        int first_column) const {
    Fragment<float, kWidth> result;
#pragma unroll
    for (int i = 0; i < 2 * sums.kGroups; ++i) {
      const int column = first_column + i / 2 * 8 + i % 2;
      const float bias = bias_.at(column);
      const float scale = kHasScales ? column_scales_.at(column) : 1;
#pragma unroll
      for (int half = 0; half < 2; ++half) {
        const auto sum = static_cast<float>(sums.at(half, i / 2, i % 2));
        const float value = kHasScales ? fmaf(sum * row_factors_[half], scale, bias)
                                       : fmaf(sum, row_factors_[half], bias);
        result.at(half, i / 2, i % 2) = max_or_nan(value, floor_);
      }
    }
    return result;
  }

 private:
  static constexpr bool kHasScales = Config::kElementBytes == 1;

  float floor_;
  float row_factors_[2];
  ColumnValues<kColumns> column_scales_;
  ColumnValues<kColumns> bias_;
};

// The same where every term is constant along the rows, as in a transposed layer. The four lanes of
// a pair of rows hold their two scales and two biases, so it takes one register until it is used.
template <class Config>
class RowAffineMap {
 public:
  CUTLASS_EXT_DEVICE RowAffineMap(const EpilogueParams& params, Origin origin) : params_(params) {
    const int row = min(origin.row + lane_row() + arch::lane_index() % 2 * 8, params.m - 1);
    const AffineTerms& terms = params.affine;
    const float scale =
        terms.row_scale ? *terms.row_scale.at<const float>(origin.batch, row, 0) : 1;
    float bias = 0;
    Config::Floats::visit(terms.bias.dtype, [&]<class T>(T) {
      if (terms.bias) bias = static_cast<float>(*terms.bias.at<const T>(origin.batch, row, 0));
    });
    value_ = arch::lane_index() % 4 < 2 ? scale : bias;
  }

  template <int kWidth>
  CUTLASS_EXT_DEVICE Fragment<float, kWidth> operator()(Fragment<float, kWidth> sums,
                                                        int /*first_column*/) const {
#pragma unroll
    for (int half = 0; half < 2; ++half) {
      const float factor = params_.alpha.real * __shfl_sync(~0U, value_, half, 4);
      const float bias = __shfl_sync(~0U, value_, 2 + half, 4);
#pragma unroll
      for (int i = 0; i < 2 * sums.kGroups; ++i) {
        float& sum = sums.at(half, i / 2, i % 2);
        sum = max_or_nan(fmaf(sum, factor, bias), floor_of(params_));
      }
    }
    return sums;
  }

 private:
  const EpilogueParams& params_;
  float value_;
};

// Called by a whole warp whose writer has tensor maps, if params.is_light.
template <class Config, class Sum, int kColumns, class Writer>
CUTLASS_EXT_DEVICE void light_epilogue(const Fragment<Sum, kColumns>& sums,
                                       const EpilogueParams& params, Origin origin,
                                       Writer& writer) {
  constexpr bool kSumsIntegers = cuda::std::is_integral_v<Sum>;
  if constexpr (kSumsIntegers) {
    if (params.is_integer) return writer.template send<Sum>(sums, params, params.kResult, origin);
  }
  Config::Floats::visit(params.outputs[params.kResult].dtype, [&]<class Result>(Result) {
    if constexpr (!kSumsIntegers) {
      if (params.is_identity)
        return writer.template send<Result>(sums, params, params.kResult, origin);
    }
    const AffineMap<Config, kColumns> affine(params, origin);
    writer.template send<Result>(
        sums, params, params.kResult, origin, [&](const auto& columns, int first) {
          const auto results = affine(columns, first);
          store_relu_mask<Config, Result>(results, params, origin.shifted(0, first));
          return results;
        });
  });
}

// The same without tensor maps.
template <class Config, class Sum, int kColumns>
CUTLASS_EXT_DEVICE void streamed_light_epilogue(const Fragment<Sum, kColumns>& sums,
                                                const EpilogueParams& params, Origin origin,
                                                char* buffer) {
  constexpr bool kSumsIntegers = cuda::std::is_integral_v<Sum>;
  if constexpr (kSumsIntegers) {
    if (params.is_integer) {
      const RowStream<Sum, kColumns> stream(buffer, params, origin);
      stream.fill(sums, Unchanged{});
      return stream.drain();
    }
  }
  Config::Floats::visit(params.outputs[params.kResult].dtype, [&]<class Result>(Result) {
    const RowStream<Result, kColumns> stream(buffer, params, origin);
    if (!kSumsIntegers && params.is_identity) {
      if constexpr (!kSumsIntegers) stream.fill(sums, Unchanged{});
    } else {
      stream.fill(sums, AffineMap<Config, kColumns>(params, origin));
    }
    stream.drain();
  });
}

}  // namespace cutlass_ext
