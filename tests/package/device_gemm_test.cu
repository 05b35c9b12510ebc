// Tests device::Gemm and the utilities. Without a GPU, only what runs on the host.
#include <cutlass_ext/device/gemm.cuh>
#include <cutlass_ext/util.cuh>

#include <array>
#include <iostream>
#include <vector>

namespace {

using namespace cutlass_ext;
using namespace cutlass_ext::device;
using util::Tensor;

template <class T>
using Rows = Matrix<T, RowMajor>;
template <class T>
using Columns = Matrix<T, ColumnMajor>;
template <class T, int kGroup>
using Groups = Matrix<T, ColumnMajorInterleaved<kGroup>>;
template <class View>
using TensorOf = Tensor<typename View::Element, typename View::Layout>;

// Each kernel takes seconds to compile, so these few cover the types and layouts between them.
using HalfLinear = LinearCombination<Columns<const __half>>;
using HalfGemm =
    Gemm<Rows<const __half>, Columns<const __half>, Columns<__half>, Tile<128, 64>, HalfLinear>;
using Int8Gemm = Gemm<Columns<int8_t>, Groups<int8_t, 32>, Rows<int32_t>, Tile<128, 32>>;
using FloatClamped = Clamped<LinearCombination<Rows<float>>>;
using FloatGemm = Gemm<Columns<float>, Rows<float>, Groups<float, 4>, Tile<32, 32>, FloatClamped>;
using GroupedRelu = Activated<Relu, LinearCombination<Groups<float, 4>>>;

static_assert(is_valid_tile(Arithmetic::kFloat16, 128, 256));
static_assert(is_valid_tile(Arithmetic::kFloat32, 64, 128));
static_assert(!is_valid_tile(Arithmetic::kFloat16, 32, 32));
static_assert(!is_valid_tile(Arithmetic::kFloat16, 96, 64));
static_assert(!is_valid_tile(Arithmetic::kFloat16, 256, 128));
static_assert(!is_valid_tile(Arithmetic::kFloat32, 32, 256));
static_assert(RowMajor::offset(2, 3, 10) == 23);
static_assert(ColumnMajor::offset(2, 3, 10) == 32);
static_assert(ColumnMajorInterleaved<4>::offset(2, 7, 100) == 111);
static_assert(ColumnMajorInterleaved<4>::lines(3, 9) == 3);

int failures = 0;

void expect(bool condition, const std::string& what) {
  if (condition) return;
  ++failures;
  std::cout << "FAILED: " << what << std::endl;
}

template <class Outcome>
void expect_ok(const Outcome& outcome, const std::string& what) {
  expect(outcome.ok(), what + ": " + outcome.reason);
}

void expect_refusal(const Status& status, const std::string& words,
                    Status::Code code = Status::kInvalidProblem) {
  expect(status.code == code && status.reason.find(words) != std::string::npos,
         "expected '" + words + "', got '" + status.reason + "'");
}

// Nothing here may reach a kernel, so the addresses are made up.
template <class T>
T* address(uintptr_t value) {
  return reinterpret_cast<T*>(value);
}

void test_refusals() {
  const Rows<__half> a{address<__half>(1024), 4, 6};
  const Columns<__half> b{address<__half>(2048), 6, 5};
  const Columns<__half> out{address<__half>(4096), 4, 5};
  expect_refusal(HalfGemm(a, {b.data, 7, 5}, out).check(), "b is 7 x 5, expected 6 x 5");
  expect_refusal(HalfGemm(a, b, {out.data, 5, 4}).run(), "out is 5 x 4, expected 4 x 5");
  expect_refusal(HalfGemm({a.data, -4, 6}, b, out).run(), "a is -4 x 6, expected sizes from 0");
  expect_refusal(HalfGemm({a.data, INT32_MAX, 6}, b, out).run(), "expected sizes from 0");
  expect_refusal(HalfGemm({nullptr, 4, 6}, b, out).run(), "a is null");
  expect_refusal(HalfGemm({address<__half>(1025), 4, 6}, b, out).run(), "a is not aligned");
  expect_refusal(HalfGemm({a.data, 4, 6, 5}, b, out).run(), "stride 5, expected at least 6");
  expect_refusal(HalfGemm(a, b, {a.data, 4, 5}).run(), "out overlaps");
  expect_refusal(HalfGemm(a, b, out, {1, 1, {}}).run(), "c is 0 x 0, expected 4 x 5");
  expect_refusal(
      HalfGemm({a.data, kMaxExtent, 6}, {b.data, 6, kMaxExtent}, {out.data, kMaxExtent, kMaxExtent})
          .run(),
      "more tiles");
  expect_refusal(FloatClamped{2, 1, {}}.check(4, 5), "low <= high");
  expect_refusal(FloatClamped{1, 2, {1, 1, {}}}.check(4, 5), "c is 0 x 0");
  expect_refusal(GroupedRelu{{1, 1, {address<float>(1024), 4, 5, 15}}}.check(4, 5), "at least 16");
  expect(HalfGemm(a, b, out).workspace_bytes() == 0, "16-bit operands are read in place");
  expect_ok(HalfGemm({nullptr, 0, 6}, b, {nullptr, 0, 5}).run(), "an empty result");

  const auto int8_gemm = [](int k) {
    return Int8Gemm({address<int8_t>(1024), 4, k}, {address<int8_t>(2048), k, 5},
                    {address<int32_t>(4096), 4, 5});
  };
  expect_refusal(int8_gemm(1 << 17).check(), "overflow beyond 131071");
  const Int8Gemm copying = int8_gemm(6);
  const size_t bytes = copying.workspace_bytes();
  expect_refusal(copying.run(), "has 0 bytes", Status::kInvalidWorkspace);
  expect_refusal(copying.run({address<char>(8192), bytes - 1}), "expected " + std::to_string(bytes),
                 Status::kInvalidWorkspace);
  expect_refusal(copying.run({address<char>(8200), bytes}), "aligned", Status::kInvalidWorkspace);
}

void test_shared_memory() {
  const auto fit = [](int columns, const SharedMemory& memory) {
    const tiled::Geometry geometry{{Arithmetic::kFloat16, Schedule::kTiled, 128, columns}};
    return Staging{}.fit(geometry, geometry.stage_bytes(Major::kDepth, Major::kDepth), memory);
  };
  const SharedMemory turing{64 << 10, 64 << 10, 0};
  expect_ok(fit(64, turing), "128 x 64 in 64 KB");
  expect_refusal(fit(256, turing), "gives a block 65536", Status::kTileTooLarge);
  expect_ok(fit(256, {228 << 10, 227 << 10, 1 << 10}), "128 x 256 in 227 KB");
}

void test_comparison() {
  const auto agree = [](float actual, float expected) {
    return util::compare(Rows<float>{&actual, 1, 1}, Rows<float>{&expected, 1, 1}, 0.01).ok();
  };
  expect(agree(100.5F, 100) && agree(0.005F, 0) && agree(INFINITY, INFINITY), "close values");
  expect(!agree(102, 100) && !agree(1, INFINITY) && !agree(NAN, 1) && !agree(NAN, NAN),
         "distant values");
  float by_rows[] = {1, 2, 3, 4, 5, 6};
  int by_columns[] = {1, 4, 2, 5, 3, 7};
  const auto reason = [&](int rows, int columns) {
    return util::compare(Rows<float>{by_rows, 2, 3}, Columns<int>{by_columns, rows, columns}, 0)
        .reason;
  };
  expect(reason(2, 3) == "(1, 2) is 6, expected 7; elements that differ: 1", reason(2, 3));
  expect(reason(3, 2) == "the shapes differ", reason(3, 2));
}

// Works out the expected values on the host, which shares no code with what is tested.
template <class View, class Function>
void expect_values(const View& actual, Function function, const std::string& what) {
  std::vector<double> values;
  for (int row = 0; row < actual.rows; ++row) {
    for (int column = 0; column < actual.columns; ++column) values.push_back(function(row, column));
  }
  expect_ok(util::compare(actual, Rows<double>{values.data(), actual.rows, actual.columns}, 0),
            what);
}

void test_fills() {
  constexpr int kSide = 200;
  Tensor<float, RowMajor> rows(kSide, kSide, 3);
  const auto expect_moments = [&](double mean, double variance, const char* what) {
    const auto values = rows.download();
    double sum = 0;
    double squares = 0;
    for (int i = 0; i < kSide * kSide; ++i) {
      const double distance = values(i / kSide, i % kSide) - mean;
      sum += distance / (kSide * kSide);
      squares += distance * distance / (kSide * kSide);
    }
    expect(std::abs(sum) < 0.05 && std::abs(squares / variance - 1) < 0.05, what);
  };
  util::fill_gaussian(rows.on_device(), 5, 2, 1);
  expect_moments(5, 4, "the Gaussian fill");
  util::fill_uniform(rows.on_device(), 1, 7, 1);
  expect_moments(4, 3, "the uniform fill");

  Tensor<float, ColumnMajor> columns(kSide, kSide);
  for (const int seed : {1, 2}) {
    util::fill_uniform(columns.on_device(), 1, 7, seed);
    expect(util::compare(rows.download(), columns.download(), 0).ok() == (seed == 1),
           "the seed decides the values, and the layout does not");
  }

  Tensor<int8_t, RowMajor> bytes(9, 8);
  util::fill_linear(bytes.on_device(), -200, 50, 0.5);
  expect_values(
      bytes.download(),
      [](int row, int column) {
        return std::clamp(std::rint(-200 + 50 * row + 0.5 * column), -128.0, 127.0);
      },
      "the linear fill rounds to even and saturates");
}

// The reference calls the same functors as the GEMM, so both meet known values here.
void test_known_values() {
  constexpr int kM = 37;
  constexpr int kN = 43;
  Tensor<float, ColumnMajor> a(kM, kM);
  Tensor<float, RowMajor> b(kM, kN);
  Tensor<float, RowMajor> c(kM, kN);
  Tensor<float, ColumnMajorInterleaved<4>> out(kM, kN);
  util::fill_diagonal(a.on_device(), 2);
  util::fill_linear(b.on_device(), 1, 1, -1);
  c.download()(3, 4) = 6;
  c.upload();
  const auto sum = [](int row, int column) { return 2.0 * (1 + row - column); };

  util::reference_gemm(a.on_device(), b.on_device(), out.on_device(), Activated<Relu>{});
  expect_values(
      out.download(), [&](int row, int column) { return std::max(sum(row, column), 0.0); },
      "the reference with ReLU");

  cudaStream_t stream = nullptr;
  expect_ok(Status::of(cudaStreamCreate(&stream), "create a stream"), "a stream");
  const FloatGemm gemm(a.on_device(), b.on_device(), out.on_device(),
                       {-20, 30, {3, 0.5F, c.on_device()}});
  expect_ok(gemm.run({}, stream), "the clamped GEMM");
  expect_values(
      out.download(),
      [&](int row, int column) {
        return std::clamp(3 * sum(row, column) + (row == 3 && column == 4 ? 3 : 0), -20.0, 30.0);
      },
      "the clamped GEMM");
  cudaStreamDestroy(stream);
}

// The whole of a matrix's memory, padding included.
template <class T, class Layout>
Rows<T> storage_of(const Matrix<T, Layout>& matrix) {
  return {matrix.data, static_cast<int>(Layout::lines(matrix.rows, matrix.columns)),
          static_cast<int>(matrix.stride)};
}

// The padding keeps `filler` in each of its bytes.
template <class View>
TensorOf<View> random_tensor(int rows, int columns, int padding, int seed, int filler) {
  using Element = typename View::Element;
  TensorOf<View> tensor(rows, columns, padding);
  const auto storage = storage_of(tensor.on_device());
  if (!storage.empty())
    cudaMemset(storage.data, filler, storage.rows * storage.stride * sizeof(Element));
  const double most = std::is_integral_v<Element> ? 127 : 1;
  util::fill_uniform(tensor.on_device(), -most, most, seed);
  return tensor;
}

// Whole, ragged and empty sizes, more stages than fit at once, and more than a band of tiles.
constexpr std::array<int, 3> kSizes[] = {
    {256, 128, 256}, {1, 1, 1},       {131, 77, 203}, {1, 300, 45}, {70, 1, 129}, {33, 35, 1},
    {40, 50, 1100},  {1700, 130, 24}, {0, 5, 7},      {5, 0, 7},    {45, 37, 0}};

// `make_epilogue` is given a random `C`, and the result as it is before the GEMM.
template <class A, class B, class Out, class TileShape, class C, Arithmetic... kArithmetic,
          class MakeEpilogue>
void test_products(const std::string& name, double tolerance, MakeEpilogue make_epilogue) {
  constexpr int kNan = 0xFF;  // In every floating-point type, so a stray read spoils the result.
  constexpr int kSmall = 0x11;
  for (const auto& [m, n, k] : kSizes) {
    for (const int padding : {0, 3}) {
      const std::string what = name + " " + std::to_string(m) + " x " + std::to_string(n) + " x " +
                               std::to_string(k) + ", padding " + std::to_string(padding);
      auto a = random_tensor<A>(m, k, padding, 1, kNan);
      auto b = random_tensor<B>(k, n, padding, 2, kNan);
      auto c = random_tensor<C>(m, n, padding, 3, kNan);
      auto out = random_tensor<Out>(m, n, padding, 4, kSmall);
      auto expected = random_tensor<Out>(m, n, padding, 4, kSmall);
      util::reference_gemm(a.on_device(), b.on_device(), expected.on_device(),
                           make_epilogue(c.on_device(), expected.on_device()));

      auto epilogue = make_epilogue(c.on_device(), out.on_device());
      const Gemm<A, B, Out, TileShape, decltype(epilogue), kArithmetic...> gemm(
          a.on_device(), b.on_device(), out.on_device(), epilogue);
      thrust::device_vector<char> workspace(gemm.workspace_bytes(), static_cast<char>(kNan));
      expect_ok(gemm.check(), what);
      expect_ok(gemm.run({thrust::raw_pointer_cast(workspace.data()), workspace.size()}), what);
      expect_ok(Status::of(cudaDeviceSynchronize(), "finish"), what);
      expect_ok(
          util::compare(storage_of(out.download()), storage_of(expected.download()), tolerance),
          what);
    }
  }
}

struct AddsPosition {
  float step;

