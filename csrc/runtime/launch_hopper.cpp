// Repacks operands as planned, encodes the tensor maps and launches the Hopper kernel.
#include "cutlass_ext/gemm/hopper/params.h"
#include "kernels/entries.h"
#include "runtime/knob.h"
#include "runtime/launch.h"

namespace cutlass_ext::runtime {
namespace {

uint64_t policy(const char* name) {
  constexpr uint64_t kPolicies[] = {0x1000000000000000, 0x12F0000000000000, 0x14F0000000000000};
  return kPolicies[knob(name, 0)];
}

// The operand's lines where the kernel will read them. Sets up `job` if that is a copy.
MappedTensor locate(const Operand& operand, const OperandPlan& plan, const Problem& problem,
                    void* scratch, repack::Job& job) {
  MappedTensor tensor{operand.lines(plan.major), operand.line_count(plan.major),
                      operand.line_length(plan.major), problem.outer_batches, problem.inner_batches};
  if (plan.repack != Repack::kNo) {
    const repack::Packing packing = plan.packing(operand, problem);
    job = {packing, scratch};
    tensor.view = job.destination;
    if (packing.splits) tensor.rows = packing.packed_lines();
  }
  return tensor;
}

void describe_operand(const MappedTensor& tensor, const hopper::StageLayout& stage, int sharers,
                      const KernelShape& shape, hopper::OperandParams& params, CUtensorMap& map) {
  params = {stage, stage.lines / sharers, tensor.view.inner_stride != 0 ? 1 : 0,
            tensor.view.outer_stride != 0 ? 1 : 0, tensor.view.dtype};
  map = make_tensor_map(tensor, params.slice_lines, stage.line_elements, shape.arithmetic == Arithmetic::kTf32);
}

}  // namespace

void launch_hopper(const Problem& problem, const Plan& plan, const EpilogueParams& epilogue,
                   char* scratch, void* partials, const Queue& queue) {
  const KernelShape& shape = plan.shape();
  repack::Params repacking;
  const MappedTensor a = locate(problem.operand_a(), plan.a, problem, scratch, repacking.jobs[0]);
  const MappedTensor b = locate(problem.operand_b(), plan.b, problem, scratch + plan.a.scratch_bytes, repacking.jobs[1]);
  repacking.first_job_blocks = repacking.jobs[0].blocks();
  if (const int blocks = repacking.first_job_blocks + repacking.jobs[1].blocks(); blocks > 0) {
    queue.launch(kernels::repack_entry(shape.element_bytes()), {dim3(blocks), repack::kThreads}, &repacking);
  }

  hopper::Params params{};
  describe_operand(a, plan.a_stage, plan.cluster.n, shape, params.a, params.a_map);
  describe_operand(b, plan.b_stage, plan.cluster.m, shape, params.b, params.b_map);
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
  params.early_k_blocks = std::min(plan.shared.stages, knob("K_EARLY", 32)) * knob("K_EARLYX", 1);
  params.take_turns = knob("K_TURNS", 1);
  params.a.policy = policy("K_PA");
  params.b.policy = policy("K_PB");
  params.store_policy = policy("K_PS");
  params.stores_by_tma = plan.stores_by_tma;
  params.partials = partials;
  params.epilogue = epilogue;
  const dim3 cluster(plan.cluster.m, plan.cluster.n, plan.cluster.k);
  queue.launch(kernels::gemm_entry(plan.kernel),
               {dim3(cluster.x, cluster.y, plan.blocks / plan.cluster.tiles()), shape.hopper_threads(),
                plan.shared.bytes(), cluster},
               &params);
}

}  // namespace cutlass_ext::runtime
