#include "ops/checks.h"

namespace cutlass_ext::ops {
namespace {

// On symbolic sizes without a value this becomes a run-time assertion.
bool expect_equal(const c10::SymInt& left, const c10::SymInt& right) {
  return left.sym_eq(right).expect_true(__FILE__, __LINE__);
}

bool expect_equal(c10::SymIntArrayRef left, c10::SymIntArrayRef right) {
  return std::equal(left.begin(), left.end(), right.begin(), right.end(),
                    [](const auto& l, const auto& r) { return expect_equal(l, r); });
}

bool broadcasts_to(c10::SymIntArrayRef sizes, c10::SymIntArrayRef target) {
  return sizes.size() <= target.size() && std::equal(sizes.rbegin(), sizes.rend(), target.rbegin(),
                                                     [](const auto& size, const auto& wanted) {
                                                       return is_one(size) ||
                                                              expect_equal(size, wanted);
                                                     });
}

c10::SymIntArrayRef batch_of(const Tensor& tensor) {
  return tensor.sym_sizes().slice(0, std::max<int64_t>(tensor.dim() - 2, 0));
}

void check_device(const NamedTensor& argument, const NamedTensor& first) {
  const auto& [name, tensor] = argument;
  TORCH_CHECK(!tensor.defined() || tensor.device() == first.tensor.device(), "cutlass_ext: ", name,
              " is on ", tensor.device(), ", expected the same device as ", first.name, ", ",
              first.tensor.device());
}

void check_operand(const char* name, const Tensor& operand, int64_t max_dimensions) {
  TORCH_CHECK(operand.dim() >= 1 && operand.dim() <= max_dimensions, "cutlass_ext: ", name, " has ",
              operand.dim(), " dimensions, expected 1 to ", max_dimensions);
  for (const c10::SymInt& size : operand.sym_sizes()) {
    // A symbolic size is checked when the kernel runs: a guard would narrow an exported range.
    TORCH_CHECK(size.maybe_as_int().value_or(0) <= kMaxExtent, "cutlass_ext: ", name, " has shape ",
                operand.sym_sizes(), ", expected no size over the limit of ", kMaxExtent);
  }
}

Shape product_shape(const Arguments& args) {
  const Tensor &a = args.a, &b = args.b;
  check_operand(args.a_name(), a, kMaxDimensions);
  check_operand(args.b_name(), b, args.linear ? 2 : kMaxDimensions);
  const auto both_shapes = [&] {
    return c10::str("cutlass_ext: ", args.a_name(), " has shape ", a.sym_sizes(), " and ",
                    args.b_name(), " has shape ", b.sym_sizes());
  };

  Shape shape;
  shape.m = args.a_is_vector() ? 1 : a.sym_size(-2);
  shape.n = args.b_is_vector() ? 1 : b.sym_size(args.linear ? -2 : -1);
  shape.k = a.sym_size(-1);
  const c10::SymInt b_depth = b.sym_size(args.linear || args.b_is_vector() ? -1 : -2);
  TORCH_CHECK(expect_equal(shape.k, b_depth), both_shapes(),
              ", expected the same inner dimension K but got ", shape.k, " and ", b_depth);

  c10::SymIntArrayRef longer = batch_of(a), shorter = batch_of(b);
  if (longer.size() < shorter.size()) std::swap(longer, shorter);
  shape.batch_dimensions = std::ssize(longer);
  shape.result.append(longer.begin(), longer.end());
  c10::SymInt* merged = shape.result.end() - shorter.size();
  for (const c10::SymInt& size : shorter) {
    if (is_one(*merged)) *merged = size;
    TORCH_CHECK(is_one(size) || expect_equal(size, *merged), both_shapes(),
                ", expected batch dimensions that broadcast");
    ++merged;
  }
  if (!args.a_is_vector()) shape.result.push_back(shape.m);
  if (!args.b_is_vector()) shape.result.push_back(shape.n);
  return shape;
}

void check_scale(const char* name, const Tensor& scale, const Shape& shape, const c10::SymInt& rows,
                 const c10::SymInt& columns) {
  if (!scale.defined() || is_one(scale.sym_numel())) return;
  c10::SmallVector<c10::SymInt, 8> full(shape.result.begin(),
                                        shape.result.begin() + shape.batch_dimensions);
  full.append({rows, columns});
  TORCH_CHECK(broadcasts_to(scale.sym_sizes(), full), "cutlass_ext: ", name, " has shape ",
              scale.sym_sizes(), ", expected one element or a shape that broadcasts to ",
              c10::SymIntArrayRef(full));
}

void check_bias(const Arguments& args, const Shape& shape) {
  if (!args.bias.defined()) return;
  const bool fits = args.bias.dim() == 1 ? expect_equal(args.bias.sym_size(0), shape.n)
                                         : args.bias.dim() == 0 && args.b_is_vector();
  TORCH_CHECK(fits, "cutlass_ext: bias has shape ", args.bias.sym_sizes(), ", expected [", shape.n,
              "]");
}

}  // namespace

Shape check_shapes(const Arguments& args, const Tensor& out) {
  const NamedTensor first{args.a_name(), args.a};
  for (const NamedTensor& argument : args.tensors()) check_device(argument, first);
  check_device({"out", out}, first);

  Shape shape = product_shape(args);
  const c10::SymIntArrayRef result = shape.result;
  TORCH_CHECK(!out.defined() || expect_equal(out.sym_sizes(), result),
              "cutlass_ext: out has shape ", out.sym_sizes(), ", expected ", result);
  TORCH_CHECK(!args.c.defined() || broadcasts_to(args.c.sym_sizes(), result),
              "cutlass_ext: c has shape ", args.c.sym_sizes(),
              ", expected a shape that broadcasts to ", result);
  check_bias(args, shape);
  check_scale("scale_a", args.scale_a, shape, shape.m, 1);
  check_scale("scale_b", args.scale_b, shape, 1, shape.n);
  return shape;
}

void check_quantized_weight(const Tensor& weight, const Tensor& scale, const c10::SymInt& depth) {
  check_device({"scale", scale}, {"weight", weight});
  check_operand("weight", weight, 2);
  const c10::SymInt rows = weight.sym_size(0), groups = (depth + (kGroupDepth - 1)) / kGroupDepth;
  const c10::SymInt length = has_groups(weight) ? groups * (kGroupDepth / 2) : depth;
  TORCH_CHECK(expect_equal(weight.sym_sizes(), {rows, length}), "cutlass_ext: weight has shape ",
              weight.sym_sizes(), ", expected [N, ", length, "] for an input of ", depth,
              " features");
  const c10::SymDimVector expected =
      has_groups(weight) ? c10::SymDimVector{groups, rows, 2} : c10::SymDimVector{rows};
  TORCH_CHECK(expect_equal(scale.sym_sizes(), expected), "cutlass_ext: scale has shape ",
              scale.sym_sizes(), ", expected ", c10::SymIntArrayRef(expected));
}

Shape check_quantized_shapes(const Arguments& args) {
  const Tensor& input = args.a;
  for (const NamedTensor& argument : args.tensors()) check_device(argument, {"input", input});
  check_operand("input", input, kMaxDimensions);
  check_quantized_weight(args.b, args.scale_b, input.sym_size(-1));
  Shape shape{.result = {input.sym_sizes().begin(), input.sym_sizes().end()},
              .batch_dimensions = std::ssize(batch_of(input)),
              .m = args.a_is_vector() ? 1 : input.sym_size(-2),
              .n = args.b.sym_size(0),
              .k = input.sym_size(-1)};
  shape.result.back() = shape.n;
  check_bias(args, shape);
  return shape;
}

void check_packed_operands(const Tensor& a, const Tensor& b) {
  check_device({"b", b}, {"a", a});
  for (const auto& [name, operand] : {NamedTensor{"a", a}, NamedTensor{"b", b}}) {
    TORCH_CHECK(operand.scalar_type() == at::kByte, "cutlass_ext: ", name, " has dtype ",
                dtype_name(operand.scalar_type()), ", expected uint8");
    TORCH_CHECK(operand.dim() == 2, "cutlass_ext: ", name, " has shape ", operand.sym_sizes(),
                ", expected 2 dimensions: rows of packed bytes");
    check_operand(name, operand, 2);
    if (!operand.is_meta()) check_allocated(operand);
  }
  TORCH_CHECK(expect_equal(a.sym_size(1), b.sym_size(1)), "cutlass_ext: a has shape ",
              a.sym_sizes(), " and b has shape ", b.sym_sizes(),
              ", expected the same number of bytes in a row");
}

}  // namespace cutlass_ext::ops
