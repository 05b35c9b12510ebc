// Hopper's warpgroup matrix instruction, 64 rows by any width in the table below.
#pragma once

#include "cutlass_ext/arch/sync.cuh"

namespace cutlass_ext::arch {

// Describes a tile of 128-byte-swizzled lines in shared memory. A line runs along K (K-major) or
// along M or N; in the second case `box_bytes` separates successive sets of 64 rows.
class MatrixDescriptor {
 public:
  CUTLASS_EXT_DEVICE MatrixDescriptor(const void* tile, int box_bytes)
      : low_(((static_cast<uint32_t>(__cvta_generic_to_shared(tile)) & kAddressMask) >> 4) |
             (box_bytes >> 4 << 16)) {}

  CUTLASS_EXT_DEVICE uint64_t at(int byte_offset) const {
    return (uint64_t{kHigh} << 32) | (low_ + (byte_offset >> 4));
  }

 private:
  static constexpr uint32_t kAddressMask = 0x3FFFF;
  static constexpr uint32_t kHigh = (1024 >> 4) | (1U << 30);  // Eight lines; 128-byte swizzle.
  uint32_t low_;
};

CUTLASS_EXT_DEVICE void wgmma_fence() { asm volatile("wgmma.fence.sync.aligned;" ::: "memory"); }

CUTLASS_EXT_DEVICE void wgmma_commit() {
  asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory");
}

template <int kInFlight>
CUTLASS_EXT_DEVICE void wgmma_wait() {
  asm volatile("wgmma.wait_group.sync.aligned %0;" ::"n"(kInFlight) : "memory");
}

// clang-format off
#define CUTLASS_EXT_TEN(t) ",%" #t "0,%" #t "1,%" #t "2,%" #t "3,%" #t "4,%" #t "5,%" #t "6,%" #t "7,%" #t "8,%" #t "9"
#define CUTLASS_EXT_NAMES_16 "%0,%1,%2,%3,%4,%5,%6,%7"
#define CUTLASS_EXT_NAMES_32 CUTLASS_EXT_NAMES_16 ",%8,%9,%10,%11,%12,%13,%14,%15"
#define CUTLASS_EXT_NAMES_64 CUTLASS_EXT_NAMES_32 ",%16,%17,%18,%19" CUTLASS_EXT_TEN(2) ",%30,%31"
#define CUTLASS_EXT_NAMES_96 CUTLASS_EXT_NAMES_64 ",%32,%33,%34,%35,%36,%37,%38,%39,%40,%41,%42,%43,%44,%45,%46,%47"
#define CUTLASS_EXT_NAMES_128 CUTLASS_EXT_NAMES_96 ",%48,%49" CUTLASS_EXT_TEN(5) ",%60,%61,%62,%63"
#define CUTLASS_EXT_NAMES_160 CUTLASS_EXT_NAMES_128 ",%64,%65,%66,%67,%68,%69" CUTLASS_EXT_TEN(7)
#define CUTLASS_EXT_NAMES_192 CUTLASS_EXT_NAMES_160 CUTLASS_EXT_TEN(8) ",%90,%91,%92,%93,%94,%95"
#define CUTLASS_EXT_NAMES_224 CUTLASS_EXT_NAMES_192 ",%96,%97,%98,%99" CUTLASS_EXT_TEN(10) ",%110,%111"
#define CUTLASS_EXT_NAMES_256 CUTLASS_EXT_NAMES_224 ",%112,%113,%114,%115,%116,%117,%118,%119,%120,%121,%122,%123,%124,%125,%126,%127"

#define CUTLASS_EXT_EIGHT(c, i) c(d[i]), c(d[i + 1]), c(d[i + 2]), c(d[i + 3]), c(d[i + 4]), c(d[i + 5]), c(d[i + 6]), c(d[i + 7])
#define CUTLASS_EXT_SIXTEEN(c, i) CUTLASS_EXT_EIGHT(c, i), CUTLASS_EXT_EIGHT(c, i + 8)
#define CUTLASS_EXT_SUMS_16(c) CUTLASS_EXT_EIGHT(c, 0)
#define CUTLASS_EXT_SUMS_32(c) CUTLASS_EXT_SIXTEEN(c, 0)
#define CUTLASS_EXT_SUMS_64(c) CUTLASS_EXT_SUMS_32(c), CUTLASS_EXT_SIXTEEN(c, 16)
#define CUTLASS_EXT_SUMS_96(c) CUTLASS_EXT_SUMS_64(c), CUTLASS_EXT_SIXTEEN(c, 32)
#define CUTLASS_EXT_SUMS_128(c) CUTLASS_EXT_SUMS_96(c), CUTLASS_EXT_SIXTEEN(c, 48)
#define CUTLASS_EXT_SUMS_160(c) CUTLASS_EXT_SUMS_128(c), CUTLASS_EXT_SIXTEEN(c, 64)
#define CUTLASS_EXT_SUMS_192(c) CUTLASS_EXT_SUMS_160(c), CUTLASS_EXT_SIXTEEN(c, 80)
#define CUTLASS_EXT_SUMS_224(c) CUTLASS_EXT_SUMS_192(c), CUTLASS_EXT_SIXTEEN(c, 96)
#define CUTLASS_EXT_SUMS_256(c) CUTLASS_EXT_SUMS_224(c), CUTLASS_EXT_SIXTEEN(c, 112)

// d = a @ b, plus d if `accumulate`. `Form` spells the instruction: kTypes follows the width and
// kModifiers ends the operand list. `a` is a descriptor or four registers.
#define CUTLASS_EXT_WGMMA(width, Sum, constraint, A, a_text, flag, types, b_name, modifiers, ...) \
  template <class Form>                                                                           \
  CUTLASS_EXT_DEVICE void wgmma(Sum (&d)[width / 2], A, uint64_t b, bool accumulate) {            \
    asm volatile("{.reg .pred p; setp.ne.b32 p, %" #flag ", 0;\n"                                 \
                 "wgmma.mma_async.sync.aligned.m64n" #width "%" #types                            \
                 " {" CUTLASS_EXT_NAMES_##width "}, " a_text ", %" #b_name ", p%" #modifiers ";}" \
                 : CUTLASS_EXT_SUMS_##width(constraint)                                           \
                 : "r"(int{accumulate}), "C"(Form::kTypes), "l"(b), "C"(Form::kModifiers),        \
                   __VA_ARGS__);                                                                  \
  }

// The numbers are the positions of the operands that follow the sums.
#define CUTLASS_EXT_WGMMA_WIDTH(width, i0, i1, i2, i3, a0, a1, a2, a3)                       \
  CUTLASS_EXT_WGMMA(width, float, "+f", uint64_t a, "%" #a0, i0, i1, i2, i3, "l"(a))         \
  CUTLASS_EXT_WGMMA(width, int32_t, "+r", uint64_t a, "%" #a0, i0, i1, i2, i3, "l"(a))       \
  CUTLASS_EXT_WGMMA(width, float, "+f", const uint32_t (&a)[4],                              \
                    "{%" #a0 ",%" #a1 ",%" #a2 ",%" #a3 "}", i0, i1, i2, i3,                 \
                    "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]))

CUTLASS_EXT_WGMMA_WIDTH(16, 8, 9, 10, 11, 12, 13, 14, 15)
CUTLASS_EXT_WGMMA_WIDTH(32, 16, 17, 18, 19, 20, 21, 22, 23)
CUTLASS_EXT_WGMMA_WIDTH(64, 32, 33, 34, 35, 36, 37, 38, 39)
CUTLASS_EXT_WGMMA_WIDTH(96, 48, 49, 50, 51, 52, 53, 54, 55)
CUTLASS_EXT_WGMMA_WIDTH(128, 64, 65, 66, 67, 68, 69, 70, 71)
CUTLASS_EXT_WGMMA_WIDTH(160, 80, 81, 82, 83, 84, 85, 86, 87)
CUTLASS_EXT_WGMMA_WIDTH(192, 96, 97, 98, 99, 100, 101, 102, 103)
CUTLASS_EXT_WGMMA_WIDTH(224, 112, 113, 114, 115, 116, 117, 118, 119)
CUTLASS_EXT_WGMMA_WIDTH(256, 128, 129, 130, 131, 132, 133, 134, 135)
// clang-format on

}  // namespace cutlass_ext::arch
