// The plans of the batched kernel: how many matrices, or how much of one, a block takes.
#include <algorithm>
#include <ranges>
#include <utility>

#include "runtime/candidates.h"

namespace cutlass_ext::runtime {
namespace {

bool writes_one_run(const Problem& problem) {
  const TensorView& out = problem.out;
  const auto continues = [](int extent, int64_t stride, int64_t length) {
    return extent == 1 || stride == length;
  };
  return size_of(out.dtype) == batched::kElementBytes &&
         continues(problem.m, out.row_stride, problem.n) &&
         continues(problem.inner_batches, out.inner_stride, int64_t{problem.m} * problem.n) &&
         EpilogueParams(problem).is_light;
}

// The largest count from 1 to `most` that fits, or 0.
template <class Fits>
int largest_fitting(int most, Fits fits) {
  const auto counts = std::views::iota(1, most + 1);
  return static_cast<int>(std::ranges::partition_point(counts, fits) - counts.begin());
}

}  // namespace

// Blocks overlap each other's loads, arithmetic and stores, so several must fit on a
// multiprocessor.
void Enumerator::add_batched() {
  if (!writes_one_run(problem_)) return;
  const int tile_m = shape().tile_m;
  batched::Share previous;
  for (const int blocks_per_sm : {24, 12, 6, 3, 2}) {
    const auto fits = [&](batched::Share share) {
      return batched::Regions::of(problem_, share).end <= device_.shared_budget(blocks_per_sm);
    };
    const int most_batches = ceil_div(problem_.inner_batches, device_.sms);
    batched::Share share{largest_fitting(most_batches,
                                         [&](int batches) {
                                           return fits({batches, problem_.m});
                                         }),
                         problem_.m};
    if (share.batches == 0) {
      const int tiles = ceil_div(problem_.m, tile_m);
      const int most = largest_fitting(tiles - 1, [&](int count) {
        return fits({1, count * tile_m});
      });
      if (most == 0) continue;
      share = {1, ceil_div(tiles, ceil_div(tiles, most)) * tile_m};
    }
    if (share != std::exchange(previous, share)) add_batched_share(share);
  }
}

void Enumerator::add_batched_share(batched::Share share) {
  plan_.share = share;
  plan_.grid = {static_cast<int>(ceil_div(int64_t{problem_.m}, share.rows)), 1,
                problem_.outer_batches,
                static_cast<int>(ceil_div(int64_t{problem_.inner_batches}, share.batches))};
  plan_.blocks = static_cast<int>(plan_.grid.tiles());
  plan_.order = {1, plan_.blocks, 1, 1};
  plan_.shared_bytes = static_cast<int>(batched::Regions::of(problem_, share).end);
  const int fitting = device_.shared_bytes_per_sm / (plan_.shared_bytes + kReservedSharedBytes);
  for (int warps = 2; warps <= batched::kMaxWarps; warps *= 2) {
    plan_.warps = plan_.team_size = warps;
    plan_.blocks_per_sm = std::min(fitting, batched::kResidentWarps / warps);
    emit();
  }
}

}  // namespace cutlass_ext::runtime
