#include "runtime/planner.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <optional>

#include "runtime/cost_model.h"

namespace cutlass_ext::runtime {
namespace {

constexpr int64_t kNoLimit = std::numeric_limits<int64_t>::max();

constexpr int kSmallestTile = 8;    // The thin kernel has smaller ones, and checks their number.
constexpr int kCutAlignment = 256;  // Keeps the second half aligned, and tiles whole.

constexpr double kPeakMemoryMargin = 1.015;

using Extent = int Problem::*;
constexpr std::array<Extent, 4> kExtents{&Problem::outer_batches, &Problem::inner_batches,
                                         &Problem::m, &Problem::n};

// The direct kernel needs no scratch, so only a mask or weights to widen can leave no plan. The
// result then has no blocks.
Plan cheapest(const Problem& problem, const Device& device, int64_t scratch_limit) {
  Plan best{.estimated_us = std::numeric_limits<double>::infinity()};
  for_each_candidate(problem, device, [&](const Plan& plan) {
    const bool is_better = best.blocks == 0 || plan.estimated_us < best.estimated_us;
    if (is_better && plan.scratch_bytes() <= scratch_limit) best = plan;
  });
  return best;
}

std::array<Problem, 2> halve(const Problem& problem, Extent extent) {
  const int whole = problem.*extent;
  const int cut = whole > kCutAlignment ? round_up(whole / 2, kCutAlignment) : ceil_div(whole, 2);
  const auto along = [&](Extent other) { return extent == other ? cut : 0; };
  const BatchCoord batch{along(&Problem::outer_batches), along(&Problem::inner_batches)};
  std::array halves{problem, problem};
  halves[0].*extent = cut;
  halves[1].*extent = whole - cut;
  halves[1].a = problem.a.starting_at(batch, along(&Problem::m), 0);
  halves[1].b = problem.b.starting_at(batch, 0, along(&Problem::n));
  halves[1].groups = problem.groups.starting_at(batch, 0, along(&Problem::n));
  for (auto view : Problem::kResultShaped) {
    halves[1].*view = (problem.*view).starting_at(batch, along(&Problem::m), along(&Problem::n));
  }
  return halves;
}

// The extent whose halving saves the most scratch, if any saves a good part of it.
std::optional<Extent> best_cut(const Problem& problem, const Device& device, int64_t scratch) {
  std::optional<Extent> best;
  int64_t least = scratch / 8 * 7;
  for (const Extent extent : kExtents) {
    if (problem.*extent == 1) continue;
    const int64_t bytes = cheapest(halve(problem, extent)[0], device, kNoLimit).scratch_bytes();
    if (bytes < least) {
      least = bytes;
      best = extent;
    }
  }
  return best;
}

bool has_too_many_tiles(const Problem& problem) {
  const int64_t per_batch =
      int64_t{ceil_div(problem.m, kSmallestTile)} * ceil_div(problem.n, kSmallestTile);
  return per_batch > kMaxTiles / problem.batches();
}

// The halvings after which the pieces take the least time in all.
std::vector<Extent> choose_cuts(Problem piece, const Device& device) {
  std::vector<Extent> cuts;
  size_t best_count = 0;
  double best_us = std::numeric_limits<double>::infinity();
  while (true) {
    const Extent longest =
        std::ranges::max(kExtents, {}, [&](Extent extent) { return piece.*extent; });
    std::optional<Extent> cut;
    if (has_too_many_tiles(piece)) {
      cut = longest;
      best_count = cuts.size() + 1;
    } else {
      const double us = std::ldexp(cheapest(piece, device, kMaxScratchBytes).estimated_us,
                                   static_cast<int>(cuts.size()));
      if (us < best_us) {
        best_us = us;
        best_count = cuts.size();
      }
      const int64_t wanted = cheapest(piece, device, kNoLimit).scratch_bytes();
      if (wanted > kMaxScratchBytes) cut = best_cut(piece, device, wanted);
      if (!cut && std::isinf(best_us) && piece.*longest > 1) cut = longest;
    }
    if (!cut) break;
    cuts.push_back(*cut);
    piece = halve(piece, *cut)[0];
  }
  cuts.resize(best_count);
  return cuts;
}

}  // namespace

std::vector<Plan> ranked_candidates(const Problem& problem, const Device& device) {
  std::vector<Plan> plans;
  if (has_too_many_tiles(problem)) return plans;
  for_each_candidate(problem, device, [&](const Plan& plan) {
    if (plan.scratch_bytes() <= kMaxScratchBytes) plans.push_back(plan);
  });
  std::ranges::stable_sort(plans, {}, &Plan::estimated_us);
  return plans;
}

bool masking_pays(const Problem& layer, const Device& device) {
  // The results' views stand in for those of the gradients, which are laid out alike.
  const TensorView gradient = layer.out.transposed();
  const Problem gated{.m = layer.n,
                      .n = layer.k,
                      .k = layer.m,
                      .a = gradient,
                      .b = layer.a,
                      .out = layer.a,
                      .gate = {layer.relu_mask, gradient, gradient}};
  if (layer.batches() > 1 || has_too_many_tiles(layer) || has_too_many_tiles(gated)) return false;
  Problem unmasked = layer;
  unmasked.relu_mask = {};
  Problem ungated = gated;
  ungated.gate = {};
  const auto best = [&](const Problem& problem) {
    return cheapest(problem, device, kMaxScratchBytes);
  };
  const Plan forward = best(layer);
  const Plan backward = best(gated);
  if (forward.blocks == 0 || backward.blocks == 0 || forward.scratch_bytes() > 0) return false;

  // The gated product holds the gradient from both sides of the ReLU, the mask and the weight's.
  const double size = size_of(layer.out.dtype);
  const double result = size * layer.m * layer.n;
  const double weight = size * layer.n * layer.k;
  const double peak =
      2 * result + result / size / 8 + weight + static_cast<double>(backward.scratch_bytes());
  const double usual_peak = std::max(3 * result, result + size * layer.m * layer.k + weight);
  return peak <= kPeakMemoryMargin * usual_peak &&
         forward.estimated_us + backward.estimated_us <
             best(unmasked).estimated_us + gate_pass_us(gated, device) + best(ungated).estimated_us;
}

std::vector<Piece> plan(const Problem& problem, const Device& device) {
  if (!has_too_many_tiles(problem)) {
    const Plan best = cheapest(problem, device, kNoLimit);
    if (best.scratch_bytes() <= kMaxScratchBytes) return {{problem, best}};
  }
  std::vector<Piece> pieces{{problem, {}}};
  for (const Extent extent : choose_cuts(problem, device)) {
    for (size_t index = pieces.size(); index-- > 0;) {
      if (pieces[index].problem.*extent == 1) continue;
      const auto [first, second] = halve(pieces[index].problem, extent);
      pieces[index].problem = first;
      pieces.push_back({second, {}});
    }
  }
  for (Piece& piece : pieces) piece.plan = cheapest(piece.problem, device, kMaxScratchBytes);
  return pieces;
}

}  // namespace cutlass_ext::runtime
