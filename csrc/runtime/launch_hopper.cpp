// Encodes the tensor maps and launches the Hopper kernel.
#include <bit>
#include <cmath>

#include "cutlass_ext/gemm/hopper/params.h"
#include "kernels/entries.h"
#include "runtime/launch.h"

namespace cutlass_ext::runtime {
namespace {

// The stages that a block prefetches while the previous kernel ends. One that starts late takes a
// single stage, and blocks that read the same rows take different ones, for this long.
constexpr int kEarlyKBlocks = 3;
constexpr double kLatePrefetchUs = 1;

// In the time that memory takes: how long before its last load a kernel admits the next one, and
// how much that one prefetches. It is a quarter of the operands, within these bounds.
constexpr double kAdmissionLeadUs = 1.8;
constexpr double kFewestEarlyUs = 1.5;
constexpr double kMostEarlyUs = 4;
// Quantised weights have short lines, whose prefetches would hold up the first loads.
constexpr double kWideningEarlyUs = 1.2;

// Fills in one operand's parameters and tensor maps.
class OperandEncoder {
 public:
  OperandEncoder(bool is_a, const MappedTensor& tensor, const Problem& problem, const Plan& plan,
                 hopper::OperandParams& operand, CUtensorMap* maps)
      : is_a_(is_a),
        tensor_(tensor),
        problem_(problem),
        plan_(plan),
        sharers_(is_a_ ? plan.cluster.n : plan.cluster.m),
        tile_rows_(is_a_ ? plan.shape().tile_m : plan.shape().tile_n),
        operand_(operand),
        maps_(maps) {}

  void encode(const Device& device) {
    operand_.stage = is_a_ ? plan_.a_stage : plan_.b_stage;
    operand_.stage_offset = is_a_ ? 0 : plan_.a_stage.bytes();
    operand_.slice_lines = operand_.stage.lines / sharers_;
    for (int sharer = 0; sharer < sharers_; ++sharer) {
      operand_.receivers |= 1 << (sharer * (is_a_ ? plan_.cluster.m : 1));
    }
    operand_.inner_step = tensor_.view.inner_stride != 0 ? 1 : 0;
    operand_.outer_step = tensor_.view.outer_stride != 0 ? 1 : 0;
    operand_.dtype = tensor_.view.dtype;
    choose_caching(device);

    operand_.depth = box_depth();
    if (operand_.stage.is_phased) map_phases();
    const int rows = is_a_ ? problem_.m : problem_.n;
    const int step = is_a_ ? tile_rows_ : plan_.column_step();
    operand_.edge_row = rows < tile_rows_ ? 0 : round_up(rows - tile_rows_ + 1, step);
    if (rows >= tile_rows_) operand_.whole = boxes_for(tile_rows_, hopper::kWholeTileMap);
    if (rows > operand_.edge_row)
      operand_.edge = boxes_for(rows - operand_.edge_row, hopper::kEdgeTileMap);
  }

 private:
  int element_bytes() const { return size_of(tensor_.view.dtype); }
  int in_chunks(int elements) const { return round_up(elements, kChunkBytes / element_bytes()); }

  int box_depth() const {
    const hopper::StageLayout& stage = operand_.stage;
    if (stage.is_phased) return hopper::kFloatsPerLine;  // TMA fills what lies past K with zeros.
    const bool along_depth = stage.major == Major::kDepth;
    const int full_depth = along_depth ? stage.line_elements : stage.lines;
    if (!is_a_ && plan_.shape().reads_planes()) return full_depth;
    return std::min(along_depth ? in_chunks(problem_.k) : problem_.k, full_depth);
  }

  void choose_caching(const Device& device) {
    const bool is_read_once = (is_a_ ? plan_.grid.columns : plan_.grid.rows) == 1;
    if (is_read_once && tensor_.rows * tensor_.columns * element_bytes() > device.l2_bytes / 8) {
      operand_.policy = hopper::kEvictFirst;
    }
    const bool starts_early = plan_.starts_early(device.sms);
    operand_.early_k_blocks = starts_early ? kEarlyKBlocks : 1;
    if (!starts_early && !is_read_once) share_prefetches(device);
    if (is_read_once && is_a_ && plan_.shape().is_widening()) {
      operand_.early_k_blocks = static_cast<int>(std::lround(
          kWideningEarlyUs * device.memory_bytes_per_us / plan_.blocks / operand_.stage.bytes()));
    } else if (is_read_once && plan_.bridges_gap(device.sms)) {
      const double bytes = (1.0 * problem_.m + problem_.n) * problem_.k *
                           static_cast<double>(problem_.batches()) * element_bytes();
      const double early_bytes = std::clamp(bytes / 4, kFewestEarlyUs * device.memory_bytes_per_us,
                                            kMostEarlyUs * device.memory_bytes_per_us);
      operand_.early_k_blocks = static_cast<int>(std::min(early_bytes / bytes, 1.0) *
                                                 plan_.grid.k_blocks / plan_.pieces_of_k());
    }
  }

