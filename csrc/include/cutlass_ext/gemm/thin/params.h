// The thin kernel's argument.
#pragma once

#include "cutlass_ext/epilogue/params.h"
#include "cutlass_ext/gemm/tile_scheduler.h"

namespace cutlass_ext::thin {

inline constexpr int kMaxThreads = 512;
inline constexpr int kResidentThreads = 1024;  // Of a multiprocessor.

// The elements of `a` that a thread has in flight, for one column and for several.
inline constexpr int kLoneColumnLoads = 16;
inline constexpr int kSharedLoads = 6;

struct Params {
  TensorView a;
  TensorView b;
  int k = 0;
  int sharers_log2 = 0;      // Of the threads that share each row's K.
  bool along_depth = false;  // Whether neighbouring threads share a row, or have one each.
  TileScheduler scheduler;
  void* partials = nullptr;
  EpilogueParams epilogue;
};

}  // namespace cutlass_ext::thin
