// The kernel for many small 16-bit matrices. Their rows are too short for coalesced accesses, but
// consecutive matrices are one long run of memory: a block loads such runs, multiplies from them,
// and stores its results as one.
#pragma once

#include "cutlass_ext/epilogue/light.cuh"
#include "cutlass_ext/gemm/batched/span.cuh"
#include "cutlass_ext/gemm/warp_tile.cuh"

namespace cutlass_ext::batched {

// A tile's rows of one operand. Rows past the edge repeat one inside it, and K past its end is
// zero.
template <int kRows>
class Reader {
 public:
  CUTLASS_EXT_DEVICE Reader(const OperandParams& operand, const Span& span, int batch, int row,
                            int extent)
      : operand_(operand),
        span_(span),
        last_row_(extent - row - 1),
        corner_(span.offset_of(batch * static_cast<int>(operand.view.inner_stride)) +
                row * row_bytes()) {}

  // 16 of K.
  CUTLASS_EXT_DEVICE Words<kRows> words(int first_k, int depth) const {
    if (operand_.read == Read::kAlongDepth) return matrices<false>(first_k, depth);
    if (operand_.read == Read::kAlongRows) return matrices<true>(first_k, depth);
    Words<kRows> result;
#pragma unroll
    for (int half = 0; half < 2; ++half) {
      // Predicated loads would each work out their address anew. These are all made, and the
      // permutation takes zeros in place of those past the end.
      const int k = first_k + 8 * half + lane_column();
      const int offsets[] = {min(k, depth - 1) * k_bytes(), min(k + 1, depth - 1) * k_bytes()};
      const uint32_t selector = k + 1 < depth ? 0x5410 : k < depth ? 0x2210 : 0x2222;
#pragma unroll
      for (int i = 0; i < kRows / 8; ++i) {
        const int line = corner_ + min(lane_row() + 8 * i, last_row_) * row_bytes();
        result.words[i][half] = __byte_perm(span_.plain_at(line + offsets[0]),
                                            span_.plain_at(line + offsets[1]), selector);
      }
    }
    return result;
  }

 private:
  CUTLASS_EXT_DEVICE int row_bytes() const {
    return static_cast<int>(operand_.view.row_stride) * kElementBytes;
  }
  CUTLASS_EXT_DEVICE int k_bytes() const {
    return static_cast<int>(operand_.view.column_stride) * kElementBytes;
  }

  template <bool kAlongRows>
  CUTLASS_EXT_DEVICE Words<kRows> matrices(int first_k, int depth) const {
    const int lane = arch::lane_index();
    const int k = first_k + lane / 8 % 2 * 8 + (kAlongRows ? lane % 8 : 0);
    Words<kRows> result;
#pragma unroll
    for (int i = 0; i < kRows / 8; i += 2) {
      const int row = min(8 * i + lane / 16 * 8 + (kAlongRows ? 0 : lane % 8),
                          kAlongRows ? last_row_ & -8 : last_row_);
      const int offset = k < depth ? corner_ + row * row_bytes() + k * k_bytes() : 0;
      arch::load_matrices<kAlongRows>(span_.at<char>(offset), result.words[i][0],
                                      result.words[i][1], result.words[i + 1][0],
                                      result.words[i + 1][1]);
    }
    return result;
  }

  const OperandParams& operand_;
  const Span& span_;
  int last_row_;
  int corner_;
};

// Puts the first `rows` x `columns` of a fragment into the result's image, whose rows are `n` long.
template <class Result, int kColumns>
CUTLASS_EXT_DEVICE void stage_results(const Fragment<float, kColumns>& results, const Span& span,
                                      bool has_pairs, int corner, int n, int rows, int columns) {
  const int own = span.offset_of(corner + lane_row() * n + lane_column());
  visit_either<true, false>(has_pairs, [&](auto pairs) {
#pragma unroll
    for (int i = 0; i < 2 * results.kGroups; ++i) {
      const int half = i % 2;
      const int room = 8 * half < rows - lane_row() ? columns - lane_column() - i / 2 * 8 : 0;
      const int offset = own + (8 * half * n + i / 2 * 8) * kElementBytes;
      const uint32_t bits =
          round_pair<Result>(results.at(half, i / 2, 0), results.at(half, i / 2, 1));
      if constexpr (pairs.value) {
        if (room > 0) *span.at<uint32_t>(offset) = bits;
      } else {
        if (room > 0) span.plain_at(offset) = static_cast<uint16_t>(bits);
        if (room > 1) span.plain_at(offset + kElementBytes) = static_cast<uint16_t>(bits >> 16);
      }
    }
  });
}

// A block's share, cut to the problem's edges.
struct Place {
  const Params& params;
  Origin origin;
  int batches;
  int rows;

