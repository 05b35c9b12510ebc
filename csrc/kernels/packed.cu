// The kernels that run before a product of packed nibbles or bits.
#include "cutlass_ext/transform/packed.cuh"
#include "kernels/entries.h"

namespace cutlass_ext::kernels {

const void* unpack_entry() { return reinterpret_cast<const void*>(&packed::unpack_kernel); }

const void* count_entry() { return reinterpret_cast<const void*>(&packed::count_kernel); }

}  // namespace cutlass_ext::kernels
