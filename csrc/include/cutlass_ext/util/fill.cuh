// Fills of a matrix on the device. Their values do not depend on its layout.
#pragma once

#include <curand_kernel.h>

#include "cutlass_ext/util/generate.cuh"

namespace cutlass_ext::util {
namespace detail {

// Philox jumps to any position at no cost, so each element has a sequence of its own.
CUTLASS_EXT_DEVICE curandStatePhilox4_32_10_t generator_at(uint64_t seed, int row, int column) {
  curandStatePhilox4_32_10_t state;
  curand_init(seed, static_cast<uint64_t>(row) << 32 | static_cast<uint64_t>(column), 0, &state);
  return state;
}

struct Uniform {
  double low;
  double high;
  uint64_t seed;

  __device__ double operator()(int row, int column) const {
    auto state = generator_at(seed, row, column);
    return low + (high - low) * curand_uniform_double(&state);
  }
};

struct Gaussian {
  double mean;
  double deviation;
  uint64_t seed;

  __device__ double operator()(int row, int column) const {
    auto state = generator_at(seed, row, column);
    return mean + deviation * curand_normal_double(&state);
  }
};

struct Diagonal {
  double value;

  __device__ double operator()(int row, int column) const { return row == column ? value : 0; }
};

struct Linear {
  double first;
  double row_step;
  double column_step;

  __device__ double operator()(int row, int column) const {
    return first + row * row_step + column * column_step;
  }
};

}  // namespace detail

template <class Out>
void fill_uniform(const Out& out, double low, double high, uint64_t seed) {
  util::generate(out, detail::Uniform{low, high, seed});
}

template <class Out>
void fill_gaussian(const Out& out, double mean, double deviation, uint64_t seed) {
  util::generate(out, detail::Gaussian{mean, deviation, seed});
}

template <class Out>
void fill_diagonal(const Out& out, double value) {
  util::generate(out, detail::Diagonal{value});
}

template <class Out>
void fill_linear(const Out& out, double first, double row_step, double column_step) {
  util::generate(out, detail::Linear{first, row_step, column_step});
}

}  // namespace cutlass_ext::util
