// Every matrix kernel that the library holds. Adding a line adds a kernel, its test and its place
// in the planner.
#pragma once

#include <array>
#include <cstddef>
#include <string>

#include "cutlass_ext/gemm/kernel_shape.h"

namespace cutlass_ext::kernels {

namespace detail {

template <class... Arithmetics>
constexpr unsigned set_of(Arithmetics... members) {
  return ((1U << static_cast<unsigned>(members)) | ...);
}

struct Row {
  Schedule schedule;
  int tile_m;
  int tile_n;
  unsigned arithmetics;
  Feed feed = Feed::kPlain;
};

inline constexpr unsigned kHalf = set_of(Arithmetic::kFloat16, Arithmetic::kBFloat16);
inline constexpr unsigned kFloat32 = set_of(Arithmetic::kFloat32);
inline constexpr unsigned kTf32 = set_of(Arithmetic::kTf32);
inline constexpr unsigned kInt8 = set_of(Arithmetic::kInt8);
inline constexpr unsigned kInt8Wide = set_of(Arithmetic::kInt8Wide);
inline constexpr unsigned kFp8 = set_of(Arithmetic::kFp8);
inline constexpr unsigned kFloat64 = set_of(Arithmetic::kFloat64);
inline constexpr unsigned kBinary = set_of(Arithmetic::kBinary);
inline constexpr unsigned kAll = kHalf | kFloat32 | kTf32 | kInt8 | kFp8;

inline constexpr Row kRows[] = {
    {Schedule::kCooperative, 192, 192, kHalf},
    {Schedule::kCooperative, 192, 128, kHalf},
    {Schedule::kCooperative, 128, 256, kHalf | kTf32 | kInt8 | kFp8},
    {Schedule::kCooperative, 128, 224, kHalf},
    {Schedule::kCooperative, 128, 192, kHalf | kInt8 | kFp8},
    {Schedule::kCooperative, 128, 160, kHalf},
    {Schedule::kCooperative, 128, 128, kAll},
    {Schedule::kCooperative, 128, 96, kHalf | kFloat32},
    {Schedule::kCooperative, 128, 64, kAll},
    {Schedule::kPingpong, 128, 160, kHalf},
    {Schedule::kPingpong, 128, 128, kHalf | kTf32 | kInt8 | kBinary},
    {Schedule::kPingpong, 64, 256, kHalf},
    {Schedule::kSolo, 64, 128, kHalf | kInt8},
    {Schedule::kSolo, 64, 96, kHalf},
    {Schedule::kSolo, 64, 64, (kAll & ~kFloat32) | kBinary},
    {Schedule::kSolo, 64, 32, kHalf | kInt8 | kFp8},
    {Schedule::kSolo, 64, 16, kHalf},
    {Schedule::kCooperative, 128, 256, kHalf, Feed::kGated},
    {Schedule::kCooperative, 128, 192, kHalf, Feed::kGated},
    {Schedule::kCooperative, 128, 160, kHalf, Feed::kGated},
    {Schedule::kCooperative, 128, 128, kHalf, Feed::kGated},
    {Schedule::kSolo, 64, 128, kHalf, Feed::kGated},
    {Schedule::kCooperative, 128, 128, kFloat32, Feed::kSplitting},
    {Schedule::kCooperative, 128, 64, kFloat32, Feed::kSplitting},
    {Schedule::kCooperative, 128, 32, kFloat32, Feed::kSplitting},
    {Schedule::kSolo, 64, 32, kFloat32, Feed::kSplitting},
    {Schedule::kSolo, 64, 16, kFloat32, Feed::kSplitting},
    {Schedule::kCooperative, 192, 128, kHalf, Feed::kWidening},
    {Schedule::kCooperative, 192, 64, kHalf, Feed::kWidening},
    {Schedule::kCooperative, 128, 256, kHalf, Feed::kWidening},
    {Schedule::kCooperative, 128, 224, kHalf, Feed::kWidening},
    {Schedule::kCooperative, 128, 192, kHalf, Feed::kWidening},
    {Schedule::kCooperative, 128, 160, kHalf, Feed::kWidening},
    {Schedule::kCooperative, 128, 128, kHalf, Feed::kWidening},
    {Schedule::kCooperative, 128, 96, kHalf, Feed::kWidening},
    {Schedule::kCooperative, 128, 64, kHalf, Feed::kWidening},
    {Schedule::kCooperative, 128, 16, kHalf, Feed::kWidening},
    {Schedule::kSolo, 64, 64, kHalf, Feed::kWidening},
    {Schedule::kSolo, 64, 32, kHalf, Feed::kWidening},
    {Schedule::kSolo, 64, 16, kHalf, Feed::kWidening},
    {Schedule::kCooperative, 128, 256, kFp8, Feed::kTruncating},
    {Schedule::kPingpong, 128, 128, kFp8, Feed::kTruncating},
    {Schedule::kTiled, 128, 256, kHalf | kInt8},
    {Schedule::kTiled, 128, 128, kHalf | kFloat32 | kTf32 | kFloat64},
    {Schedule::kTiled, 128, 64, kHalf | kInt8 | kFp8 | kBinary},
    {Schedule::kTiled, 128, 32, kHalf},
    {Schedule::kTiled, 64, 64, kFloat32 | kFloat64},
    {Schedule::kTiled, 64, 32, kHalf},
    {Schedule::kTiled, 128, 128, kFloat32, Feed::kSplitting},
    {Schedule::kTiled, 128, 32, kFloat32, Feed::kSplitting},
    {Schedule::kTiled, 128, 16, kFloat32, Feed::kSplitting},
    {Schedule::kStreaming, 32, 32, kHalf, Feed::kWidening},
    {Schedule::kStreaming, 32, 8, kHalf, Feed::kWidening},
    {Schedule::kDirect, 64, 32, kHalf | kInt8},
    {Schedule::kDirect, 64, 8, kInt8},
    {Schedule::kDirect, 32, 32, kAll | kInt8Wide | kBinary},
    {Schedule::kDirect, 32, 8, kHalf | kFloat32 | kInt8 | kFloat64},
    {Schedule::kDirect, 16, 16, kAll | kFloat64},
    {Schedule::kBatched, 32, 32, kHalf},
    {Schedule::kBatched, 16, 32, kHalf},
    {Schedule::kBatched, 16, 16, kHalf},
    {Schedule::kShallow, 16, 64, kHalf | kFloat32},
    {Schedule::kShallow, 16, 32, kHalf | kFloat32},
    {Schedule::kShallow, 16, 16, kHalf | kFloat32},
    {Schedule::kThin, 32, 4, kHalf | kFloat32 | kTf32},
    {Schedule::kThin, 4, 4, kHalf | kFloat32 | kTf32},
    {Schedule::kThin, 1, 4, kHalf | kFloat32 | kTf32},
};

template <class Body>
constexpr void for_each_shape(Body body) {
  for (unsigned bit = 0; bit <= static_cast<unsigned>(Arithmetic::kBinary); ++bit) {
    for (const Row& row : kRows) {
      if ((row.arithmetics >> bit & 1U) == 0) continue;
      body(KernelShape{static_cast<Arithmetic>(bit), row.schedule, row.tile_m, row.tile_n,
                       row.feed});
    }
  }
}

constexpr size_t count_shapes() {
  size_t count = 0;
  for_each_shape([&](const KernelShape&) { ++count; });
  return count;
}

}  // namespace detail

inline constexpr auto kTable = [] {
  std::array<KernelShape, detail::count_shapes()> table{};
  size_t count = 0;
  detail::for_each_shape([&](const KernelShape& shape) { table.at(count++) = shape; });
  return table;
}();

// For example "hopper_bf16_pingpong_128x128".
inline std::string name_of(const KernelShape& shape) {
  constexpr std::array kArithmetics{"f16",      "bf16", "f32", "tf32",  "int8",
                                    "int8wide", "fp8",  "f64", "binary"};
  constexpr std::array kFamilies{"thin_",   "shallow_",   "batched_",
                                 "direct_", "streaming_", "tiled_"};
  constexpr std::array kSchedules{"", "", "", "", "", "", "", "pingpong_", "solo_"};
  constexpr std::array kFeeds{"", "gated_", "splitting_", "widening_", "truncating_"};
  return std::string(shape.is_hopper() ? "hopper_"
                                       : kFamilies.at(static_cast<size_t>(shape.schedule))) +
         kArithmetics.at(static_cast<size_t>(shape.arithmetic)) + "_" +
         kSchedules.at(static_cast<size_t>(shape.schedule)) +
         kFeeds.at(static_cast<size_t>(shape.feed)) + std::to_string(shape.tile_m) + "x" +
         std::to_string(shape.tile_n);
}

}  // namespace cutlass_ext::kernels