  __device__ float operator()(float sum, int row, int column) const {
    return sum + step * static_cast<float>(row % 7 - 2 * (column % 5));
  }
};

void test_types_and_layouts() {
  using BFloat16 = __nv_bfloat16;
  test_products<Rows<const __half>, Columns<const __half>, Columns<__half>, Tile<128, 64>,
                Rows<float>>("float16, adding to the result", 2e-3, [](auto, auto out) {
    return HalfLinear{0.5F, 2, out};
  });
  test_products<Columns<BFloat16>, Groups<BFloat16, 8>, Rows<float>, Tile<64, 32>,
                Groups<float, 4>>("bfloat16", 1e-3, [](auto c, auto) {
    return GroupedRelu{{1, -1, c}};
  });
  test_products<Columns<float>, Rows<float>, Groups<float, 4>, Tile<32, 32>, Rows<float>>(
      "float32", 1e-4, [](auto c, auto) {
        return FloatClamped{-8, 9, {1, 3, c}};
      });
  test_products<Groups<float, 4>, Rows<float>, Rows<float>, Tile<64, 64>, Rows<float>,
                Arithmetic::kTf32>("TF32", 3e-2, [](auto, auto) { return AddsPosition{1}; });
  test_products<Columns<double>, Columns<double>, Rows<double>, Tile<64, 64>, Rows<double>>(
      "float64", 1e-12, [](auto c, auto) {
        return Activated<Relu, LinearCombination<Rows<double>, double>>{{1, 2, c}};
      });
  test_products<Columns<int8_t>, Groups<int8_t, 32>, Rows<int32_t>, Tile<128, 32>, Rows<float>>(
      "int8", 0, [](auto, auto) { return Identity{}; });
  test_products<Rows<__nv_fp8_e4m3>, Rows<__nv_fp8_e5m2>, Columns<BFloat16>, Tile<64, 64>,
                Rows<float>>("fp8", 1e-2, [](auto, auto) { return AddsPosition{0.5F}; });
}

void test_without_device() {
  const HalfGemm gemm({}, {}, {});
  expect_ok(gemm.check(), "an empty problem needs no device");
  expect_refusal(HalfGemm({nullptr, 1, 0}, {nullptr, 0, 1}, {address<__half>(1024), 1, 1}).check(),
                 "cannot query the device", Status::kCudaError);
}

}  // namespace

int main() {
  test_refusals();
  test_shared_memory();
  test_comparison();
  if (int devices = 0; cudaGetDeviceCount(&devices) == cudaSuccess && devices > 0) {
    test_fills();
    test_known_values();
    test_types_and_layouts();
  } else {
    test_without_device();
    std::cout << "There is no GPU, so the tests on the device were skipped.\n";
  }
  std::cout << failures << " checks failed.\n";
  return failures == 0 ? 0 : 1;
}
