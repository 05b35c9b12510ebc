// A block's loop over K, through a ring of stages.
#pragma once

#include "cutlass_ext/gemm/tiled/loader.cuh"
#include "cutlass_ext/gemm/tiled/multiply.cuh"

namespace cutlass_ext::tiled {

// The instruction takes a constant.
template <int kMost = kMaxStages - 2>
CUTLASS_EXT_DEVICE void wait_for_stage(int in_flight) {
  arch::copy_async_wait<kMost>();
  if constexpr (kMost > 0) {
    if (in_flight < kMost) wait_for_stage<kMost - 1>(in_flight);
  }
}

// Block `i` of K is multiplied from current(), while block `i + ahead()` goes into the stage
// before.
template <class Config, class A, class B>
class Ring {
 public:
  CUTLASS_EXT_DEVICE Ring(const Params& params, char* shared, Origin tile, const Work& work)
      : params_(params),
        shared_(shared),
        depth_(min(params.k - work.first_k_block * Config::kTileK, work.k_blocks * Config::kTileK)),
        a_(params.a, tile.batch, tile.row, params.epilogue.m, work.first_k_block * Config::kTileK,
           depth_),
        b_(params.b, tile.batch, tile.column, params.epilogue.n,
           work.first_k_block * Config::kTileK, depth_) {}

  CUTLASS_EXT_DEVICE int ahead() const { return params_.stages - 1; }
  CUTLASS_EXT_DEVICE int remaining(int block) const { return depth_ - block * Config::kTileK; }
  CUTLASS_EXT_DEVICE char* current() const { return shared_ + current_; }

  CUTLASS_EXT_DEVICE void advance() {
    spent_ = current_;
    current_ = current_ == ahead() * kStageBytes ? 0 : current_ + kStageBytes;
  }

  CUTLASS_EXT_DEVICE void load_ahead_of(int block) {
    a_.load(shared_ + spent_, remaining(block + ahead()));
    b_.load(shared_ + spent_ + A::kBytes, remaining(block + ahead()));
    arch::copy_async_commit();
  }

  // How many blocks, from the first, can be loaded without a check.
  CUTLASS_EXT_DEVICE int plain_blocks() const {
    if (params_.stages != kReadAheadStages) return 0;
    return ceil_div(min(a_.plain_depth(depth_), b_.plain_depth(depth_)), Config::kTileK);
  }

  // A part of load_ahead_of(), for those blocks.
  template <int kPart, int kParts>
  CUTLASS_EXT_DEVICE void load_plainly(bool is_due) {
    a_.template load_plainly<kPart, kParts>(shared_ + spent_, is_due);
    b_.template load_plainly<kPart, kParts>(shared_ + spent_ + A::kBytes, is_due);
    if (kPart == kParts - 1) arch::copy_async_commit();
  }

  // Returns once the whole block has made current() ready, and has read the stage before it.
  CUTLASS_EXT_DEVICE void await(int block) const {
    wait_for_stage(ahead() - 1);
    a_.align(current(), remaining(block));
    b_.align(current() + A::kBytes, remaining(block));
    __syncthreads();
  }

 private:
  static constexpr int kStageBytes = A::kBytes + B::kBytes;

  const Params& params_;
  char* shared_;
  int depth_;
  int current_ = 0;
  int spent_ = 0;
  Loader<A> a_;
  Loader<B> b_;
};

// Half of the warps load after multiplying, so that each scheduler has one that multiplies
// meanwhile.
template <class Config, class A, class B>
CUTLASS_EXT_DEVICE void staggered_loop(Multiplier<Config>& multiplier, const Params& params,
                                       Ring<Config, A, B> ring, Origin tile) {
  const bool loads_last = ring.ahead() > 1 && arch::warp_index() >= kWarps / 2;
  arch::await_previous_kernel();
#pragma unroll 1
  for (int block = -ring.ahead(); block < 0 || ring.remaining(block) > 0; ++block) {
    ring.advance();
    if (block >= 0) ring.await(block);
#pragma unroll 1
    for (int phase = 0; phase < 2; ++phase) {
      if ((phase == 1) == loads_last) {
        ring.load_ahead_of(block);
      } else if (block >= 0) {
        multiplier.template multiply<A, B>(params, ring.current(), ring.remaining(block), tile);
      }
    }
  }
}

// Multiplies plain blocks without a branch. Each step's operands
// are read during the step before, and the copies are spread between them.
template <class Config, class A, class B>
CUTLASS_EXT_DEVICE void read_ahead_loop(Multiplier<Config>& multiplier, const Params& params,
                                        Ring<Config, A, B> ring, int blocks) {
  static_assert(Multiplier<Config>::kSteps == 4);
  constexpr int kAhead = kReadAheadStages - 1;

  const auto take_next_stage = [&] {
    ring.advance();
    arch::copy_async_wait<kAhead - 1>();
    __syncthreads();
  };
  arch::await_previous_kernel();
#pragma unroll 1
  for (int block = 0; block < kAhead; ++block) {
    ring.advance();
    ring.template load_plainly<0, 1>(block < blocks);
  }
  take_next_stage();
  auto operands = multiplier.template read<A, B>(ring.current(), 0);
  const auto step = [&](int next, auto meanwhile) {
    const auto next_operands = multiplier.template read<A, B>(ring.current(), next);
    meanwhile();
    multiplier.add(params, operands);
    operands = next_operands;
  };
#pragma unroll 1
  for (int left = blocks; left > 0; --left) {
    step(1, [&] { ring.template load_plainly<0, 3>(left > kAhead); });
    step(2, [&] { ring.template load_plainly<1, 3>(left > kAhead); });
    step(3, [&] { ring.template load_plainly<2, 3>(left > kAhead); });
    take_next_stage();
    step(0, [] {});
  }
}

template <class Config>
inline constexpr bool kReadsAhead = Geometry{Config::kShape}.reads_ahead();

template <class Config, class A, class B>
CUTLASS_EXT_DEVICE void main_loop(Multiplier<Config>& multiplier, const Params& params,
                                  char* shared, Origin tile, Work work) {
  using Stages = Ring<Config, A, B>;
  if constexpr (kReadsAhead<Config>) {
    // The ragged end goes first, so that nothing has to outlive the loop that needs every register.
    const int plain = Stages(params, shared, tile, work).plain_blocks();
    if (plain < work.k_blocks) {
      const Work rest{work.tile, work.first_k_block + plain, work.k_blocks - plain};
      staggered_loop(multiplier, params, Stages(params, shared, tile, rest), tile);
      __syncthreads();
    }
    tile.row = arch::unhoistable(tile.row);
    tile.column = arch::unhoistable(tile.column);
    if (plain > 0) read_ahead_loop(multiplier, params, Stages(params, shared, tile, work), plain);
  } else {
    staggered_loop(multiplier, params, Stages(params, shared, tile, work), tile);
  }
}

}  // namespace cutlass_ext::tiled
