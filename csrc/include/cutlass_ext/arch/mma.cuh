// Warp-level matrix instructions: d[16 x 8] += a[16 x K] @ b[K x 8], where K spans 32 bytes.
#pragma once

#include "cutlass_ext/common.h"

namespace cutlass_ext::arch {

#define CUTLASS_EXT_MMA(Name, Sum, constraint, form)                                        \
  struct Name {                                                                             \
    CUTLASS_EXT_DEVICE void operator()(Sum* d, const uint32_t (&a)[4],                      \
                                       const uint32_t (&b)[2]) const {                      \
      asm("mma.sync.aligned." form " {%0,%1,%2,%3}, {%4,%5,%6,%7}, {%8,%9}, {%0,%1,%2,%3};" \
          : constraint(d[0]), constraint(d[1]), constraint(d[2]), constraint(d[3])          \
          : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b[0]), "r"(b[1]));              \
    }                                                                                       \
  };

CUTLASS_EXT_MMA(MmaFloat16, float, "+f", "m16n8k16.row.col.f32.f16.f16.f32")
CUTLASS_EXT_MMA(MmaBFloat16, float, "+f", "m16n8k16.row.col.f32.bf16.bf16.f32")
CUTLASS_EXT_MMA(MmaTf32, float, "+f", "m16n8k8.row.col.f32.tf32.tf32.f32")
CUTLASS_EXT_MMA(MmaInt8, int32_t, "+r", "m16n8k32.row.col.s32.s8.s8.s32")

#undef CUTLASS_EXT_MMA

// The instruction itself would truncate, which biases every product towards zero.
CUTLASS_EXT_DEVICE uint32_t round_to_tf32(uint32_t bits) {
  asm("cvt.rna.tf32.f32 %0, %1;" : "=r"(bits) : "f"(__uint_as_float(bits)));
  return bits;
}

}  // namespace cutlass_ext::arch
