// Instantiates one unit's share of the kernel table.
#include <utility>

#include "cutlass_ext/gemm/batched/kernel.cuh"
#include "cutlass_ext/gemm/direct/kernel.cuh"
#include "cutlass_ext/gemm/hopper/kernel.cuh"
#include "cutlass_ext/gemm/shallow/kernel.cuh"
#include "cutlass_ext/gemm/streaming/kernel.cuh"
#include "cutlass_ext/gemm/thin/kernel.cuh"
#include "cutlass_ext/gemm/tiled/kernel.cuh"
#include "kernels/entries.h"
#include "kernels/table.h"

namespace cutlass_ext::kernels {
namespace {

template <int kIndex>
const void* instantiate() {
  constexpr KernelShape kShape = kTable[kIndex];
  using Config =
      KernelConfig<kShape.arithmetic, kShape.schedule, kShape.tile_m, kShape.tile_n, kShape.feed>;
  if constexpr (kShape.is_hopper()) {
    return reinterpret_cast<const void*>(&hopper::gemm_kernel<Config>);
  } else if constexpr (kShape.schedule == Schedule::kThin) {
    return reinterpret_cast<const void*>(&thin::gemm_kernel<Config>);
  } else if constexpr (kShape.schedule == Schedule::kShallow) {
    return reinterpret_cast<const void*>(&shallow::gemm_kernel<Config>);
  } else if constexpr (kShape.schedule == Schedule::kBatched) {
    return reinterpret_cast<const void*>(&batched::gemm_kernel<Config>);
  } else if constexpr (kShape.schedule == Schedule::kStreaming) {
    return reinterpret_cast<const void*>(&streaming::gemm_kernel<Config>);
  } else if constexpr (kShape.schedule == Schedule::kTiled) {
    return reinterpret_cast<const void*>(&tiled::gemm_kernel<Config>);
  } else {
    return reinterpret_cast<const void*>(&direct::gemm_kernel<Config>);
  }
}

template <int kUnit, int... kPosition>
const void* look_up(int position, std::integer_sequence<int, kPosition...>) {
  static const void* const kEntries[] = {instantiate<kPosition * kUnits + kUnit>()...};
  return kEntries[position];
}

}  // namespace

template <int kUnit>
const void* entry_in_unit(int position) {
  constexpr int kCount = ceil_div(static_cast<int>(kTable.size()) - kUnit, kUnits);
  return look_up<kUnit>(position, std::make_integer_sequence<int, kCount>{});
}

template const void* entry_in_unit<CUTLASS_EXT_UNIT>(int position);

}  // namespace cutlass_ext::kernels