  // Found again at each use, because the loop over tiles has no registers to keep it in.
  CUTLASS_EXT_DEVICE explicit Place(const Params& kernel_params)
      : params(kernel_params),
        origin(Origin::of(params.scheduler.coord(arch::unhoistable(static_cast<int>(blockIdx.x))),
                          params.share.rows, 0)) {
    origin.batch.inner *= params.share.batches;
    batches = min(params.inner_batches - origin.batch.inner, params.share.batches);
    rows = min(params.epilogue.m - origin.row, params.share.rows);
  }

  CUTLASS_EXT_DEVICE Span operand(char* shared, const OperandParams& operand, int first_row,
                                  int count) const {
    return {shared, operand.offset, operand.view.at<uint16_t>(origin.batch, first_row, 0),
            span_of(operand.view, batches, count, params.k), operand.read != Read::kElements};
  }

  CUTLASS_EXT_DEVICE Span result(char* shared) const {
    const EpilogueParams& terms = params.epilogue;
    const TensorView& view = terms.outputs[terms.kResult];
    return {shared, params.result_offset, view.at<uint16_t>(origin.batch, origin.row, 0),
            span_of(view, batches, rows, terms.n), terms.stores_pairs};
  }
};

template <class Config>
__global__ void __launch_bounds__(kMaxWarps* kWarpSize, kResidentWarps / kMaxWarps)
    gemm_kernel(const __grid_constant__ Params params) {
  using Result = typename Config::Floats::Default;
  extern __shared__ __align__(kLineBytes) char batched_shared[];
  char* const shared = arch::held_in_register(batched_shared);
  const EpilogueParams& terms = params.epilogue;
  const Place place(params);
  const int rows = place.rows;
  const Span a = place.operand(shared, params.a, place.origin.row, rows);
  const Span b = place.operand(shared, params.b, 0, terms.n);
  if (threadIdx.x == 0) *reinterpret_cast<uint4*>(shared) = {};
  arch::await_previous_kernel();
  a.start_loading();
  b.start_loading();
  arch::copy_async_commit();
  arch::copy_async_wait<0>();
  __syncthreads();

  const Span staged = place.result(shared);
  const int tiles = place.batches * params.tiles_down.value() * params.tiles_across.value();
#pragma unroll 1
  for (int tile = arch::warp_index(); tile < tiles;
       tile += static_cast<int>(blockDim.x / kWarpSize)) {
    const auto [tile_rows, across] = params.tiles_across.divide(tile);
    const auto [batch, down] = params.tiles_down.divide(tile_rows);
    const int row = down * Config::kTileM;
    const int column = across * Config::kTileN;
    if (row >= rows) continue;
    const Reader<Config::kTileM> a_rows(params.a, a, batch, row, rows);
    const Reader<Config::kTileN> b_rows(params.b, b, batch, column, terms.n);
    WarpTile<float, Config::kTileM, Config::kTileN> sums;
#pragma unroll 1
    for (int k = 0; k < params.k; k += 16)
      mma_step<Config::kArithmetic>(sums, a_rows.words(k, params.k), b_rows.words(k, params.k),
                                    DType{}, DType{});
    if (!terms.is_identity) {
      const BatchCoord first = Place(params).origin.batch;
      const AffineMap<Config, Config::kTileN> affine(
          terms, {terms, {{first.outer, first.inner + batch}, 0, column}});
#pragma unroll
      for (auto& slab : sums.slabs) slab = affine(slab, 0);
    }
#pragma unroll
    for (int slab = 0; slab < sums.kSlabs; ++slab) {
      const int first = row + slab * kFragmentRows;
      stage_results<Result>(sums.slabs[slab], staged, terms.stores_pairs,
                            (batch * terms.m + first) * terms.n + column, terms.n, rows - first,
                            terms.n - column);
    }
  }
  __syncthreads();
  Place(params).result(shared).store();
}

}  // namespace cutlass_ext::batched
