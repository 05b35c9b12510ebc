#include "ops/lowering.h"

#include <ATen/Context.h>

namespace cutlass_ext::ops {
namespace {

using Axis = Lowering::Axis;
using Axes = Lowering::Axes;

enum View : uint8_t { kA, kB, kOut, kC, kBias, kScaleA, kScaleB, kPreactivation };

constexpr std::array<TensorView Problem::*, Lowering::kViewCount> kViews = {
    &Problem::a,    &Problem::b,       &Problem::out,     &Problem::c,
    &Problem::bias, &Problem::scale_a, &Problem::scale_b, &Problem::preactivation};

// A tensor, and which of a matrix's two dimensions its shape ends with.
struct Source {
  const Tensor& tensor;
  bool has_rows;
  bool has_columns;
};

// Reads a tensor's matrix strides into `view` and its batch strides into `batches`.
void lower_view(const Source& source, int index, TensorView& view, Axes& batches) {
  const Tensor& tensor = source.tensor;
  if (!tensor.defined()) return;
  check_allocated(tensor);
  // Only results may ask for a mutable address, which would copy a lazily cloned tensor.
  view.data =
      index == kOut ? tensor.mutable_data_ptr() : const_cast<void*>(tensor.const_data_ptr());
  view.dtype = lower_dtype(tensor.scalar_type());

  const at::IntArrayRef sizes = tensor.sizes(), strides = tensor.strides();
  int64_t dimension = tensor.dim();
  const auto next_stride = [&]() -> int64_t {
    --dimension;
    return dimension < 0 || sizes[dimension] == 1 ? 0 : strides[dimension];
  };
  if (source.has_columns) view.column_stride = next_stride();
  if (source.has_rows) view.row_stride = next_stride();
  for (Axis& axis : batches) axis.strides[index] = next_stride();
}

// Makes `inner` cover `outer` too, if every view's stride along `outer` continues `inner`.
bool absorb(Axis& inner, const Axis& outer) {
  if (inner.extent == 1) {
    inner = outer;
    return true;
  }
  if (inner.extent * outer.extent > kMaxExtent) return false;
  for (int view = 0; view < Lowering::kViewCount; ++view) {
    if (outer.strides[view] != inner.extent * inner.strides[view]) return false;
  }
  inner.extent *= outer.extent;
  return true;
}

Axes coalesce(const Axes& batches) {
  Axes merged;
  for (const Axis& axis : batches) {
    if (axis.extent != 1 && (merged.empty() || !absorb(merged.back(), axis)))
      merged.push_back(axis);
  }
  return merged;
}

// Folds batches into M or N. `operand` is the one without that dimension: it and its scale must be
// shared by the batches, and its `stride` runs along K.
void fold(Axes& batches, Problem& problem, int Problem::*extent, int64_t TensorView::*stride,
          View operand, View scale) {
  Axis side{.extent = problem.*extent};
  for (int view = 0; view < Lowering::kViewCount; ++view) {
    if (view != operand) side.strides[view] = problem.*kViews[view].*stride;
  }
  for (Axis* axis = batches.begin(); axis != batches.end();) {
    const bool shared = axis->strides[operand] == 0 && axis->strides[scale] == 0;
    axis = shared && absorb(side, *axis) ? batches.erase(axis) : axis + 1;
  }
  problem.*extent = static_cast<int>(side.extent);
  for (int view = 0; view < Lowering::kViewCount; ++view) {
    if (view != operand) problem.*kViews[view].*stride = side.strides[view];
  }
}

void set_batch_level(Problem& problem, int Problem::*extent, int64_t TensorView::*stride,
                     const Axis& axis) {
  problem.*extent = static_cast<int>(axis.extent);
  for (int view = 0; view < Lowering::kViewCount; ++view) {
    problem.*kViews[view].*stride = axis.strides[view];
  }
}

// Gives the two largest batch dimensions to the problem and returns the others.
Axes assign_batches(Axes batches, Problem& problem) {
  batches = coalesce(batches);
  fold(batches, problem, &Problem::m, &TensorView::row_stride, kB, kScaleB);
  fold(batches, problem, &Problem::n, &TensorView::column_stride, kA, kScaleA);
  Axes looped;
  while (batches.size() > 2) {
    auto* smallest =
        std::min_element(batches.begin(), batches.end(),
                         [](const Axis& l, const Axis& r) { return l.extent < r.extent; });
    looped.push_back(*smallest);
    batches.erase(smallest);
  }
  batches.resize(2);
  set_batch_level(problem, &Problem::inner_batches, &TensorView::inner_stride, batches[0]);
  set_batch_level(problem, &Problem::outer_batches, &TensorView::outer_stride, batches[1]);
  return looped;
}

bool pytorch_asks_for_tf32() {
  return at::globalContext().float32Precision(at::Float32Backend::CUDA, at::Float32Op::MATMUL) ==
         at::Float32Precision::TF32;
}

}  // namespace

DType lower_dtype(at::ScalarType dtype) {
  switch (dtype) {
    case at::kHalf:
      return DType::kFloat16;
    case at::kBFloat16:
      return DType::kBFloat16;
    case at::kFloat:
      return DType::kFloat32;
    case at::kDouble:
      return DType::kFloat64;
    case at::kChar:
      return DType::kInt8;
    case at::kByte:
      return DType::kInt4;
    case at::kInt:
      return DType::kInt32;
    case at::kFloat8_e4m3fn:
      return DType::kE4M3;
    case at::kFloat8_e5m2:
      return DType::kE5M2;
    default:
      TORCH_CHECK_NOT_IMPLEMENTED(false, "cutlass_ext: operands of dtype ", dtype_name(dtype),
                                  " are not implemented on CUDA, expected float16, bfloat16, "
                                  "float32, float64, int8, float8_e4m3fn or float8_e5m2");
  }
}

TensorView lower_matrix(const Tensor& matrix, DType dtype) {
  if (!matrix.defined()) return {};
  check_allocated(matrix);
  const auto stride = [&](int64_t d) {
    return d >= matrix.dim() || matrix.size(d) == 1 ? 0 : matrix.stride(d);
  };
  return {const_cast<void*>(matrix.const_data_ptr()), stride(0), stride(1), 0, 0, dtype};
}

Tensor dense_and_aligned(const Tensor& tensor) {
  const bool is_aligned = reinterpret_cast<uintptr_t>(tensor.const_data_ptr()) % kChunkBytes == 0;
  return tensor.is_contiguous() && is_aligned ? tensor : tensor.clone(at::MemoryFormat::Contiguous);
}

Lowering::Lowering(const Call& call) {
  const Arguments& args = call.args;
  const Shape& shape = call.shape;
  Axes batches;  // Innermost first.
  for (int64_t d = shape.batch_dimensions - 1; d >= 0; --d) {
    batches.push_back({.extent = shape.result[d].expect_int()});
  }
  // An fp8 bias is too rare to earn a branch in every epilogue.
  if (at::isFloat8Type(args.bias.scalar_type())) widened_bias_ = args.bias.to(at::kFloat);
  const Tensor& bias = widened_bias_.defined() ? widened_bias_ : args.bias;
  const bool has_m = !args.a_is_vector(), has_n = !args.b_is_vector();
  const std::array<Source, kViewCount> sources = {{{args.a, has_m, true},
                                                   {args.b, true, has_n},
                                                   {call.out, has_m, has_n},
                                                   {args.c, has_m, has_n},
                                                   {bias, false, true},
                                                   {args.scale_a, true, true},
                                                   {args.scale_b, true, true},
                                                   {call.preactivation, has_m, has_n}}};
  for (int view = 0; view < kViewCount; ++view) {
    lower_view(sources[view], view, first_.*kViews[view], batches);
  }
  if (call.out.numel() == 0) return;
  if (args.b_is_transposed()) first_.b = first_.b.transposed();

  first_.m = static_cast<int>(shape.m.expect_int());
  first_.n = static_cast<int>(shape.n.expect_int());
  first_.k = static_cast<int>(shape.k.expect_int());
  first_.alpha = args.alpha.toDouble();
  first_.beta = args.beta.toDouble();
  first_.activation = args.activation;
  first_.tf32 = first_.a.dtype == DType::kFloat32 && pytorch_asks_for_tf32();

  if (!batches.empty()) looped_ = assign_batches(batches, first_);
  problem_count_ = 1;
  for (const Axis& axis : looped_) problem_count_ *= axis.extent;
}

Problem Lowering::problem(int64_t index) const {
  Problem problem = first_;
  for (const Axis& axis : looped_) {
    for (int v = 0; v < kViewCount; ++v) {
      TensorView& view = problem.*kViews[v];
      const int64_t offset = index % axis.extent * axis.strides[v];
      if (view) view.data = static_cast<char*>(view.data) + offset * size_of(view.dtype);
    }
    index /= axis.extent;
  }
  return problem;
}

}  // namespace cutlass_ext::ops
