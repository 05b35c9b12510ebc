// The epilogue for its commonest arguments, as straight-line code over a whole row of a tile.
//
// The tensor cores idle while a cooperative kernel finishes a tile, so branches and address
// arithmetic for each fragment would cost it several percent.
#pragma once

#include "cutlass_ext/epilogue/epilogue.cuh"

namespace cutlass_ext {

// Turns sums into activation(sum * scales + bias), where the activation is at most ReLU.
template <class Config>
class AffineMap {
 public:
  CUTLASS_EXT_DEVICE AffineMap(const EpilogueParams& params, Origin origin)
      : bias_dtype_(params.terms[params.scale_count].view.dtype),
        columns_(params.n - origin.column - lane_column()),
        floor_(params.activation == Activation::kRelu ? 0 : -INFINITY),
        row_factors_{params.alpha.real, params.alpha.real} {
    const int column = origin.column + lane_column();
#pragma unroll 1
    for (int index = 0; index < params.scale_count; ++index) {
      const TensorView& scale = params.terms[index].view;
      if (scale.column_stride != 0) {
        column_scales_ = scale.at<const float>(origin.batch, 0, column);
        continue;
      }
#pragma unroll
      for (int half = 0; half < 2; ++half) {
        const int row = min(origin.row + lane_row() + 8 * half, params.m - 1);
        row_factors_[half] *= *scale.at<const float>(origin.batch, row, 0);
      }
    }
    if (params.term_count > params.scale_count) {
      bias_ = params.terms[params.scale_count].view.address(origin.batch, 0, column);
    }
  }

  template <class Sum, int kWidth>
  CUTLASS_EXT_DEVICE Fragment<float, kWidth> operator()(const Fragment<Sum, kWidth>& sums, int first_column) const {
    Pair<float> bias[kWidth / 8];
    Config::Floats::visit(bias_dtype_, [&]<class T>(T) {
#pragma unroll
      for (int group = 0; group < sums.kGroups; ++group) {
        const Pair<T> pair = load_pair(static_cast<const T*>(bias_), first_column + 8 * group, bias_ != nullptr ? columns_ : 0);
        bias[group] = {static_cast<float>(pair.first), static_cast<float>(pair.second)};
      }
    });
    Fragment<float, kWidth> result;
#pragma unroll
    for (int group = 0; group < sums.kGroups; ++group) {
      Pair<float> scale{1, 1};
      if (Config::kElementBytes == 1 && column_scales_ != nullptr) {
        scale = load_pair(column_scales_, first_column + 8 * group, columns_);
      }
#pragma unroll
      for (int half = 0; half < 2; ++half) {
        result.at(half, group, 0) = map(sums.at(half, group, 0), row_factors_[half] * scale.first, bias[group].first);
        result.at(half, group, 1) = map(sums.at(half, group, 1), row_factors_[half] * scale.second, bias[group].second);
      }
    }
    return result;
  }

 private:
  template <class Sum>
  CUTLASS_EXT_DEVICE float map(Sum sum, float factor, float bias) const {
    return max_or_nan(fmaf(static_cast<float>(sum), factor, bias), floor_);
  }

  const void* bias_ = nullptr;
  const float* column_scales_ = nullptr;
  DType bias_dtype_;
  int columns_;  // From this lane's first to the edge of the result.
  float floor_;
  float row_factors_[2];
};

// Called by a whole warp whose writer has tensor maps, if params.is_light.
template <class Config, class Sum, int kColumns, class Writer>
CUTLASS_EXT_DEVICE void light_epilogue(const Fragment<Sum, kColumns>& sums,
                                       const EpilogueParams& params, Origin origin, Writer& writer) {
  constexpr bool kSumsIntegers = cuda::std::is_integral_v<Sum>;
  if (flag_for_repair<Config>(sums, params.repair, origin)) return;
  if constexpr (kSumsIntegers) {
    if (params.is_integer) return writer.template send<Sum>(sums, params.kResult, origin);
  }
  Config::Floats::visit(params.outputs[params.kResult].dtype, [&]<class Result>(Result) {
    if constexpr (!kSumsIntegers) {
      if (params.is_identity) return writer.template send<Result>(sums, params.kResult, origin);
    }
    writer.template send<Result>(sums, params.kResult, origin, AffineMap<Config>(params, origin));
  });
}

}  // namespace cutlass_ext
