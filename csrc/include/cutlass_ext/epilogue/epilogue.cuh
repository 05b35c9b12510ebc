// The one epilogue of every kernel: scale, add, activate, round and store a fragment of sums.
#pragma once

#include "cutlass_ext/epilogue/activation.cuh"
#include "cutlass_ext/epilogue/relu_mask.cuh"
#include "cutlass_ext/epilogue/terms.cuh"
#include "cutlass_ext/epilogue/writer.cuh"
#include "cutlass_ext/gemm/config.cuh"
#include "cutlass_ext/transform/split_float32.cuh"

namespace cutlass_ext {

template <class Config, class Sum, int kColumns, class Writer>
CUTLASS_EXT_DEVICE void float_epilogue(const Fragment<Sum, kColumns>& sums,
                                       const EpilogueParams& params, Origin origin,
                                       Writer& writer) {
  using Types = typename Config::Floats;
  using Real = cuda::std::conditional_t<cuda::std::is_same_v<Sum, double>, double, float>;
  Fragment<Real, kColumns> result;
  const auto activate = [&](auto activation) {
#pragma unroll
    for (Real& value : result.values) value = activation.value(value);
  };

#pragma unroll
  for (int i = 0; i < sums.kSize; ++i) result.values[i] = static_cast<Real>(sums.values[i]);
  if (params.alpha.as<Real>() != 1) {
#pragma unroll
    for (Real& value : result.values) value *= params.alpha.as<Real>();
  }
#pragma unroll 1
  for (int index = 0; index < params.scale_count; ++index) {
    apply_term<float>(result, params.terms[index], origin, params.m, params.n,
                      [](Real& value, float scale) { value *= scale; });
  }
#pragma unroll 1
  for (int index = params.scale_count; index < params.term_count; ++index) {
    const EpilogueTerm& term = params.terms[index];
    Types::visit(term.view.dtype, [&]<class T>(T) {
      apply_term<T>(result, term, origin, params.m, params.n, [&](Real& value, T addend) {
        value = fma(term.coefficient.as<Real>(), static_cast<Real>(addend), value);
      });
    });
  }

  const int first = params.outputs[params.kPreactivation] ? params.kPreactivation : params.kResult;
#pragma unroll 1
  for (int output = first; output <= params.kResult; ++output) {
    if (output == params.kResult) visit_activation(params.activation, activate);
    Types::visit(params.outputs[output].dtype, [&]<class Result>(Result) {
      if constexpr (Config::kWritesMasks) store_relu_mask<Config, Result>(result, params, origin);
      writer.template write<Result>(result, params, output, origin);
    });
  }
}

using IntegerTypes = TypeChoice<int32_t, int8_t>;

// 64 bits hold every step exactly. An int32 result then wraps, and an int8 result saturates.
template <class Sum, int kColumns>
CUTLASS_EXT_DEVICE Fragment<int32_t, kColumns> integer_results(const Fragment<Sum, kColumns>& sums,
                                                               const EpilogueParams& params,
                                                               Origin origin) {
  const int64_t alpha = params.alpha.integer;
  Fragment<int64_t, kColumns> exact;
#pragma unroll
  for (int i = 0; i < sums.kSize; ++i) {
    int64_t sum = sums.values[i];
    if constexpr (sizeof(Sum) > sizeof(int32_t)) {
      // Past this limit the product saturates the result whatever is added to it.
      const int64_t limit = (int64_t{1} << 62) / max(abs(alpha), int64_t{1});
      sum = min(max(sum, -limit), limit);
    }
    exact.values[i] = alpha * sum;
  }

#pragma unroll 1
  for (int index = 0; index < params.term_count; ++index) {
    const EpilogueTerm& term = params.terms[index];
    IntegerTypes::visit(term.view.dtype, [&]<class T>(T) {
      apply_term<T>(exact, term, origin, params.m, params.n, [&](int64_t& value, T addend) {
        value += int64_t{term.coefficient.integer} * addend;
      });
    });
  }

  if (params.outputs[params.kResult].dtype == DType::kInt8) {
#pragma unroll
    for (int64_t& value : exact.values)
      value = min(max(value, int64_t{INT32_MIN}), int64_t{INT32_MAX});
  }
  const int32_t lowest = params.activation == Activation::kRelu ? 0 : INT32_MIN;
  Fragment<int32_t, kColumns> result;
#pragma unroll
  for (int i = 0; i < sums.kSize; ++i)
    result.values[i] = max(static_cast<int32_t>(exact.values[i]), lowest);
  return result;
}

template <class Sum, int kColumns, class Writer>
CUTLASS_EXT_DEVICE void integer_epilogue(const Fragment<Sum, kColumns>& sums,
                                         const EpilogueParams& params, Origin origin,
                                         Writer& writer) {
  Fragment<int32_t, kColumns> result;
  if constexpr (cuda::std::is_same_v<Sum, int32_t>) {
    result = params.is_identity ? sums : integer_results(sums, params, origin);
  } else {
    result = integer_results(sums, params, origin);
  }
  IntegerTypes::visit(params.outputs[params.kResult].dtype, [&]<class Result>(Result) {
    writer.template write<Result>(result, params, params.kResult, origin);
  });
}

// A fragment with sums that splitting has lost is left unwritten, for the repair kernel.
template <class Config, class Sum, int kColumns>
CUTLASS_EXT_DEVICE bool flag_for_repair(const Fragment<Sum, kColumns>& sums,
                                        const EpilogueParams& params, Origin origin) {
  const RepairFlags& flags = params.repair;
  bool flagged = false;
  if constexpr (Config::kArithmetic == Arithmetic::kFloat32 && !Config::kIsSplitting &&
                kColumns >= kNarrowFragment) {
    if (flags.data == nullptr) return false;
    flagged = has_lost_sums(sums, params.m - origin.row, params.n - origin.column);
    const int column = origin.column / kNarrowFragment + arch::lane_index();
    if (arch::lane_index() < kColumns / kNarrowFragment && column < flags.columns) {
      flags.at(origin.batch, origin.row / kFragmentRows, column) = flagged;
    }
  }
  return flagged;
}

// Called by a whole warp, with a fragment that starts inside the result.
template <class Config, class Sum, int kColumns, class Writer>
CUTLASS_EXT_DEVICE void epilogue(const Fragment<Sum, kColumns>& sums, const EpilogueParams& params,
                                 Origin origin, Writer& writer) {
  if (flag_for_repair<Config>(sums, params, origin)) return;
  if constexpr (cuda::std::is_integral_v<Sum>) {
    if (params.is_integer) return integer_epilogue(sums, params, origin, writer);
  }
  float_epilogue<Config>(sums, params, origin, writer);
}

}  // namespace cutlass_ext
