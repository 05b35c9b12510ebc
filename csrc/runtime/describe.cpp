// Writes a plan as JSON, in terms of the caller's operands.
#include <locale>
#include <sstream>

#include "runtime/planner.h"

namespace cutlass_ext::runtime {
namespace {

constexpr std::array kStoreNames{"tma", "stream", "panels"};

const char* reason(Repack repack) {
  switch (repack) {
    case Repack::kMisaligned:
      return "its address or a stride is not a multiple of 16 bytes";
    case Repack::kStrided:
      return "neither its rows nor its columns are contiguous";
    case Repack::kNotDepthMajor:
      return "the tensor cores read this dtype only along K";
    default:
      return "float32 is split into three bfloat16 planes";
  }
}

}  // namespace

std::string describe(const Plan& plan, size_t pieces) {
  const KernelShape& shape = plan.shape();
  std::ostringstream json;
  json.imbue(std::locale::classic());
  json << std::boolalpha << R"({"kernel": ")" << kernels::name_of(shape) << R"(", "tile": [)"
       << shape.tile_m << ", " << shape.tile_n << R"(], "transposed": )" << plan.transposed
       << R"(, "cluster": [)" << plan.cluster.m << ", " << plan.cluster.n << ", " << plan.cluster.k
       << R"(], "splits": )" << plan.order.splits << R"(, "band_rows": )" << plan.order.band_rows
       << R"(, "team": )" << plan.team_size << R"(, "stages": )" << plan.stages << R"(, "store": ")"
       << kStoreNames.at(static_cast<size_t>(plan.store)) << R"(", "overlap": )" << plan.overlap
       << R"(, "result_buffers": )" << plan.shared.panels << R"(, "blocks": )" << plan.blocks
       << R"(, "blocks_per_sm": )" << plan.blocks_per_sm << R"(, "pieces": )" << pieces
       << R"(, "repack": {)";
  const char* separator = "";
  for (const bool is_a : {true, false}) {
    const Repack repack = (is_a != plan.transposed ? plan.a : plan.b).repack;
    const bool is_widened = !is_a && plan.widened_bytes > 0;
    if (repack == Repack::kNo && !is_widened) continue;
    json << separator << (is_a ? R"("a": ")" : R"("b": ")")
         << (is_widened ? "the weights are widened to 16 bits" : reason(repack)) << '"';
    separator = ", ";
  }
  json << R"(}, "scratch_bytes": )" << plan.scratch_bytes() << R"(, "estimated_us": )"
       << plan.estimated_us << '}';
  return json.str();
}

}  // namespace cutlass_ext::runtime
