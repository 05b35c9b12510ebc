// The form of wgmma that each arithmetic uses.
#pragma once

#include "cutlass_ext/gemm/config.cuh"
#include "cutlass_ext/gemm/hopper/params.h"
#include "cutlass_ext/visit.cuh"

namespace cutlass_ext::hopper {

// Only 16-bit operands may be contiguous along their rows.
template <Major kA, Major kB>
struct HalfForm {
  static constexpr Major kMajorA = kA;
  static constexpr Major kMajorB = kB;
  static constexpr char kModifiers[] = {
      ',', '1', ',', '1', ',', kA == Major::kRows ? '1' : '0', ',', kB == Major::kRows ? '1' : '0',
      0};
};

template <Major kA, Major kB>
struct Float16Form : HalfForm<kA, kB> {
  static constexpr char kTypes[] = "k16.f32.f16.f16";
};

template <Major kA, Major kB>
struct BFloat16Form : HalfForm<kA, kB> {
  static constexpr char kTypes[] = "k16.f32.bf16.bf16";
};

template <Arithmetic kArithmetic, Major kA, Major kB>
using HalfFormOf = cuda::std::conditional_t<kArithmetic == Arithmetic::kFloat16,
                                            Float16Form<kA, kB>, BFloat16Form<kA, kB>>;

struct DepthMajorForm {
  static constexpr Major kMajorA = Major::kDepth;
  static constexpr Major kMajorB = Major::kDepth;
  static constexpr char kModifiers[] = ",1,1";
};

struct Tf32Form : DepthMajorForm {
  static constexpr char kTypes[] = "k8.f32.tf32.tf32";
};

struct Int8Form : DepthMajorForm {
  static constexpr char kTypes[] = "k32.s32.s8.s8";
  static constexpr char kModifiers[] = "";
};

struct BinaryForm : Int8Form {
  static constexpr char kTypes[] = "k256.s32.b1.b1.and.popc";
};

template <int kExponentA, int kExponentB>
struct Fp8Form : DepthMajorForm {
  // clang-format off
  static constexpr char kTypes[] = {'k', '3', '2', '.', 'f', '3', '2',
                                    '.', 'e', '0' + kExponentA, 'm', '7' - kExponentA,
                                    '.', 'e', '0' + kExponentB, 'm', '7' - kExponentB, 0};
  // clang-format on
};

// `a` is read as float32 and split in registers; `b` arrives as bfloat16 planes.
struct SplitForm {
  static constexpr char kTypes[] = "k16.f32.bf16.bf16";
  static constexpr char kModifiers[] = ",1,1,1";
};

// Calls `body` with the form for these operands. The main loop is a small part of a kernel, so
// one kernel holds a copy of it for each layout rather than being compiled four times.
template <Arithmetic kArithmetic, class Body>
CUTLASS_EXT_DEVICE void visit_form(const OperandParams& a, const OperandParams& b, Body body) {
  const auto visit_major = [](const OperandParams& operand, auto next) {
    visit_either<Major::kDepth, Major::kRows>(operand.stage.major == Major::kDepth, next);
  };
  const auto visit_exponent = [](const OperandParams& operand, auto next) {
    visit_either<4, 5>(operand.dtype == DType::kE4M3, next);
  };
  if constexpr (kArithmetic == Arithmetic::kTf32) {
    body(Tf32Form{});
  } else if constexpr (kArithmetic == Arithmetic::kInt8) {
    body(Int8Form{});
  } else if constexpr (kArithmetic == Arithmetic::kBinary) {
    body(BinaryForm{});
  } else if constexpr (kArithmetic == Arithmetic::kFp8) {
    visit_exponent(a, [&]<class A>(A) {
      visit_exponent(b, [&]<class B>(B) { body(Fp8Form<A::value, B::value>{}); });
    });
  } else {
    visit_major(a, [&]<class A>(A) {
      visit_major(b, [&]<class B>(B) { body(HalfFormOf<kArithmetic, A::value, B::value>{}); });
    });
  }
}

}  // namespace cutlass_ext::hopper
