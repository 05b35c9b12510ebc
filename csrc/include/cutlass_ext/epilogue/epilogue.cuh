// The one epilogue of every kernel: scale, add, activate, round and store a fragment of sums.
#pragma once

#include "cutlass_ext/epilogue/activation.cuh"
#include "cutlass_ext/epilogue/load.cuh"
#include "cutlass_ext/epilogue/store.cuh"
#include "cutlass_ext/gemm/config.cuh"

namespace cutlass_ext {

template <class Types, class Value, int kColumns>
CUTLASS_EXT_DEVICE Fragment<Value, kColumns> load_term(const EpilogueParams& params,
                                                       const EpilogueTerm& term, Origin origin) {
  Fragment<Value, kColumns> loaded;
  Types::visit(term.view.dtype, [&]<class T>(T) {
    load_fragment<T>(loaded, term.view, origin, params.m, params.n);
  });
  return loaded;
}

template <class Types, class Sum, int kColumns, class Writer>
CUTLASS_EXT_DEVICE void float_epilogue(const Fragment<Sum, kColumns>& sums,
                                       const EpilogueParams& params, Origin origin,
                                       Writer& writer) {
  Fragment<float, kColumns> result;
#pragma unroll
  for (int i = 0; i < sums.kSize; ++i) result.values[i] = static_cast<float>(sums.values[i]);
  if (params.alpha.real != 1) {
#pragma unroll
    for (float& value : result.values) value *= params.alpha.real;
  }

#pragma unroll 1
  for (int index = 0; index < params.term_count; ++index) {
    const EpilogueTerm& term = params.terms[index];
    const auto loaded = load_term<Types, float, kColumns>(params, term, origin);
    if (term.multiplies) {
#pragma unroll
      for (int i = 0; i < sums.kSize; ++i) result.values[i] *= loaded.values[i];
    } else {
#pragma unroll
      for (int i = 0; i < sums.kSize; ++i) {
        result.values[i] = fmaf(term.coefficient.real, loaded.values[i], result.values[i]);
      }
    }
  }

  const int first = params.outputs[params.kPreactivation] ? params.kPreactivation : params.kResult;
#pragma unroll 1
  for (int output = first; output <= params.kResult; ++output) {
    if (output == params.kResult) {
      visit_activation(params.activation, [&](auto activation) {
#pragma unroll
        for (float& value : result.values) value = activation.value(value);
      });
    }
    Types::visit(params.outputs[output].dtype, [&]<class Result>(Result) {
      writer.template write<Result>(result, params, output, origin);
    });
  }
}

// 64 bits hold every step exactly. An int32 result then wraps, and an int8 result saturates.
template <class Sum, int kColumns, class Writer>
CUTLASS_EXT_DEVICE void integer_epilogue(const Fragment<Sum, kColumns>& sums,
                                         const EpilogueParams& params, Origin origin,
                                         Writer& writer) {
  using Types = TypeChoice<int32_t, int8_t>;
  const int64_t alpha = params.alpha.integer;
  int64_t exact[sums.kSize];
#pragma unroll
  for (int i = 0; i < sums.kSize; ++i) {
    int64_t sum = sums.values[i];
    if constexpr (sizeof(Sum) > sizeof(int32_t)) {
      // Past this limit the product saturates the result whatever is added to it.
      const int64_t limit = (int64_t{1} << 62) / max(abs(alpha), int64_t{1});
      sum = min(max(sum, -limit), limit);
    }
    exact[i] = alpha * sum;
  }

#pragma unroll 1
  for (int index = 0; index < params.term_count; ++index) {
    const EpilogueTerm& term = params.terms[index];
    const auto loaded = load_term<Types, int32_t, kColumns>(params, term, origin);
#pragma unroll
    for (int i = 0; i < sums.kSize; ++i) {
      exact[i] += int64_t{term.coefficient.integer} * loaded.values[i];
    }
  }

  const int32_t lowest = params.activation == Activation::kRelu ? 0 : INT32_MIN;
  Types::visit(params.outputs[params.kResult].dtype, [&]<class Result>(Result) {
    Fragment<int32_t, kColumns> result;
#pragma unroll
    for (int i = 0; i < sums.kSize; ++i) {
      if constexpr (cuda::std::is_same_v<Result, int8_t>) {
        exact[i] = min(max(exact[i], int64_t{INT32_MIN}), int64_t{INT32_MAX});
      }
      result.values[i] = max(static_cast<int32_t>(exact[i]), lowest);
    }
    writer.template write<Result>(result, params, params.kResult, origin);
  });
}

// Split float32 operands turn infinities into NaNs and can overflow early, always leaving a sum
// that is not finite. Such a fragment is left unwritten, for the repair kernel.
template <int kColumns>
CUTLASS_EXT_DEVICE bool flag_for_repair(const Fragment<float, kColumns>& sums,
                                        const RepairFlags& flags, Origin origin) {
  static_assert(kColumns <= kNarrowFragment);
  bool finite = true;
#pragma unroll
  for (const float sum : sums.values) finite &= isfinite(sum);
  const bool flagged = !__all_sync(~0U, finite);
  const int batch = origin.batch.outer * flags.inner_batches + origin.batch.inner;
  const int row = batch * flags.rows + origin.row / kFragmentRows;
  if (arch::lane_index() == 0) {
    flags.data[row * flags.columns + origin.column / kNarrowFragment] = flagged;
  }
  return flagged;
}

// Called by a whole warp, with a fragment that starts inside the result.
template <class Config, class Sum, int kColumns, class Writer>
CUTLASS_EXT_DEVICE void epilogue(const Fragment<Sum, kColumns>& sums, const EpilogueParams& params,
                                 Origin origin, Writer& writer) {
  if constexpr (Config::kArithmetic == Arithmetic::kFloat32) {
    if (params.repair.data != nullptr && flag_for_repair(sums, params.repair, origin)) return;
  }
  if constexpr (cuda::std::is_integral_v<Sum>) {
    if (params.is_integer) return integer_epilogue(sums, params, origin, writer);
  }
  float_epilogue<typename Config::Floats>(sums, params, origin, writer);
}

}  // namespace cutlass_ext
