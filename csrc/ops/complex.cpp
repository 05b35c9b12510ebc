#include "ops/complex.h"

#include <ATen/core/LegacyTypeDispatch.h>
#include <ATen/ops/mul.h>
#include <ATen/ops/scalar_tensor.h>
#include <ATen/ops/view_as_real.h>

#include <cmath>

#include "ops/matrix_form.h"
#include "ops/pieces.h"

namespace cutlass_ext::ops {
namespace {

using Complex = std::complex<double>;

at::Scalar scalar_of(Complex value) { return c10::complex<double>(value); }

// Whether [..., rows, columns] can be viewed as real [..., rows, 2 * columns].
bool has_pairs(const Tensor& matrices) {
  return matrices.size(-1) <= 1 || matrices.stride(-1) == 1;
}

// The values in memory, whether or not the view conjugates them.
Tensor pairs_of(const Tensor& matrices) {
  if (!matrices.defined()) return matrices;
  return at::view_as_real(matrices.is_conj() ? matrices.conj() : matrices).flatten(-2);
}

// Whether the real product can apply the whole epilogue and write `out` itself.
bool is_fused(const Piece& piece) {
  const auto is_plain = [&](const Tensor& tensor) {
    return !tensor.defined() || (tensor.is_complex() && !tensor.is_conj() && has_pairs(tensor) &&
                                 tensor.size(-1) == piece.out.size(-1));
  };
  return is_plain(piece.out) && is_plain(piece.c) && is_plain(piece.bias) &&
         (!piece.bias.defined() || piece.bias.size(-2) == 1) && piece.beta.imag() == 0 &&
         !piece.scale_a.defined() && !piece.scale_b.defined();
}

int64_t scratch_bytes(const Piece& piece) {
  // Counting an empty `b` as one row keeps 2 * N within the limit of a size.
  const int64_t blocks = 2 * std::max(piece.b.numel(), piece.b.size(-1));
  // Beside the sums, ATen copies a conjugate addend.
  const int64_t sums = is_fused(piece) ? 0 : 2 * piece.out.numel();
  return (blocks + sums + (has_pairs(piece.a) ? 0 : piece.a.numel())) * piece.a.element_size();
}

// A batch that repeats one matrix is converted once.
Tensor without_repeats(Tensor matrices) {
  for (int64_t d = 0; d < matrices.dim() - 2; ++d) {
    if (matrices.stride(d) == 0) matrices = matrices.slice(d, 0, 1);
  }
  return matrices;
}

// Leaves out what a coefficient of 0 keeps from being read.
Piece piece_of(const Call& call) {
  const Arguments& args = call.args;
  for (const NamedTensor& argument : args.tensors()) check_allocated(argument.tensor);
  check_allocated(call.out);
  const MatrixForm form = MatrixForm::of(args);
  Piece piece{.a = without_repeats(form.of_a(args.a)),
              .b = without_repeats(args.b_is_transposed() ? args.b.t() : form.of_b(args.b)),
              .out = form.of_result(call.out)};
  const auto as_matrices = [](const Tensor& tensor) {
    if (!tensor.defined()) return tensor;
    return tensor.dim() < 2 || tensor.numel() == 1 ? tensor.view({1, -1}) : tensor;
  };
  piece.bias = as_matrices(args.bias);
  if (args.c.defined() && !equals(args.beta, 0)) {
    piece.c = form.of_result(args.c.expand_as(call.out));
    piece.beta = static_cast<Complex>(args.beta.toComplexDouble());
  }
  if (equals(args.alpha, 0)) {
    piece.a = piece.a.slice(-1, 0, 0);
    piece.b = piece.b.slice(-2, 0, 0);
  } else {
    piece.scale_a = as_matrices(args.scale_a);
    piece.scale_b = as_matrices(args.scale_b);
  }
  return piece;
}

// The product, turned the way that copies less, in pieces.
struct Reduction {
  bool transposed;
  std::vector<Piece> pieces;

  explicit Reduction(const Call& call) {
    const Piece whole = piece_of(call), turned = whole.transposed();
    transposed = scratch_bytes(turned) < scratch_bytes(whole);
    pieces = cut_into_pieces(transposed ? turned : whole, scratch_bytes);
  }
};

// The real product of one piece, with its scratch memory.
class RealForm {
 public:
  RealForm(const Piece& piece, const at::Scalar& alpha)
      : piece_(piece),
        fused_(is_fused(piece)),
        along_k_(piece.b.size(-1) == 1 ||
                 (piece.b.size(-2) > 1 && piece.b.stride(-2) < piece.b.stride(-1))),
        lines_(along_k_ ? piece.b.mT() : piece.b),
        a_(has_pairs(piece.a) ? piece.a : piece.a.new_empty(piece.a.sizes())),
        sums_(fused_ ? piece.out : piece.out.new_empty(piece.out.sizes())) {
    at::DimVector sizes(lines_.sizes());
    sizes.end()[-2] *= 2;
    blocks_ = lines_.new_empty(sizes);

    // The blocks take a complex alpha, less a power of two that could make them overflow.
    const auto factor = static_cast<Complex>(alpha.toComplexDouble());
    real_alpha_ = factor.imag() == 0 ? factor.real() : std::exp2(std::logb(std::abs(factor)));
    if (factor.imag() != 0) phase_ = factor / real_alpha_;
  }

