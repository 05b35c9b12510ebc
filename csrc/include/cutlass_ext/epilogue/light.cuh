// The epilogue for its commonest arguments, as straight-line code over a whole row of a tile.
//
// Nothing hides a block's last epilogue, so branches and address arithmetic for each fragment would
// cost a short product several percent.
#pragma once

#include "cutlass_ext/epilogue/affine.cuh"
#include "cutlass_ext/epilogue/epilogue.cuh"
#include "cutlass_ext/epilogue/row_stream.cuh"

namespace cutlass_ext {

// Of the integer results that are light, only those of bits can have terms.
template <class Config, int kColumns>
CUTLASS_EXT_DEVICE auto integer_map(const EpilogueParams& params,
                                    const AffineValues<Config, kColumns>& values) {
  if constexpr (Config::kArithmetic == Arithmetic::kBinary) {
    return CountMap<Config, kColumns>{params.alpha.integer, values};
  } else {
    return Unchanged{};
  }
}

// Called by a whole warp whose writer has tensor maps, if params.is_light.
template <class Config, class Sum, int kColumns, class Writer>
CUTLASS_EXT_DEVICE void light_epilogue(const Fragment<Sum, kColumns>& sums,
                                       const EpilogueParams& params, Origin origin,
                                       const AffineValues<Config, kColumns>& values,
                                       Writer& writer) {
  constexpr bool kSumsIntegers = cuda::std::is_integral_v<Sum>;
  if constexpr (kSumsIntegers) {
    if (params.is_integer)
      return writer.template send<Sum>(sums, params, params.kResult, origin,
                                       integer_map(params, values));
  }
  Config::Floats::visit(params.outputs[params.kResult].dtype, [&]<class Result>(Result) {
    if constexpr (!kSumsIntegers) {
      if (params.is_identity)
        return writer.template send<Result>(sums, params, params.kResult, origin);
    }
    const AffineMap<Config, kColumns> affine(params, values);
    writer.template send<Result>(
        sums, params, params.kResult, origin, [&](const auto& columns, int first) {
          const auto results = affine(columns, first);
          store_relu_mask<Config, Result>(results, params, origin.shifted(0, first));
          return results;
        });
  });
}

template <class Config, int kColumns, class Writer>
CUTLASS_EXT_DEVICE void light_epilogue(const Fragment<float, kColumns>& sums,
                                       const EpilogueParams& params, Origin origin,
                                       RowAffineValues<Config> values, Writer& writer) {
  writer.template send<typename Config::Floats::Default>(sums, params, params.kResult, origin,
                                                         RowAffineMap<Config>(params, values));
}

// The same without tensor maps.
template <class Config, class Sum, int kColumns>
CUTLASS_EXT_DEVICE void streamed_light_epilogue(const Fragment<Sum, kColumns>& sums,
                                                const EpilogueParams& params, Origin origin,
                                                const AffineValues<Config, kColumns>& values,
                                                char* buffer) {
  constexpr bool kSumsIntegers = cuda::std::is_integral_v<Sum>;
  if constexpr (kSumsIntegers) {
    if (params.is_integer) {
      const RowStream<Sum, kColumns> stream(buffer, params, origin);
      stream.fill(sums, integer_map(params, values));
      return stream.drain();
    }
  }
  Config::Floats::visit(params.outputs[params.kResult].dtype, [&]<class Result>(Result) {
    const RowStream<Result, kColumns> stream(buffer, params, origin);
    if (!kSumsIntegers && params.is_identity) {
      if constexpr (!kSumsIntegers) stream.fill(sums, Unchanged{});
    } else {
      stream.fill(sums, AffineMap<Config, kColumns>(params, values));
    }
    stream.drain();
  });
}

}  // namespace cutlass_ext
