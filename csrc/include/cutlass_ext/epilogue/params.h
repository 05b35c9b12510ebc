// The epilogue's arguments, reduced to a list of steps.
#pragma once

#include <algorithm>

#include "cutlass_ext/gemm/kernel_shape.h"
#include "cutlass_ext/gemm/problem.h"

namespace cutlass_ext {

// A warp's buffer for a RowStream. Rows have room for their misalignment.
constexpr int row_stream_bytes(int columns, int element_bytes) {
  return kFragmentRows * (columns * element_bytes + kSectorBytes);
}

template <int kColumns, int kElementBytes>
inline constexpr int kRowStreamBytes = row_stream_bytes(kColumns, kElementBytes);

// A factor of the epilogue, in the form for each kind of arithmetic.
struct Coefficient {
  float real = 1;
  int32_t integer = 1;
  double exact = 1;

  template <class Real>
  CUTLASS_EXT_HOST_DEVICE Real as() const {
    if constexpr (sizeof(Real) == sizeof(double)) return exact;
    return real;
  }
};

// One tensor that is multiplied into the sums, or added to them after scaling.
struct EpilogueTerm {
  TensorView view;
  Coefficient coefficient;
  bool is_regular = false;  // Constant along its rows, or readable in aligned pairs.
};

// The terms that the light epilogue takes. Only 8-bit operands may have the scales. With widened
// weights as `a`, every term has one value for each row. With bits, `row_scale` is a count that is
// added.
struct AffineTerms {
  TensorView row_scale;
  TensorView column_scale;
  TensorView bias;
};

// One byte for each narrow fragment of the result, set where the sums are not finite.
struct RepairFlags {
  uint8_t* data = nullptr;
  int rows = 0;
  int columns = 0;
  int inner_batches = 0;

  static RepairFlags of(const Problem& problem, void* memory) {
    return {static_cast<uint8_t*>(memory), ceil_div(problem.m, kFragmentRows),
            ceil_div(problem.n, kNarrowFragment), problem.inner_batches};
  }

  static int64_t bytes_for(const Problem& problem) {
    const RepairFlags flags = of(problem, nullptr);
    return problem.batches() * flags.rows * flags.columns;
  }

  CUTLASS_EXT_HOST_DEVICE uint8_t& at(BatchCoord batch, int row, int column) const {
    return data[((batch.outer * inner_batches + batch.inner) * rows + row) * columns + column];
  }
};

struct EpilogueParams {
  static constexpr int kPreactivation = 0;
  static constexpr int kResult = 1;

  int m = 0;
  int n = 0;
  int scale_count = 0;  // The first terms multiply; the others are added.
  int term_count = 0;
  Coefficient alpha;
  Activation activation = Activation::kNone;

  bool is_integer = false;
  bool is_identity = false;    // The sums are only rounded.
  bool is_light = false;       // Within what light_epilogue() does.
  bool stores_pairs = false;   // The outputs can be written in aligned pairs.
  bool tiles_overlap = false;  // Each tile begins a sector before its left neighbour ends.
  TensorView outputs[2];
  EpilogueTerm terms[4];
  AffineTerms affine;
  RepairFlags repair;
  ReluMask relu_mask;

  EpilogueParams() = default;

  explicit EpilogueParams(const Problem& problem)
      : m(problem.m),
        n(problem.n),
        activation(problem.activation),
        is_integer(problem.has_integer_epilogue()),
        outputs{problem.preactivation, problem.out},
        relu_mask(problem.relu_mask) {
    const auto coefficient = [&](double value) {
      return Coefficient{static_cast<float>(value), is_integer ? static_cast<int32_t>(value) : 0,
                         value};
    };
    const auto append = [&](const TensorView& view, double factor) {
      if (view) terms[term_count++] = {view, coefficient(factor), is_regular(view)};
    };
    alpha = coefficient(problem.alpha);
    if (problem.alpha != 0) {
      append(problem.scale_a, 1);
      append(problem.scale_b, 1);
    }
    scale_count = term_count;
    if (problem.beta != 0) append(problem.c, problem.beta);
    append(problem.bias, 1);
    stores_pairs = std::ranges::all_of(
        outputs, [&](const TensorView& view) { return !view || has_pairs(view); });
    is_identity = problem.alpha == 1 && term_count == 0 && activation == Activation::kNone &&
                  !problem.preactivation;
    is_light = (problem.out.column_stride == 1 || n == 1 || problem.widens_a()) &&
               problem.a.dtype != DType::kFloat64 &&
               (is_integer ? problem.out.dtype == DType::kInt32 &&
                                 (is_identity || find_bit_counts(problem))
                           : find_affine_terms(problem));
  }

 private:
  // Fills in `affine`, if that can hold every term.
  bool find_affine_terms(const Problem& problem) {
    for (int index = 0; index < term_count; ++index) {
      const TensorView& view = terms[index].view;
      const bool is_scale = index < scale_count;
      TensorView& scale =
          view.column_stride == 0 && !affine.row_scale ? affine.row_scale : affine.column_scale;
      TensorView& place = is_scale ? scale : affine.bias;
      const bool is_allowed =
          is_scale ? size_of(problem.a.dtype) == 1 : terms[index].coefficient.real == 1;
      const bool has_its_shape =
          &place == &affine.row_scale ||
          (problem.widens_a() ? !is_scale && view.column_stride == 0 : view.row_stride == 0);
      if (place || !is_allowed || !has_its_shape) return false;
      place = view;
    }
    return activation <= Activation::kRelu && !problem.preactivation;
  }

  // The same for the two terms of a Hamming distance.
  bool find_bit_counts(const Problem& problem) {
    if (problem.a.dtype != DType::kBits || term_count != 2 || problem.beta != 1) return false;
    affine.row_scale = terms[0].view;
    affine.bias = terms[1].view;
    return affine.row_scale.column_stride == 0 && affine.bias.row_stride == 0;
  }

  bool is_regular(const TensorView& view) const {
    return view.column_stride == 0 || has_pairs(view);
  }

  bool has_pairs(const TensorView& view) const {
    const auto position =
        static_cast<int64_t>(reinterpret_cast<uintptr_t>(view.data) / size_of(view.dtype));
    return view.column_stride == 1 &&
           (position | n | view.row_stride | view.outer_stride | view.inner_stride) % 2 == 0;
  }
};

}  // namespace cutlass_ext
