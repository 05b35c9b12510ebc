// Repacks operands as planned, encodes the tensor maps and launches the Hopper kernel.
#include "cutlass_ext/gemm/hopper/params.h"
#include "kernels/entries.h"
#include "runtime/knob.h"
#include "runtime/launch.h"

namespace cutlass_ext::runtime {
namespace {

// The operand's lines where the kernel will read them. Sets up `job` if that is a copy.
MappedTensor locate(const Operand& operand, const OperandPlan& plan, const Problem& problem,
                    void* scratch, repack::Job& job) {
  MappedTensor tensor{operand.lines(plan.major), operand.line_count(plan.major),
                      operand.line_length(plan.major), problem.outer_batches,
                      problem.inner_batches};
  if (plan.repack != Repack::kNo) {
    const repack::Packing packing = plan.packing(operand, problem);
    job = {packing, scratch};
    tensor.view = job.destination;
    if (packing.splits) tensor.rows = packing.packed_lines();
  }
  return tensor;
}

void describe_operand(int index, const MappedTensor& tensor, const Plan& plan, const Device& device,
                      hopper::Params& params) {
  const bool is_a = index == 0;
  const int sharers = is_a ? plan.cluster.n : plan.cluster.m;
  hopper::OperandParams& operand = params.operands[index];
  operand.stage = is_a ? plan.a_stage : plan.b_stage;
  operand.stage_offset = is_a ? 0 : plan.a_stage.bytes();
  operand.slice_lines = operand.stage.lines / sharers;
  for (int sharer = 0; sharer < sharers; ++sharer)
    operand.receivers |= 1 << (sharer * (is_a ? plan.cluster.m : 1));
  operand.inner_step = tensor.view.inner_stride != 0 ? 1 : 0;
  operand.outer_step = tensor.view.outer_stride != 0 ? 1 : 0;
  operand.dtype = tensor.view.dtype;
  const bool is_read_once = (is_a ? plan.grid.columns : plan.grid.rows) == 1;
  const bool streams =
      is_read_once && tensor.rows * tensor.columns * size_of(operand.dtype) > device.l2_bytes / 8;
  if (streams ? knob("K_STREAM", 1) : knob(is_a ? "K_PA" : "K_PB", 0))
    operand.policy = hopper::kEvictFirst;
  operand.early_k_blocks =
      knob("K_EARLY", plan.blocks_per_sm > 1 || 2 * plan.blocks <= device.sms ? 6 : 0);
  params.operand_maps[index] =
      make_tensor_map(tensor, operand.slice_lines, operand.stage.line_elements,
                      plan.shape().arithmetic == Arithmetic::kTf32);
}

}  // namespace

void launch_hopper(const Problem& problem, const Plan& plan, const EpilogueParams& epilogue,
                   char* scratch, void* partials, const Queue& queue) {
  const KernelShape& shape = plan.shape();
  repack::Params repacking;
  const MappedTensor a = locate(problem.operand_a(), plan.a, problem, scratch, repacking.jobs[0]);
  const MappedTensor b = locate(problem.operand_b(), plan.b, problem,
                                scratch + plan.a.scratch_bytes, repacking.jobs[1]);
  repacking.first_job_blocks = repacking.jobs[0].blocks();
  if (const int blocks = repacking.first_job_blocks + repacking.jobs[1].blocks(); blocks > 0) {
    queue.launch(kernels::repack_entry(shape.element_bytes()), {dim3(blocks), repack::kThreads},
                 &repacking);
  }

  hopper::Params params{};
  describe_operand(0, a, plan, current_device(queue.device), params);
  describe_operand(1, b, plan, current_device(queue.device), params);
  for (const int output : {EpilogueParams::kPreactivation, EpilogueParams::kResult}) {
    const TensorView& view = epilogue.outputs[output];
    if (!plan.stores_by_tma || !view) continue;
    params.output_maps[output] = make_tensor_map(
        {view, problem.m, problem.n, problem.outer_batches, problem.inner_batches}, kFragmentRows,
        plan.shared.panel_bytes / kFragmentRows / size_of(view.dtype));
  }
  params.cluster = plan.cluster;
  params.shared = plan.shared;
  TileOrder order = plan.order;
  order.band_rows = knob("K_BAND", order.band_rows);
  params.scheduler = {plan.grid, order};
  params.stores_by_tma = plan.stores_by_tma;
  params.finishes_lightly = epilogue.is_light && plan.stores_by_tma && plan.cluster.k == 1;
  params.knob = knob("K_TURN", 1);
  params.partials = partials;
  params.epilogue = epilogue;
  const dim3 cluster(plan.cluster.m, plan.cluster.n, plan.cluster.k);
  queue.launch(kernels::gemm_entry(plan.kernel),
               {dim3(cluster.x, cluster.y, plan.blocks / plan.cluster.tiles()),
                shape.hopper_threads(), plan.shared.bytes(), cluster},
               &params);
}

}  // namespace cutlass_ext::runtime
