// What the planner needs to know about a GPU.
#pragma once

#include <array>
#include <cstdint>

namespace cutlass_ext::runtime {

inline constexpr int kMaxClusterBlocks = 8;
inline constexpr int kReservedSharedBytes = 1024;  // The system's share of every block's memory.

// Only the cards for data centres have tensor cores that are so much faster.
constexpr bool splitting_pays_on(int capability) {
  return capability == 80 || (capability >= 90 && capability < 110);
}

struct Device {
  int sms = 0;
  int shared_bytes_per_sm = 0;
  int64_t l2_bytes = 0;
  double memory_bytes_per_us = 0;  // The data sheet's rate.
  bool runs_hopper_kernels = false;
  bool has_dependent_launch = false;
  // By cluster size, how many run at once at a block per multiprocessor. A cluster cannot span
  // two processing groups, so large ones leave multiprocessors over.
  std::array<int, kMaxClusterBlocks + 1> resident_clusters{};

  int hopper_blocks_per_sm = 2;  // The most that a plan may have.

  // Whether six bfloat16 products take the tensor cores less time than one in float32 takes FMA.
  bool splitting_pays = true;

  bool has_tf32 = true;

  int shared_budget(int blocks_per_sm) const {
    return shared_bytes_per_sm / blocks_per_sm - kReservedSharedBytes;
  }
};

}  // namespace cutlass_ext::runtime