  void share_prefetches(const Device& device) {
    const double wave_rows =
        std::min((1.0 * problem_.m + problem_.n) * static_cast<double>(problem_.batches()) *
                     plan_.pieces_of_k(),
                 1.0 * plan_.blocks * (plan_.shape().tile_m + plan_.shape().tile_n));
    const int k_blocks = std::min(
        static_cast<int>(kLatePrefetchUs * device.memory_bytes_per_us / wave_rows / kLineBytes),
        plan_.grid.k_blocks / plan_.pieces_of_k());
    const int runs = std::clamp(k_blocks, 1, is_a_ ? plan_.grid.columns : plan_.grid.rows);
    operand_.early_run_mask = static_cast<int>(std::bit_floor(static_cast<unsigned>(runs))) - 1;
  }

  void map_phases() {
    using hopper::kPhases;
    const auto address = reinterpret_cast<uintptr_t>(tensor_.view.data);
    operand_.phases = {static_cast<int>(address % kChunkBytes) / element_bytes(),
                       static_cast<int>(tensor_.view.row_stride % kPhases)};
    const int line_bytes = operand_.stage.line_bytes;
    for (int phase = 0; phase < kPhases; ++phase) {
      const int lead = operand_.phases.lead(phase);
      MappedTensor lines = tensor_;
      lines.view.column_stride = 1;  // A line of one element has a stride of 0.
      lines.view = lines.view.starting_at({}, phase, -lead);
      lines.view.row_stride *= kPhases;
      lines.rows = ceil_div(tensor_.rows - phase, kPhases);
      lines.columns += lead;
      maps_[phase] =
          make_tensor_map(lines, {operand_.slice_lines, line_bytes / element_bytes(), line_bytes});
      operand_.used_maps |= 1 << phase;
    }
  }

  hopper::TileBoxes boxes_for(int rows, int last_map) {
    if (operand_.stage.is_phased) return {hopper::kPhases, 0, operand_.stage.bytes(), true};
    if (operand_.stage.major == Major::kDepth) {
      const bool is_sliced = rows == tile_rows_;
      add_map(last_map, is_sliced ? operand_.slice_lines : rows, operand_.depth);
      const int count = operand_.stage.boxes;
      return {count, last_map, count * rows * operand_.depth * element_bytes(), is_sliced};
    }
    const int line = operand_.stage.line_elements;
    const int count = ceil_div(rows, line);
    const int last_width = in_chunks(rows) - (count - 1) * line;
    if (last_width == line) last_map = hopper::kFullBoxMap;
    if (count > 1) add_map(hopper::kFullBoxMap, operand_.depth / sharers_, line);
    add_map(last_map, operand_.depth / sharers_, last_width);
    return {count, last_map, in_chunks(rows) * operand_.depth * element_bytes(), true};
  }

  void add_map(int index, int lines, int width) {
    if ((operand_.used_maps >> index & 1) != 0) return;
    operand_.used_maps |= 1 << index;
    maps_[index] = make_tensor_map(tensor_, {lines, width, operand_.stage.line_bytes},
                                   plan_.shape().arithmetic == Arithmetic::kTf32);
  }

