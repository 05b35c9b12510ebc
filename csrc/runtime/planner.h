// Chooses how to run a problem. Pure host code, so it is tested for any GPU without one.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "runtime/device.h"
#include "runtime/plan.h"

namespace cutlass_ext::runtime {

inline constexpr int64_t kMaxScratchBytes = int64_t{896} << 20;
inline constexpr int64_t kMaxTiles = int64_t{1} << 30;

// Whether the planner ever offers the kernel on the device.
bool runs_on(const KernelShape& shape, const Device& device);

// Calls `visit` with every plan that can run the problem, however much scratch it needs.
void for_each_candidate(const Problem& problem, const Device& device,
                        const std::function<void(const Plan&)>& visit);

// The plans within the scratch limit, cheapest first.
std::vector<Plan> ranked_candidates(const Problem& problem, const Device& device);

struct Piece {
  Problem problem;
  Plan plan;
};

// The cheapest plan: in one piece, unless that would pass the scratch limit or 2^30 tiles.
std::vector<Piece> plan(const Problem& problem, const Device& device);

// For a layer's product with a `relu_mask`: whether the mask can be written and then gate the
// weight's gradient, in less time than a pass over the gradient would take and in no more memory.
bool masking_pays(const Problem& layer, const Device& device);

// A JSON object.
std::string describe(const Plan& plan, size_t pieces = 1);

}  // namespace cutlass_ext::runtime
