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

// Whether a problem's gate can be fused, and that saves time over a pass of its own.
bool gating_pays(const Problem& problem, const Device& device);

// A JSON object.
std::string describe(const Plan& plan, size_t pieces = 1);

}  // namespace cutlass_ext::runtime
