#include "runtime/signature.h"

#include <algorithm>
#include <string_view>

namespace cutlass_ext::runtime {
namespace {

template <class... Values>
int64_t bytes_of(Values... values) {
  static_assert(sizeof...(values) <= sizeof(int64_t));
  uint64_t packed = 0;
  ((packed = packed << 8 | static_cast<uint8_t>(values)), ...);
  return static_cast<int64_t>(packed);
}

// Whether a term is there, and which way it broadcasts.
int form_of(const TensorView& term) {
  return !term ? 0 : 1 + (term.row_stride == 0 ? 1 : 0) + (term.column_stride == 0 ? 2 : 0);
}

int misalignment(const TensorView& view) {
  return !view ? -1 : static_cast<int>(reinterpret_cast<uintptr_t>(view.data) % kChunkBytes);
}

}  // namespace

Signature::Signature(const Problem& problem, const Context& context)
    : words_{problem.m,
             problem.n,
             problem.k,
             problem.outer_batches,
             problem.inner_batches,
             context.reserved_sms,
             bytes_of(context.device, problem.tf32, problem.may_truncate_sums, problem.activation,
                      problem.alpha == 0, problem.alpha == 1, problem.beta == 0,
                      static_cast<float>(problem.beta) == 1),
             bytes_of(form_of(problem.c), form_of(problem.bias), form_of(problem.scale_a),
                      form_of(problem.scale_b), bool{problem.relu_mask}, bool{problem.gate.mask},
                      misalignment(problem.gate.gated_a), bool{problem.gate.row_sums}),
             problem.gate.gated_a.column_stride,
             problem.groups.row_stride,
             misalignment(problem.groups)} {
  auto* end = words_.end();
  for (const TensorView* view : {&problem.a, &problem.b, &problem.out, &problem.preactivation}) {
    const std::array words{view->row_stride, view->column_stride, view->outer_stride,
                           view->inner_stride, bytes_of(view->dtype, misalignment(*view))};
    end = std::ranges::copy_backward(words, end).out;
  }
}

size_t Signature::Hash::operator()(const Signature& signature) const {
  return std::hash<std::string_view>{}(
      {reinterpret_cast<const char*>(signature.words_.data()), sizeof(signature.words_)});
}

}  // namespace cutlass_ext::runtime
