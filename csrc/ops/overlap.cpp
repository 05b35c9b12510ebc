// ATen's overlap checks give up on any view that is not dense. Two addresses coincide exactly when
// a sum of strides times bounded indices hits a target, which a short search decides.
#include "ops/overlap.h"

#include "cutlass_ext/common.h"

namespace cutlass_ext::ops {
namespace {

// Stands for any of 0, stride, ..., last_index * stride.
struct Term {
  int64_t stride;
  int64_t last_index;
};
using Terms = c10::SmallVector<Term, 12>;

// Slices of one buffer take a few steps. Only contrived strides run out, and they are refused.
constexpr int64_t kSearchSteps = int64_t{1} << 24;

int64_t span(c10::ArrayRef<Term> terms) {
  int64_t total = 0;
  for (const Term& term : terms) total += term.stride * term.last_index;
  return total;
}

// `terms` have positive strides in falling order, so few indices leave the rest within reach.
bool search(c10::ArrayRef<Term> terms, int64_t target, int64_t& steps_left) {
  if (terms.empty()) return target == 0;
  const auto [stride, last_index] = terms.front();
  const c10::ArrayRef<Term> rest = terms.slice(1);
  const int64_t lowest = ceil_div(std::max<int64_t>(target - span(rest), 0), stride);
  for (int64_t index = std::min(last_index, target / stride); index >= lowest; --index) {
    if (--steps_left < 0 || search(rest, target - index * stride, steps_left)) return true;
  }
  return false;
}

bool can_sum_to(Terms terms, int64_t target) {
  if (target < 0 || target > span(terms)) return false;
  std::sort(terms.begin(), terms.end(), [](Term l, Term r) { return l.stride > r.stride; });
  Terms distinct;
  for (const Term& term : terms) {
    if (!distinct.empty() && distinct.back().stride == term.stride) {
      distinct.back().last_index += term.last_index;
    } else if (term.stride > 0) {
      distinct.push_back(term);
    }
  }
  int64_t steps_left = kSearchSteps;
  return search(distinct, target, steps_left);
}

// The offsets of all the bytes of a tensor that is not empty.
Terms byte_offsets(const Tensor& tensor) {
  Terms terms = {{1, tensor.element_size() - 1}};
  for (int64_t d = 0; d < tensor.dim(); ++d) {
    terms.push_back({tensor.stride(d) * tensor.element_size(), tensor.size(d) - 1});
  }
  return terms;
}

// An offset forward from the first byte of one meets an offset back from the last of the other.
bool share_memory(const Tensor& first, const Tensor& second) {
  Terms terms = byte_offsets(second);
  const intptr_t last_byte = reinterpret_cast<intptr_t>(second.const_data_ptr()) + span(terms);
  terms.append(byte_offsets(first));
  return can_sum_to(terms, last_byte - reinterpret_cast<intptr_t>(first.const_data_ptr()));
}

// Two elements collide if a step forward along the last dimension in which they differ is undone
// by steps in either direction along the earlier ones.
bool overlaps_itself(const Tensor& tensor) {
  if (tensor.is_non_overlapping_and_dense()) return false;
  Terms earlier;
  for (int64_t d = 0; d < tensor.dim(); ++d) {
    const int64_t stride = tensor.stride(d), last_index = tensor.size(d) - 1;
    if (last_index == 0) continue;
    Terms terms = earlier;
    terms.push_back({stride, last_index - 1});
    if (can_sum_to(terms, span(earlier) / 2 - stride)) return true;
    earlier.push_back({stride, 2 * last_index});
  }
  return false;
}

// `c` is known to broadcast to `out`.
bool is_same_view(const Tensor& c, const Tensor& out) {
  if (c.const_data_ptr() != out.const_data_ptr() || c.numel() != out.numel()) return false;
  for (int64_t d = -c.dim(); d < 0; ++d) {
    if (c.size(d) != 1 && c.stride(d) != out.stride(d)) return false;
  }
  return true;
}

}  // namespace

void check_overlap(const Tensor& out, const Arguments& args) {
  if (out.numel() == 0) return;
  TORCH_CHECK(!overlaps_itself(out), "cutlass_ext: out has shape ", out.sizes(), " and strides ",
              out.strides(), ", expected strides under which its elements do not overlap");
  for (const auto& [name, input] : args.tensors()) {
    if (!input.defined() || input.numel() == 0) continue;
    // By position, as one tensor may be passed both as `c` and as an operand.
    const bool accumulates = std::string_view(name) == "c" && is_same_view(input, out);
    TORCH_CHECK(accumulates || !share_memory(out, input), "cutlass_ext: out overlaps ", name,
                " in memory, expected it to be apart from every input or the same view as c");
  }
}

}  // namespace cutlass_ext::ops
