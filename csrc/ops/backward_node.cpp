// A Node written as ATen's generated ones are: unlike torch::autograd::Function, that works under
// torch.func and forward mode.
#include "ops/backward_node.h"

#include <torch/csrc/autograd/functions/utils.h>
#include <torch/csrc/dynamo/compiled_autograd.h>

#include "ops/derivatives.h"
#include "ops/operators.h"

namespace cutlass_ext::ops {
namespace {

namespace compiled = torch::dynamo::autograd;
using torch::autograd::SavedVariable;
using torch::autograd::variable_list;

class GemmBackward : public torch::autograd::TraceableFunction {
 public:
  // Keeps only the inputs that the gradients in demand will read.
  explicit GemmBackward(const Arguments& args)
      : TraceableFunction(torch::autograd::collect_next_edges(args.a, args.b, args.c, args.bias)),
        settings_(BackwardSettings::of(args)) {
    const bool for_a = should_compute_output(kInputA), for_b = should_compute_output(kInputB);
    if (for_b) save(kSavedA, args.a);
    if (for_a) save(kSavedB, args.b);
    if (for_a || for_b) {
      save(kSavedScaleA, args.scale_a);
      save(kSavedScaleB, args.scale_b);
    }
  }

  void save(Saved slot, const Tensor& tensor) {
    if (!tensor.defined()) return;
    saved_[slot] = SavedVariable(tensor, is_output(slot));
    is_masked_ |= slot == kSavedMask;
  }

  std::string name() const override { return "CutlassExtGemmBackward"; }

  void will_release_variables() override { is_last_call_ = true; }

  void release_variables() override {
    const std::lock_guard lock(mutex_);
    for (SavedVariable& variable : saved_) variable.reset_data();
  }

  // Everything that the compiled backward depends on.
  void compiled_args(compiled::CompiledNodeArgs& key) const override {
    for (int slot = 0; slot < kSavedCount; ++slot) key.collect(saved_[slot], is_output(slot));
    for (const OperandLayout& layout : {settings_.a, settings_.b}) {
      key.collect(layout.dimensions);
      key.collect(layout.unit_batches);
      key.collect(layout.column_major);
    }
    key.collect(is_masked_);  // A saved tensor with hooks adds nothing to the key.
    key.collect(settings_.b_is_transposed);
    key.collect(settings_.operand_dtype);
    key.collect(settings_.bias_dtype);
    key.collect(settings_.alpha);
    key.collect(settings_.beta);
    key.collect(settings_.quantized_depth);
    key.collect(static_cast<uint8_t>(settings_.activation));
  }

  // Puts a call of input_gradients into compiled autograd's graph.
  variable_list apply_with_saved(const variable_list& grads,
                                 compiled::SwapSavedVariables& swap) override {
    for (SavedVariable& variable : saved_) swap.before(variable);
    const SavedTensors tensors = unpack();
    const auto backward = [settings = settings_, wanted = wanted()](
                              const variable_list& grads, const std::vector<c10::IValue>& values) {
      SavedTensors saved;
      for (int slot = 0; slot < kSavedCount; ++slot) saved[slot] = values[slot].toTensor();
      return input_gradients(grads, std::move(saved), settings, wanted);
    };
    const auto& compiler = compiled::getPyCompilerInterface();
    const std::string function = compiler->bind_function(
        swap.get_py_compiler(), name(), backward,
        std::vector<at::TypePtr>(kSavedCount, at::TensorType::get()), /*is_custom_function=*/true);
    using Metadata = std::vector<std::optional<torch::autograd::InputMetadata>>;
    variable_list gradients = compiler->call_function(
        swap.get_py_compiler(), "apply_functional", function, grads,
        std::vector<c10::IValue>(tensors.begin(), tensors.end()),
        compiled::IValuePacker<Metadata>::pack(compiled::get_input_metadata(next_edges())));
    for (SavedVariable& variable : saved_) swap.after(variable);
    return gradients;
  }

 protected:
  variable_list apply(variable_list&& grads) override {
    const std::lock_guard lock(mutex_);
    SavedTensors tensors = unpack();
    if (is_last_call_) {
      saved_[kSavedSlope].reset_data();
      saved_[kSavedMask].reset_data();
    }
    return input_gradients(std::move(grads), std::move(tensors), settings_, wanted());
  }

 private:
  static bool is_output(int slot) { return slot == kSavedSlope; }

  SavedTensors unpack() {
    SavedTensors tensors;
    for (int slot = 0; slot < kSavedCount; ++slot) tensors[slot] = saved_[slot].unpack(getptr());
    return tensors;
  }

  std::array<bool, kInputCount> wanted() const {
    return {task_should_compute_output(kInputA), task_should_compute_output(kInputB),
            task_should_compute_output(kInputC), task_should_compute_output(kInputBias)};
  }

  BackwardSettings settings_;
  std::array<SavedVariable, kSavedCount> saved_;
  bool is_masked_ = false;
  bool is_last_call_ = false;
};

// Older PyTorch holds nodes in a shared_ptr. Only it has deleteNode, which frees a long chain of
// them without recursing.
template <typename Node>
auto make_node(const Arguments& args) {
  if constexpr (std::is_base_of_v<c10::intrusive_ptr_target, Node>) {
    return c10::make_intrusive<Node>(args);
  } else {
    return std::shared_ptr<Node>(new Node(args), [](Node* node) { deleteNode(node); });
  }
}

}  // namespace

void record_derivatives(const Arguments& args, const TensorPair& results, const Tensor& relu_mask) {
  const auto any_input = [&](auto predicate) {
    return predicate(args.a) || predicate(args.b) || predicate(args.c) || predicate(args.bias);
  };
  decltype(make_node<GemmBackward>(args)) node;
  if (any_input(needs_gradient)) {
    node = make_node<GemmBackward>(args);
    const auto& [result, preactivation] = results;
    torch::autograd::set_history(result, node);
    if (preactivation.defined()) torch::autograd::set_history(preactivation, node);
  }
  if (any_input(has_tangent)) set_tangents(args, results);
  // Last, so that it is saved with its history and its tangent.
  if (!node) return;
  node->save(kSavedMask, relu_mask);
  if (!relu_mask.defined()) node->save(kSavedSlope, slope_source(args.activation, results));
}

}  // namespace cutlass_ext::ops