  // Each line z of `b` becomes the lines z and iz. Along K, where the blocks are transposed, z is
  // conjugated first. A conjugate `a` is read as stored, and its sign goes into the blocks.
  void fill_operands() const {
    if (!a_.is_same(piece_.a)) a_.copy_(piece_.a);
    const bool conjugates = along_k_ && !a_.is_conj();
    const Tensor even = blocks_.slice(-2, 0, {}, 2);
    Tensor odd = blocks_.slice(-2, 1, {}, 2);
    even.copy_(conjugates ? lines_.conj() : lines_);
    if (phase_ != 1.0) even.mul_(scalar_of(conjugates ? std::conj(phase_) : phase_));
    // The overload for a Scalar would go through a temporary.
    const Complex unit(0, a_.is_conj() ? -1 : 1);
    at::mul_out(odd, even, at::scalar_tensor(scalar_of(unit), even.scalar_type()));
  }

  void pass_to(const RealProduct& product) const {
    const Tensor out = pairs_of(sums_);
    at::DimVector a_sizes(out.sizes());
    a_sizes.back() = 2 * a_.size(-1);
    const Tensor a = pairs_of(a_).expand(a_sizes);
    const Tensor b = along_k_ ? pairs_of(blocks_).mT() : pairs_of(blocks_);
    const Tensor c = fused_ ? pairs_of(piece_.c) : kAbsent;
    const Tensor bias = fused_ && piece_.bias.defined() ? pairs_of(piece_.bias)[0] : kAbsent;
    const at::Scalar alpha = real_alpha_, beta = piece_.beta.real();
    const Arguments args{a, b, c, bias, kAbsent, kAbsent, alpha, beta, Activation::kNone, false};
    product({.args = args, .shape = check_shapes(args, out), .out = out});
  }

  void finish() const {
    if (fused_) return;
    if (piece_.scale_a.defined()) sums_.mul_(piece_.scale_a);
    if (piece_.scale_b.defined()) sums_.mul_(piece_.scale_b);
    if (piece_.c.defined()) sums_.add_(piece_.c, scalar_of(piece_.beta));
    if (piece_.bias.defined()) sums_.add_(piece_.bias);
    piece_.out.copy_(sums_);
  }

 private:
  const Piece& piece_;
  bool fused_;
  bool along_k_;  // The blocks keep the direction in which `b` is contiguous.
  Tensor lines_;
  Tensor a_;
  Tensor sums_;
  Tensor blocks_;
  double real_alpha_;
  Complex phase_ = 1;
};

}  // namespace

void multiply_complex(const Call& call, const RealProduct& multiply) {
  if (call.out.numel() == 0) return;
  const at::AutoDispatchBelowADInplaceOrView untracked;
  const Reduction reduction(call);
  for (const Piece& piece : reduction.pieces) {
    const RealForm real(piece, call.args.alpha);
    real.fill_operands();
    real.pass_to(multiply);
    real.finish();
  }
  if (call.preactivation.defined()) call.preactivation.copy_(call.out);
}

void inspect_complex(const Call& call, const RealProduct& inspect) {
  if (call.out.numel() == 0) return;
  const at::AutoDispatchBelowADInplaceOrView untracked;
  RealForm(Reduction(call).pieces.front(), call.args.alpha).pass_to(inspect);
}

std::string with_complex_plan(std::string plan, const Call& call) {
  if (!call.out.is_complex() || call.out.numel() == 0) return plan;
  const at::AutoDispatchBelowADInplaceOrView untracked;
  const auto [transposed, pieces] = Reduction(call);
  const auto json = [](bool value) { return value ? "true" : "false"; };
  plan.pop_back();
  return plan + R"(, "complex": {"expanded": ")" + (transposed ? "a" : "b") +
         R"(", "copies_other": )" + json(!has_pairs(pieces.front().a)) + R"(, "fused": )" +
         json(is_fused(pieces.front())) + R"(, "pieces": )" + std::to_string(pieces.size()) + "}}";
}

}  // namespace cutlass_ext::ops
