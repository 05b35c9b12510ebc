#include "runtime/gemm.h"

#include <algorithm>
#include <stdexcept>
#include <string_view>
#include <unordered_map>

#include "runtime/launch.h"
#include "runtime/planner.h"

namespace cutlass_ext::runtime {
namespace {

constexpr size_t kMaxCachedPlans = 4096;

// Everything about a call that its plan depends on.
class Signature {
 public:
  Signature(const Problem& problem, const Context& context) {
    append({problem.m, problem.n, problem.k, problem.outer_batches, problem.inner_batches});
    const auto small = [](auto... values) {
      int64_t packed = 0;
      ((packed = packed << 8 | static_cast<uint8_t>(values)), ...);
      return packed;
    };
    const EpilogueParams epilogue(problem);
    append({context.reserved_sms,
            small(context.device, problem.tf32, problem.activation, epilogue.term_count,
                  epilogue.is_integer, epilogue.is_identity, epilogue.is_light),
            small(epilogue.stores_pairs, EpilogueParams(problem.transposed()).is_light)});
    for (const TensorView* view : {&problem.a, &problem.b, &problem.out, &problem.preactivation}) {
      append(
          {view->row_stride, view->column_stride, view->outer_stride, view->inner_stride,
           small(bool{*view}, view->dtype, reinterpret_cast<uintptr_t>(view->data) % kChunkBytes)});
    }
  }

  bool operator==(const Signature&) const = default;

  struct Hash {
    size_t operator()(const Signature& signature) const {
      return std::hash<std::string_view>{}(
          {reinterpret_cast<const char*>(signature.words_.data()), sizeof(signature.words_)});
    }
  };

 private:
  void append(std::initializer_list<int64_t> words) {
    for (const int64_t word : words) words_.at(size_++) = word;
  }

  std::array<int64_t, 28> words_{};
  size_t size_ = 0;
};

Device available(const Context& context) {
  Device device = current_device(context.device);
  device.sms = std::max(device.sms - context.reserved_sms, 1);
  if (context.reserved_sms > 0) device.hopper_blocks_per_sm = 1;  // Or they could land anywhere.
  for (int size = 1; size <= kMaxClusterBlocks; ++size) {
    int& clusters = device.resident_clusters.at(size);
    clusters = std::min(clusters, device.sms / size);
  }
  return device;
}

// With alpha = 0 the operands are not read, so that a NaN in them does not spread.
Problem simplified(Problem problem) {
  if (problem.alpha == 0) problem.k = 0;
  return problem;
}

char* allocate(const Context& context, int64_t bytes) {
  return bytes == 0 ? nullptr : static_cast<char*>(context.allocate_scratch(bytes));
}

}  // namespace

void gemm(const Problem& original, const Context& context, std::optional<int> candidate) {
  const Problem problem = simplified(original);
  const Queue queue(context);
  const auto run = [&](const Plan& plan) {
    launch(problem, plan, allocate(context, plan.scratch_bytes()), queue);
  };
  if (candidate) {
    const std::vector<Plan> plans = ranked_candidates(problem, available(context));
    if (*candidate < 0 || *candidate >= std::ssize(plans)) {
      throw std::runtime_error("candidate is " + std::to_string(*candidate) +
                               ", but this problem has " + std::to_string(plans.size()) + " plans");
    }
    return run(plans[*candidate]);
  }

  // Planning takes longer than a launch, so each thread remembers its plans.
  thread_local std::unordered_map<Signature, Plan, Signature::Hash> cache;
  const Signature signature(problem, context);
  if (const auto found = cache.find(signature); found != cache.end()) return run(found->second);

  const std::vector<Piece> pieces = plan(problem, available(context));
  if (pieces.size() == 1) {
    if (cache.size() == kMaxCachedPlans) cache.clear();
    cache.emplace(signature, pieces.front().plan);
  }
  int64_t bytes = 0;
  for (const Piece& piece : pieces) bytes = std::max(bytes, piece.plan.scratch_bytes());
  char* scratch = allocate(context, bytes);
  for (const Piece& piece : pieces) launch(piece.problem, piece.plan, scratch, queue);
}

std::string describe_plan(const Problem& problem, const Context& context) {
  const std::vector<Piece> pieces = plan(simplified(problem), available(context));
  return describe(pieces.front().plan, pieces.size());
}

std::vector<std::string> describe_candidates(const Problem& problem, const Context& context) {
  std::vector<std::string> descriptions;
  for (const Plan& plan : ranked_candidates(simplified(problem), available(context))) {
    descriptions.push_back(describe(plan));
  }
  return descriptions;
}

std::vector<std::string> kernel_names(int device) {
  std::vector<std::string> names;
  for (const KernelShape& shape : kernels::kTable) {
    if (!shape.is_hopper() || current_device(device).runs_hopper_kernels) {
      names.push_back(kernels::name_of(shape));
    }
  }
  return names;
}

}  // namespace cutlass_ext::runtime
