// The packed operators on CUDA tensors.
#include "ops/launch_scope.h"
#include "ops/lowering.h"
#include "ops/operators.h"
#include "ops/packed.h"
#include "ops/pieces.h"
#include "runtime/packed.h"

namespace cutlass_ext::ops {
namespace {

// The product of the bytes as they are.
Problem bit_problem(const Piece& piece) {
  return {.m = static_cast<int>(piece.out.size(0)),
          .n = static_cast<int>(piece.out.size(1)),
          .k = static_cast<int>(piece.a.size(1)),
          .a = lower_matrix(piece.a, DType::kBits),
          .b = lower_matrix(piece.b, DType::kBits),
          .out = lower_matrix(piece.out, DType::kInt32),
          .c = lower_matrix(piece.c, DType::kInt32)};
}

int64_t rows_of(const Piece& piece) { return piece.out.size(0) + piece.out.size(1); }

int64_t unpacked_bytes(const Piece& piece) {
  return rows_of(piece) * packed::unpacked_length(piece.a.size(1));
}

int64_t count_bytes(const Piece& piece) { return rows_of(piece) * size_of(DType::kInt32); }

using PackedProduct = void (*)(const Problem&, void* scratch, const runtime::Context&);

void run_in_pieces(const Piece& whole, ScratchBytes scratch_bytes, PackedProduct product) {
  if (whole.out.numel() == 0) return;
  LaunchScope scope(whole.out.device());
  for (const Piece& piece : cut_into_pieces(whole, scratch_bytes)) {
    const c10::DataPtr scratch =
        c10::cuda::CUDACachingAllocator::get()->allocate(scratch_bytes(piece));
    product(bit_problem(piece), scratch.get(), scope.context());
  }
}

struct PackedOnCuda {
  static void int4(const Tensor& out, const Tensor& a, const Tensor& b) {
    run_in_pieces({a, b.t(), out}, unpacked_bytes, runtime::gemm_int4);
  }

  static void binary(const Tensor& out, const Tensor& a, const Tensor& b, BitOperation operation) {
    const Piece whole{a, b.t(), out};
    if (operation == BitOperation::kXor) {
      run_in_pieces(whole, count_bytes, runtime::gemm_xor);
    } else if (out.numel() > 0) {
      runtime::gemm(bit_problem(whole), LaunchScope(out.device()).context());
    }
  }
};

// For tests: the plans of a binary product, and the result of one of them.
std::tuple<std::vector<std::string>, Tensor> binary_with_plan(const Tensor& a, const Tensor& b,
                                                              std::string_view op,
                                                              int64_t candidate) {
  const Tensor out = Operator<"cutlass_ext::gemm_binary",
                              Tensor(const Tensor&, const Tensor&, std::string_view)>::handle()
                         .call(a, b, op)
                         .fill_(-1);
  TORCH_CHECK(out.numel() > 0, "cutlass_ext: an empty product has no plans");
  const Piece whole{a, b.t(), out};
  LaunchScope scope(out.device());
  const c10::DataPtr counts = c10::cuda::CUDACachingAllocator::get()->allocate(count_bytes(whole));
  const Problem bytes = bit_problem(whole);
  const Problem problem =
      op == "xor" ? runtime::count_bits(bytes, counts.get(), scope.context()) : bytes;
  runtime::gemm(problem, scope.context(), candidate);
  return {runtime::describe_candidates(problem, scope.context()), out};
}

}  // namespace

TORCH_LIBRARY_IMPL(cutlass_ext, CUDA, library) {
  PackedKernels<PackedOnCuda>::add_to(library);
  library.impl("_binary_with_plan", TORCH_FN(binary_with_plan));
}

}  // namespace cutlass_ext::ops
