// The ring of shared-memory stages between the producers and the consumers.
#pragma once

#include "cutlass_ext/arch/sync.cuh"
#include "cutlass_ext/gemm/hopper/block.cuh"

namespace cutlass_ext::hopper {

// Each role walks the ring with a copy of its own. A stage is full once its bytes have landed,
// and empty once every warp that reads it, in every block that shares it, has released it.
class Pipeline {
 public:
  CUTLASS_EXT_DEVICE Pipeline(char* shared, const Params& params)
      : ring_(shared),
        full_(reinterpret_cast<uint64_t*>(shared + params.shared.barrier_offset)),
        stages_(params.shared.stages),
        stage_bytes_(params.shared.stage_bytes),
        peers_(params.cluster.tiles()),
        first_peer_(arch::held_in_register(BlockPlace(params.cluster).first_peer(params.cluster))) {
  }

  // The hardware sets up one barrier at a time, so the consumer warps share the work. The
  // cluster synchronises afterwards.
  CUTLASS_EXT_DEVICE void initialize(int warp, int warps, int reading_warps,
                                     int splitter_warps) const {
    if (!arch::elect_one()) return;
#pragma unroll 1
    for (int stage = warp; stage < stages_; stage += warps) {
      cuda::ptx::mbarrier_init(&full_[stage], kProducerWarps);
      cuda::ptx::mbarrier_init(empty(stage), reading_warps * peers_);
    }
    if (splitter_warps > 0 && warp < kPlaneSlots)
      cuda::ptx::mbarrier_init(split(warp), splitter_warps);
    cuda::ptx::mbarrier_init(received(warp), 1);
    cuda::ptx::fence_mbarrier_init(cuda::ptx::sem_release, cuda::ptx::scope_cluster);
  }

  CUTLASS_EXT_DEVICE int index() const { return index_; }
  CUTLASS_EXT_DEVICE char* stage() const { return ring_ + index_ * stage_bytes_; }

  CUTLASS_EXT_DEVICE void advance() {
    ++count_;
    if (++index_ == stages_) {
      index_ = 0;
      parity_ ^= 1;
    }
  }

  CUTLASS_EXT_DEVICE void skip(int count) {
    parity_ ^= (index_ + count) / stages_ % 2;
    index_ = (index_ + count) % stages_;
  }

  // Producer: waits for the stage to be empty, and returns the barrier that its loads signal.
  CUTLASS_EXT_DEVICE uint64_t* acquire(int bytes) const {
    arch::mbarrier_wait(empty(index_), parity_ ^ 1);
    if (arch::elect_one()) {
      cuda::ptx::mbarrier_arrive_expect_tx(cuda::ptx::sem_release, cuda::ptx::scope_cta,
                                           cuda::ptx::space_shared, &full_[index_], bytes);
    }
    return &full_[index_];
  }

  // Producer: a block must not exit while its peers still signal its barriers.
  CUTLASS_EXT_DEVICE void drain() {
    if (peers_ == 1) return;
#pragma unroll 1
    for (int stage = 0; stage < stages_; ++stage, advance()) {
      arch::mbarrier_wait(empty(index_), parity_ ^ 1);
    }
  }

  CUTLASS_EXT_DEVICE void wait_until_full() const { arch::mbarrier_wait(&full_[index_], parity_); }

  // Consumer: called by a whole warp that has finished reading stage `index`.
  CUTLASS_EXT_DEVICE void release(int index) const {
    if (arch::lane_index() < peers_) {
      arch::mbarrier_arrive_at(empty(index), first_peer_ + arch::lane_index());
    }
  }

  // The same in fewer instructions, for kernels that never share stages.
  CUTLASS_EXT_DEVICE void release_unshared(int index) const {
    if (arch::elect_one()) cuda::ptx::mbarrier_arrive(empty(index));
  }

  // The slot that holds this stage's planes of `b`.
  CUTLASS_EXT_DEVICE char* planes(int slot_bytes) const {
    return ring_ + stages_ * stage_bytes_ + count_ % kPlaneSlots * slot_bytes;
  }

  // Splitter: waits until the consumers have finished the stage that last used the slot.
  CUTLASS_EXT_DEVICE void acquire_planes() const {
    const bool wraps = index_ < kPlaneSlots;
    arch::mbarrier_wait(empty(index_ - kPlaneSlots + (wraps ? stages_ : 0)),
                        parity_ ^ (wraps ? 1 : 0));
  }

  CUTLASS_EXT_DEVICE void publish_planes() const {
    cuda::ptx::fence_proxy_async(cuda::ptx::space_shared);
    __syncwarp();
    if (arch::elect_one()) cuda::ptx::mbarrier_arrive(split(count_ % kPlaneSlots));
  }

  CUTLASS_EXT_DEVICE void wait_for_planes() const {
    arch::mbarrier_wait(split(count_ % kPlaneSlots), count_ / kPlaneSlots % 2);
  }

  // Counts the sums that other blocks send to a consumer warp.
  CUTLASS_EXT_DEVICE uint64_t* received(int warp) const { return split(kPlaneSlots + warp); }

 private:
  CUTLASS_EXT_DEVICE uint64_t* split(uint32_t slot) const { return &full_[2 * kMaxStages + slot]; }
  CUTLASS_EXT_DEVICE uint64_t* empty(int index) const { return &full_[kMaxStages + index]; }

  char* ring_;
  uint64_t* full_;
  int stages_;
  int stage_bytes_;
  int peers_;
  int first_peer_;
  int index_ = 0;
  uint32_t parity_ = 0;
  uint32_t count_ = 0;  // Of the stages so far, for the planes.
};

// Every warp calls these two once, in its role's branch, before it uses the ring's barriers.
// Without a cluster, the cluster's barrier would be one that all warps must reach at the same
// instruction.
CUTLASS_EXT_DEVICE void arrive_at_start(const Params& params) {
  if (params.cluster.blocks() > 1) arch::cluster_arrive();
}

template <class Config>
CUTLASS_EXT_DEVICE void wait_for_start(const Params& params) {
  constexpr int kBarrier = 1;
  if (params.cluster.blocks() > 1) return arch::cluster_wait();
  arch::unaligned_barrier_sync(kBarrier, Config::kHopperThreads);
}

// Where the warps that read stages meet, once the consumers have zeroed the rest of a shallow K.
template <class Config>
CUTLASS_EXT_DEVICE void wait_until_cleared() {
  constexpr int kBarrier = 4;
  arch::unaligned_barrier_sync(kBarrier, Config::kConsumerWarpgroups * kWarpgroupThreads +
                                             Config::kSplitterWarps * kWarpSize);
}

// Lets two consumer warpgroups take turns at the tensor cores.
struct Turns {
  static constexpr int kFirstBarrier = 2;

  int warpgroup;

  CUTLASS_EXT_DEVICE void wait() const {
    arch::named_barrier_sync(kFirstBarrier + warpgroup, 2 * kWarpgroupThreads);
  }
  CUTLASS_EXT_DEVICE void pass() const {
    arch::named_barrier_arrive(kFirstBarrier + 1 - warpgroup, 2 * kWarpgroupThreads);
  }
};

// A warpgroup's part in those turns during one tile: it may let the other go first from some stage
// on, and may hand over after its last.
struct Handover {
  static constexpr int kNever = -1;

  Turns turns;
  int waiting_block = kNever;
  bool passes = false;

  CUTLASS_EXT_DEVICE void before(int block) const {
    if (block == waiting_block) turns.wait();
  }
  CUTLASS_EXT_DEVICE void after_last() const {
    if (passes) turns.pass();
  }
};

}  // namespace cutlass_ext::hopper