  bool is_a_;
  const MappedTensor& tensor_;
  const Problem& problem_;
  const Plan& plan_;
  int sharers_;
  int tile_rows_;
  hopper::OperandParams& operand_;
  CUtensorMap* maps_;
};

void encode(const Launch& launch, const MappedTensor& a, const MappedTensor& b,
            hopper::Params& params) {
  const auto& [problem, plan, epilogue, partials, queue] = launch;
  OperandEncoder(true, a, problem, plan, params.operands[0], params.operand_maps[0])
      .encode(queue.device());
  OperandEncoder(false, b, problem, plan, params.operands[1], params.operand_maps[1])
      .encode(queue.device());
  const int panel_row_bytes = plan.shared.panel_bytes / kFragmentRows;
  for (const int output : {EpilogueParams::kPreactivation, EpilogueParams::kResult}) {
    const TensorView& view = epilogue.outputs[output];
    if (plan.store != Store::kTma || !view) continue;
    MappedTensor result{view, problem.m, problem.n, problem.outer_batches, problem.inner_batches};
    Box panel{kFragmentRows, panel_row_bytes / size_of(view.dtype), panel_row_bytes};
    if (plan.shape().is_widening()) {
      result = {view.transposed(), problem.n, problem.m, problem.outer_batches,
                problem.inner_batches};
      panel = {panel.columns, kFragmentRows, kFragmentRows * size_of(view.dtype)};
    }
    params.output_maps[output] = make_tensor_map(result, panel);
  }
  params.cluster = plan.cluster;
  params.parts = FastDivisor(plan.cluster.k);
  params.shared = plan.shared;
  params.scheduler = {plan.grid, plan.order};
  params.stores_by_tma = plan.store == Store::kTma;
  params.column_step = plan.column_step();
  params.finishes_lightly = plan.finishes_lightly(epilogue);
  params.clears_stages = plan.clears_stages(problem);
  params.last_step = std::min((problem.k - 1) / plan.step_depth(), hopper::kLineSteps - 1);
  params.admission_lead =
      plan.bridges_gap(queue.device().sms)
          ? 1 + static_cast<int>(kAdmissionLeadUs * queue.device().memory_bytes_per_us /
                                 plan.blocks / plan.shared.stage_bytes)
          : 0;
  params.stagger = plan.stagger();
  params.partials = partials;
  params.epilogue = epilogue;
}

void enqueue(const Launch& launch, const void* params) {
  const Plan& plan = launch.plan;
  const dim3 cluster(plan.cluster.tiles(), plan.cluster.k);
  launch.queue.launch(kernels::gemm_entry(plan.kernel),
                      {dim3(cluster.x, cluster.y, plan.blocks / plan.cluster.blocks()),
                       plan.shape().hopper_threads(), plan.shared.bytes(), cluster},
                      params);
}

// `words` has a line for each stage, or group, of K.
void encode_side(const Launch& launch, const MappedTensor& words, hopper::SideParams& params) {
  params.side_offset = launch.plan.a_stage.bytes() + launch.plan.b_stage.bytes();
  params.side_bytes = launch.plan.side_bytes(launch.problem);
  params.side_map =
      make_tensor_map(words, {1, params.side_bytes / size_of(words.view.dtype), kChunkBytes});
}

void launch_widening(const Launch& launch, const MappedTensor& a, const MappedTensor& b) {
  const Problem& problem = launch.problem;
  hopper::SideParams params{};
  encode(launch, a, b, params);
  if (problem.groups)
    encode_side(launch,
                {problem.groups.transposed(), ceil_div(problem.k, kGroupDepth), problem.m, 1, 1},
                params);
  enqueue(launch, &params);
}

void launch_gated(const Launch& launch, const MappedTensor& a, const MappedTensor& b) {
  const auto& [problem, plan, epilogue, partials, queue] = launch;
  const Gate& gate = problem.gate;
  hopper::GatedParams params{};
  encode(launch, a, b, params);
  params.gate = gate;
  const int mask_words = gate.mask.blocks_across * (ReluMask::kBlockBytes / size_of(DType::kInt32));
  encode_side(
      launch,
      {{gate.mask.data, mask_words, 1, 0, 0, DType::kInt32}, plan.grid.k_blocks, mask_words, 1, 1},
      params);
  params.k = problem.k;
  void* pieces = static_cast<char*>(partials) + plan.partial_bytes();
  if (plan.row_sum_bytes > 0) params.gate.row_sums = {pieces, 1, problem.m};
  enqueue(launch, &params);
  if (plan.row_sum_bytes > 0) {
    launch_column_sums(pieces, plan.pieces_of_k(), problem.m, gate.row_sums.data,
                       gate.row_sums.dtype, queue);
  }
}

}  // namespace

void launch_hopper(const Launch& launch, const MappedTensor& a, const MappedTensor& b) {
  if (launch.plan.shape().is_gated()) return launch_gated(launch, a, b);
  if (launch.plan.shape().is_widening()) return launch_widening(launch, a, b);
  hopper::Params params{};
  encode(launch, a, b, params);
  enqueue(launch, &params);
}

}  // namespace cutlass_ext::runtime
