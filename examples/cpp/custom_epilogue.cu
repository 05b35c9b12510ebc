// Attention scores as one GEMM, whose epilogue scales, caps and masks them.
#include <cutlass_ext/device/gemm.cuh>
#include <cutlass_ext/util.cuh>

#include <iostream>

namespace device = cutlass_ext::device;
namespace util = cutlass_ext::util;

struct CausalScores {
  float scale;
  float cap;

  __device__ float operator()(float sum, int row, int column) const {
    return column > row ? -INFINITY : cap * tanhf(scale * sum / cap);
  }
};

using Queries = util::Tensor<__half, device::RowMajor>;
using Keys = util::Tensor<__half, device::ColumnMajor>;
using Scores = util::Tensor<float, device::RowMajor>;
using Gemm = device::Gemm<Queries::Matrix, Keys::Matrix, Scores::Matrix, device::Tile<128, 64>,
                          CausalScores>;

int main() try {
  constexpr int kTokens = 1000;
  constexpr int kFeatures = 100;
  Queries queries(kTokens, kFeatures);
  Keys keys(kFeatures, kTokens);
  Scores scores(kTokens, kTokens);
  util::fill_gaussian(queries.on_device(), /*mean=*/0, /*deviation=*/1, /*seed=*/1);
  util::fill_uniform(keys.on_device(), /*low=*/-1, /*high=*/1, /*seed=*/2);

  const CausalScores epilogue{.scale = 0.1F, .cap = 5};
  const Gemm gemm(queries.on_device(), keys.on_device(), scores.on_device(), epilogue);
  const device::Status status = gemm.run();
  if (!status.ok()) {
    std::cerr << "The GEMM did not run: " << status.reason << "\n";
    return 1;
  }

  Scores expected(kTokens, kTokens);
  util::reference_gemm(queries.on_device(), keys.on_device(), expected.on_device(), epilogue);
  const util::Comparison comparison = util::compare(scores.download(), expected.download(), 1e-4);
  std::cout << (comparison.ok() ? "The result matches the reference." : comparison.reason) << "\n";
  return comparison.ok() ? 0 : 1;
} catch (const std::exception& error) {
  std::cerr << error.what() << "\n";
  return 1;
}
