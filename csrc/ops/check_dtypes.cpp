#include <cmath>
#include <initializer_list>
#include <limits>

#include "ops/checks.h"

namespace cutlass_ext::ops {
namespace {

class DTypeSet {
 public:
  constexpr DTypeSet(std::initializer_list<at::ScalarType> dtypes) {
    for (const at::ScalarType dtype : dtypes) bits_ |= bit(dtype);
  }

  constexpr bool contains(at::ScalarType dtype) const { return (bits_ & bit(dtype)) != 0; }

  std::string names() const {
    std::vector<std::string> names;
    for (int index = 0; index < c10::NumScalarTypes; ++index) {
      const auto dtype = static_cast<at::ScalarType>(index);
      if (contains(dtype)) names.push_back(dtype_name(dtype));
    }
    return c10::Join(" or ", names);
  }

 private:
  static_assert(c10::NumScalarTypes <= 64);
  static constexpr uint64_t bit(at::ScalarType dtype) {
    return uint64_t{1} << static_cast<int>(dtype);
  }

  uint64_t bits_ = 0;
};

constexpr DTypeSet kOperandDTypes = {at::kHalf,   at::kBFloat16,      at::kFloat,
                                     at::kDouble, at::kComplexFloat,  at::kComplexDouble,
                                     at::kChar,   at::kFloat8_e4m3fn, at::kFloat8_e5m2};

struct DTypeRule {
  DTypeSet b;
  at::ScalarType default_result;
  DTypeSet results;
};

DTypeRule rule_for(const Arguments& args) {
  const at::ScalarType a = args.a.scalar_type();
  TORCH_CHECK(kOperandDTypes.contains(a), "cutlass_ext: ", args.a_name(), " has dtype ",
              dtype_name(a), ", expected ", kOperandDTypes.names());
  switch (a) {
    case at::kHalf:
    case at::kBFloat16:
      return {{a, at::kChar}, a, {a, at::kFloat}};
    case at::kFloat8_e4m3fn:
    case at::kFloat8_e5m2:
      return {{at::kFloat8_e4m3fn, at::kFloat8_e5m2},
              at::kBFloat16,
              {at::kBFloat16, at::kHalf, at::kFloat}};
    case at::kChar:
      if (args.scaled())
        return {{a}, at::kFloat, {at::kFloat, at::kHalf, at::kBFloat16, at::kChar}};
      return {{a}, at::kInt, {at::kInt, at::kChar}};
    default:
      return {{a}, a, {a}};
  }
}

DTypeSet bias_dtypes(const Arguments& args, at::ScalarType result) {
  if (args.integer_arithmetic()) return {at::kInt};
  if (!args.a.is_floating_point()) return {result, at::kFloat};
  return {result, at::kFloat, args.a.scalar_type()};
}

void check_coefficient(const char* name, const at::Scalar& value, const Arguments& args) {
  TORCH_CHECK(!value.isComplex() || args.a.is_complex(), "cutlass_ext: ", name, " is ",
              value.toComplexDouble(), ", expected a real number for real operands");
  if (!args.integer_arithmetic()) return;
  const double number = value.toDouble();
  TORCH_CHECK(number == std::trunc(number) && number >= std::numeric_limits<int32_t>::min() &&
                  number <= std::numeric_limits<int32_t>::max(),
              "cutlass_ext: ", name, " is ", number,
              ", expected an integer that fits int32 for int8 operands without scales");
}

void check_activation(const Arguments& args) {
  if (args.activation == Activation::kNone) return;
  TORCH_CHECK(!args.a.is_complex(), "cutlass_ext: activation is '", name_of(args.activation),
              "', expected none for complex operands");
  TORCH_CHECK(!args.integer_arithmetic() || args.activation == Activation::kRelu,
              "cutlass_ext: activation is '", name_of(args.activation),
              "', expected none or relu for int8 operands without scales");
}

}  // namespace

std::string dtype_name(at::ScalarType dtype) {
  return std::string(c10::getDtypeNames(dtype).first);
}

at::ScalarType check_dtypes(const Arguments& args, OptionalDType requested, const char* requester) {
  const auto check = [&](const char* name, at::ScalarType dtype, DTypeSet accepted) {
    TORCH_CHECK(accepted.contains(dtype), "cutlass_ext: ", name, " has dtype ", dtype_name(dtype),
                ", expected ", accepted.names(), " (", args.a_name(), " is ",
                dtype_name(args.a.scalar_type()),
                args.integer_arithmetic() ? " without scales" : "", ")");
  };
  const DTypeRule rule = rule_for(args);
  check(args.b_name(), args.b.scalar_type(), rule.b);
  const at::ScalarType result = requested.value_or(rule.default_result);
  check(requester, result, rule.results);
  if (args.c.defined()) check("c", args.c.scalar_type(), {result});
  if (args.bias.defined()) check("bias", args.bias.scalar_type(), bias_dtypes(args, result));
  if (args.scale_a.defined()) check("scale_a", args.scale_a.scalar_type(), {at::kFloat});
  if (args.scale_b.defined()) check("scale_b", args.scale_b.scalar_type(), {at::kFloat});
  check_coefficient("alpha", args.alpha, args);
  check_coefficient("beta", args.beta, args);
  check_activation(args);
  return result;
}

}  // namespace cutlass_ext::ops
