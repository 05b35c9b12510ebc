// A slow and plain GEMM to check others against: one thread an element, summing in double.
#pragma once

#include <stdexcept>

#include "cutlass_ext/device/epilogues.cuh"
#include "cutlass_ext/util/generate.cuh"

namespace cutlass_ext::util {
namespace detail {

template <class A, class B, class Epilogue>
struct DotProduct {
  using Sum = typename device::OperandTraits<typename A::Element>::Sum;

  A a;
  B b;
  Epilogue epilogue;

  __device__ auto operator()(int row, int column) const {
    double sum = 0;
#pragma unroll 1
    for (int k = 0; k < a.columns; ++k)
      sum += static_cast<double>(a(row, k)) * static_cast<double>(b(k, column));
    return epilogue(static_cast<Sum>(sum), row, column);
  }
};

}  // namespace detail

// It runs on the device, so that it can call the same epilogue as device::Gemm.
template <class A, class B, class Out, class Epilogue = device::Identity>
void reference_gemm(const A& a, const B& b, const Out& out, const Epilogue& epilogue = {}) {
  const device::Status status = device::check_product(a, b, out, epilogue);
  if (!status.ok()) throw std::invalid_argument(status.reason);
  util::generate(out, detail::DotProduct<A, B, Epilogue>{a, b, epilogue});
}

}  // namespace cutlass_ext::util
