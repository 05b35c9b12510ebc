// Lists the ways in which the table's kernels can run a problem.
#pragma once

#include <algorithm>

#include "runtime/planner.h"

namespace cutlass_ext::runtime {

inline constexpr int kScratchAlignment = 1024;

inline constexpr int kMostSplitRounds = 4;

// Visits the numbers of parts, up to `limit`, into which the `tail` tiles of a last wave can be
// split to fill it. Several rounds of shorter items can fill their waves better than one.
template <class Visit>
void for_each_split(int tail, int wave, int limit, int most_rounds, Visit visit) {
  constexpr double kWorthwhileShare = 0.9;  // Of the time with fewer rounds.
  double best_share = 1;
  for (int rounds = 1; tail > 0 && rounds <= most_rounds; ++rounds) {
    const int splits = std::min(rounds * wave / tail, limit);
    if (rounds > kWorthwhileShare * best_share * splits) continue;
    best_share = 1.0 * rounds / splits;
    visit(splits, rounds);
  }
}

// Visits the plans of one orientation of the problem, by filling in one Plan step by step.
class Enumerator {
 public:
  Enumerator(const Problem& problem, bool transposed, const Device& device,
             const std::function<void(const Plan&)>& visit)
      : problem_(problem),
        transposed_(transposed),
        is_light_(EpilogueParams(problem).is_light),
        device_(device),
        visit_(visit) {}

  void add_kernel(int kernel);

 private:
  const KernelShape& shape() const { return plan_.shape(); }

  void emit();
  void cover(const hopper::ClusterShape& cluster);
  bool can_split() const;
  int band_rows(int wave_tiles) const;
  bool plan_operands();
  bool overlap_tiles(int narrowest_tile);

  void add_hopper();
  void add_hopper_stores();
  void add_hopper_clusters();
  void add_hopper_splits();
  void add_one_wave_orders();
  void add_hopper_buffers();

  void add_tiled();
  void add_tiled_stages();
  void add_direct();
  void add_streaming();
  void add_teams(int stage_bytes, int resident_warps);
  void add_team_block(int stage_bytes, int resident_warps);
  void add_batched();
  void add_batched_share(batched::Share share);
  void add_shallow();
  void add_thin();

  const Problem& problem_;
  bool transposed_;
  bool is_light_;
  const Device& device_;
  const std::function<void(const Plan&)>& visit_;
  Plan plan_;
};

}  // namespace cutlass_ext::runtime
