#include "runtime/cost_model.h"

#include <algorithm>
#include <cmath>

namespace cutlass_ext::runtime {
namespace {

constexpr double kCyclesPerUs = 1650;

double soft_max(double x, double y) { return std::sqrt(std::sqrt(x * x * x * x + y * y * y * y)); }

double memory_us(const Problem& p, const Device& device) {
  const double bytes = static_cast<double>(p.batches()) * ((1.0 * p.m + p.n) * p.k * size_of(p.a.dtype) + 1.0 * p.m * p.n * size_of(p.out.dtype));
  return bytes / (0.88 * device.memory_bytes_per_us);
}

double hopper_us(const Problem& p, const Plan& plan, const Device& device) {
  const KernelShape& s = plan.shape();
  const double clusters = plan.blocks / plan.cluster.blocks();
  const double sharing = std::ceil(1.0 * plan.blocks / device.sms);
  const double mma = s.tile_m / 64 * 4 * std::max(s.tile_n / 2.0, 16 + s.tile_n / 4.0) * (s.splits_float32() ? 3.2 : 1);
  const double l2 = plan.blocks * (plan.a_stage.bytes() / plan.cluster.n + plan.b_stage.bytes() / plan.cluster.m) / 4000.0;
  const double step = soft_max(soft_max(mma * sharing, l2), std::max(150.0, 1500.0 / plan.shared.stages));
  const double whole = std::ceil(plan.order.whole_tiles / clusters);
  const double split = plan.split_tiles() > 0 ? 1 : 0;
  const double steps = whole * plan.grid.k_blocks + split * ceil_div(plan.grid.k_blocks, plan.order.splits * plan.order.parts);
  const double epilogue = s.tile_m * s.tile_n * (plan.stores_by_tma ? 0.05 : 0.12) + 300;
  const double rounds = whole + split;
  const double busy = s.schedule == Schedule::kPingpong ? std::max(steps * step, rounds * epilogue) + epilogue : steps * step + rounds * epilogue;
  return 1.6 + (plan.cluster.k > 1 ? 0.6 + s.tile_sum_bytes() / 60e3 : 0) + (plan.cluster.tiles() > 1 ? 0.2 : 0) + soft_max(busy / kCyclesPerUs, memory_us(p, device));
}

double direct_us(const Problem& p, const Plan& plan, const Device& device) {
  const KernelShape& s = plan.shape();
  const double rounds = ceil_div(ceil_div(plan.grid.k_blocks, plan.order.splits), plan.team_size);
  const double instructions = 60 + (s.tile_m + s.tile_n) * 5.0 + s.tile_m * s.tile_n * (s.arithmetic == Arithmetic::kFloat32 ? 1.2 : 0.06);
  const double per_sm = std::ceil(1.0 * plan.blocks / device.sms);
  const double waves = std::ceil(per_sm / plan.blocks_per_sm);
  const double latency = waves * (rounds * std::max(900.0, 3 * instructions) + 600 + s.tile_m * s.tile_n * 0.5);
  const double issue = per_sm * plan.warps / 4 * (rounds * instructions + 200 + s.tile_m * s.tile_n * 0.3) * 1.3;
  const double l2 = static_cast<double>(plan.grid.tiles()) * plan.grid.k_blocks * (std::min(s.tile_m, p.m) + std::min(s.tile_n, p.n)) * 150 / 3000;
  return 1.0 + soft_max(soft_max(soft_max(latency, issue), l2) / kCyclesPerUs, memory_us(p, device));
}

}  // namespace

double estimate_us(const Problem& problem, const Plan& plan, const Device& device) {
  double us = plan.shape().is_hopper() ? hopper_us(problem, plan, device) : direct_us(problem, plan, device);
  const auto repacked = static_cast<double>(plan.a.scratch_bytes + plan.b.scratch_bytes);
  if (repacked > 0) us += 1.5 + 1.7 * repacked / device.memory_bytes_per_us;
  if (plan.order.splits > 1) us += 1.8 + static_cast<double>(plan.partial_bytes()) / 2.2e6;
  if (plan.repair_flag_bytes > 0) us += 1.2;
  return us;
}

}  // namespace cutlass_ext::runtime
