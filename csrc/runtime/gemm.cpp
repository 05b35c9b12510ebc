#include "runtime/gemm.h"

#include <algorithm>
#include <stdexcept>

#include "runtime/launch.h"
#include "runtime/planner.h"
#include "runtime/signature.h"

namespace cutlass_ext::runtime {
namespace {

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

void gemm(const Problem& original, const Context& context, std::optional<int64_t> candidate) {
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

  thread_local Memory<Plan> plans;
  const Signature signature(problem, context);
  if (const Plan* known = plans.find(signature)) return run(*known);

  const std::vector<Piece> pieces = plan(problem, available(context));
  if (((problem.relu_mask || problem.gate.mask) && pieces.size() > 1) ||
      std::ranges::any_of(pieces, [](const Piece& piece) { return piece.plan.blocks == 0; })) {
    throw std::runtime_error("cutlass_ext has no kernel for this product within its scratch limit");
  }
  if (pieces.size() == 1) plans.remember(signature, pieces.front().plan);
  int64_t bytes = 0;
  for (const Piece& piece : pieces) bytes = std::max(bytes, piece.plan.scratch_bytes());
  char* scratch = allocate(context, bytes);
  for (const Piece& piece : pieces) launch(piece.problem, piece.plan, scratch, queue);
}

bool should_mask(const Problem& layer, const Context& context) {
  thread_local Memory<bool> decisions;
  const Signature signature(layer, context);
  if (const bool* known = decisions.find(signature)) return *known;
  return decisions.remember(signature, masking_pays(layer, available(context)));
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
    if (runs_on(shape, current_device(device))) names.push_back(kernels::name_of(shape));
  }
  return names;
}

}  // namespace cutlass_ext::runtime
