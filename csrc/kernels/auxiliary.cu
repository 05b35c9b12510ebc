// Finds the kernels of the table, and instantiates those that run before and after them.
#include <utility>

#include "cutlass_ext/gemm/direct/kernel.cuh"
#include "cutlass_ext/gemm/direct/reduction.cuh"
#include "cutlass_ext/transform/activation_backward.cuh"
#include "cutlass_ext/transform/repack.cuh"
#include "kernels/entries.h"

namespace cutlass_ext::kernels {
namespace {

template <Arithmetic kArithmetic>
using FragmentConfig = KernelConfig<kArithmetic, Schedule::kDirect, kFragmentRows, kNarrowFragment>;

template <Arithmetic kArithmetic>
const void* reduction() {
  return reinterpret_cast<const void*>(&direct::reduction_kernel<FragmentConfig<kArithmetic>>);
}

template <class T>
const void* gradient_kernel(bool is_aligned) {
  return is_aligned ? reinterpret_cast<const void*>(
                          &activation_backward::gradient_kernel<T, kChunkBytes / sizeof(T)>)
                    : reinterpret_cast<const void*>(&activation_backward::gradient_kernel<T, 1>);
}

}  // namespace

std::vector<int64_t> architectures() {
  std::vector<int64_t> list{__CUDA_ARCH_LIST__};
  for (int64_t& architecture : list) architecture /= 10;
  return list;
}

const void* gemm_entry(int index) {
  return [&]<int... kUnit>(std::integer_sequence<int, kUnit...>) {
    static constexpr decltype(&entry_in_unit<0>) kLookups[] = {&entry_in_unit<kUnit>...};
    return kLookups[index % kUnits](index / kUnits);
  }
  (std::make_integer_sequence<int, kUnits>{});
}

const void* reduction_entry(Arithmetic arithmetic) {
  switch (arithmetic) {
    case Arithmetic::kFloat16:
      return reduction<Arithmetic::kFloat16>();
    case Arithmetic::kBFloat16:
      return reduction<Arithmetic::kBFloat16>();
    case Arithmetic::kInt8:
      return reduction<Arithmetic::kInt8>();
    case Arithmetic::kInt8Wide:
      return reduction<Arithmetic::kInt8Wide>();
    case Arithmetic::kFp8:
      return reduction<Arithmetic::kFp8>();
    case Arithmetic::kFloat64:
      return reduction<Arithmetic::kFloat64>();
    case Arithmetic::kBinary:
      return reduction<Arithmetic::kInt8>();
    default:
      return reduction<Arithmetic::kFloat32>();
  }
}

const void* repair_entry() {
  return reinterpret_cast<const void*>(
      &direct::repair_kernel<FragmentConfig<Arithmetic::kFloat32>>);
}

const void* activation_backward_entry(DType dtype, bool is_aligned) {
  if (dtype == DType::kFloat16) return gradient_kernel<__half>(is_aligned);
  return dtype == DType::kBFloat16 ? gradient_kernel<__nv_bfloat16>(is_aligned)
                                   : gradient_kernel<float>(is_aligned);
}

const void* repack_entry(int element_bytes) {
  if (element_bytes == 1) return reinterpret_cast<const void*>(&repack::repack_kernel<uint8_t>);
  if (element_bytes == 2) return reinterpret_cast<const void*>(&repack::repack_kernel<uint16_t>);
  if (element_bytes == 4) return reinterpret_cast<const void*>(&repack::repack_kernel<uint32_t>);
  return reinterpret_cast<const void*>(&repack::repack_kernel<uint64_t>);
}

}  // namespace cutlass_ext::kernels
