// Sets each element of a matrix on the device from its position.
#pragma once

#include <thrust/execution_policy.h>
#include <thrust/for_each.h>
#include <thrust/iterator/counting_iterator.h>

#include "cutlass_ext/device/element.cuh"
#include "cutlass_ext/device/matrix.h"

namespace cutlass_ext::util {
namespace detail {

template <class Out, class Function>
struct SetElement {
  Out out;
  Function function;

  __device__ void operator()(int64_t index) const {
    const int row = static_cast<int>(index / out.columns);
    const int column = static_cast<int>(index % out.columns);
    out(row, column) = device::round_to<typename Out::Element>(function(row, column));
  }
};

}  // namespace detail

// out(row, column) = function(row, column). It runs on the default stream, and waits.
template <class Out, class Function>
void generate(const Out& out, const Function& function) {
  thrust::for_each_n(thrust::device, thrust::counting_iterator<int64_t>(0),
                     int64_t{out.rows} * out.columns,
                     detail::SetElement<Out, Function>{out, function});
}

}  // namespace cutlass_ext::util
