// Writes a fragment's part of a ReluMask.
#pragma once

#include "cutlass_ext/arch/copy.cuh"
#include "cutlass_ext/epilogue/convert.cuh"
#include "cutlass_ext/epilogue/params.h"

namespace cutlass_ext {

// The bits follow the rounded results. As in Relu::backward, the gradient of a NaN passes.
template <class Config, class Result, int kColumns>
CUTLASS_EXT_DEVICE void store_relu_mask(const Fragment<float, kColumns>& results,
                                        const EpilogueParams& params, Origin origin) {
  if constexpr (Config::kWritesMasks && sizeof(Result) == 2) {
    using Two =
        cuda::std::conditional_t<cuda::std::is_same_v<Result, __half>, __half2, __nv_bfloat162>;
    if (!params.relu_mask) return;
    const int lane = arch::unhoistable(arch::lane_index());
    uint8_t* own =
        params.relu_mask.slab_at(origin.row, origin.column) + (lane % 4 * 8 + lane / 4) * 2;
#pragma unroll
    for (int block = 0; block < kColumns / ReluMask::kBlockColumns; ++block) {
      uint32_t bits = 0;
#pragma unroll
      for (int bit = 0; bit < 8; ++bit) {
        const int group = 4 * block + bit / 2;
        const uint32_t pair =
            round_pair<Result>(results.at(bit % 2, group, 0), results.at(bit % 2, group, 1));
        bits |= __hgtu2_mask(reinterpret_cast<const Two&>(pair), Two{}) & 0x10001U << bit;
      }
      const auto bytes = static_cast<uint16_t>(__byte_perm(arch::transposed_matrix(bits), 0, 0x20));
      if (origin.column + block * ReluMask::kBlockColumns < params.n)
        *reinterpret_cast<uint16_t*>(own + block * ReluMask::kBlockBytes) = bytes;
    }
  }
}

}  // namespace cutlass_ext
