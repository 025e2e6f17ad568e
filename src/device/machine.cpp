#include "device/machine.h"

#include <algorithm>

#include "device/program.h"
#include "graph/operations/matmul.h"
#include "graph/operations/neural/attention.h"
#include "graph/operations/neural/convolution.h"
#include "graph/operations/neural/recurrent.h"

namespace trainer {
namespace {

/// An input with its odd padding, and what a frugal algorithm takes.
std::size_t estimate_workspace(const Graph& graph, const Node& node) {
  std::size_t operands = 0;
  for (const TensorId input : node.inputs) operands += graph.spec(input).bytes();
  if (node.operation.as<Recurrent>()) return aligned(operands);
  const auto* p = node.operation.as<Convolution>();
  if (!p) return 0;
  operands += graph.spec(node.outputs[0]).bytes();
  const bool is_uneven = std::ranges::any_of(
      p->window, [](const WindowAxis& axis) { return axis.pad_before != axis.pad_after; });
  const TensorSpec x{input_shape(p->window, p->batch, p->in_channels), p->type};
  return aligned((is_uneven ? x.bytes() : 0) + Convolution::small_workspace_bytes(operands));
}

}  // namespace

Machine machine_of(Device& device, int threads) {
  const bool is_gpu = device.info().is_gpu();
  return {is_gpu,
          is_gpu ? Speeds::of_gpu() : Speeds::of_cpu(threads),
          device.info().scratch_bytes,
          [&device](const Graph& graph, const Node& node) -> std::size_t {
            const std::shared_ptr<Routine> routine = routine_for(graph, node, device);
            return routine ? routine->workspace_bytes() : 0;
          },
          fusion_target(device),
          device.info().abilities};
}

std::size_t usable_bytes(const Device& device, std::int64_t ranks_on_host) {
  constexpr std::size_t kLateKernelBytes = std::size_t{128} << 20U;
  const bool is_gpu = device.info().is_gpu();
  const std::size_t free = device.free_bytes() / (is_gpu ? 1 : ranks_on_host);
  const std::size_t still_to_come = is_gpu ? kLateKernelBytes : kProcessBytes;
  return free - std::min(still_to_come, free / 4);
}

Machine absent_gpu() {
  constexpr std::size_t kLargestScratch = std::size_t{33} << 20U;
  const FusionTarget fusion{.serves_attention = [](const Attention& p) {
    return p.type != DataType::f32 && p.dropout.rate == 0 && !p.has_bias_gradient;
  }};
  return {true, Speeds::of_gpu(), kLargestScratch, estimate_workspace, fusion, gpu_abilities()};
}

Machine machine_of(DescribedGpu& gpu) {
  Machine machine = absent_gpu();
  machine.workspace_bytes = [&gpu](const Graph& graph, const Node& node) -> std::size_t {
    if (const auto* p = node.operation.as<Attention>()) {
      return p->batch == 0 ? 0 : gpu.workspace_bytes(*p).value_or(0);
    }
    const auto* p = node.operation.as<Convolution>();
    if (!p) return estimate_workspace(graph, node);
    return p->batch == 0 ? 0 : gpu.workspace_bytes(*p, node.epilogue).value_or(0);
  };
  machine.fusion.applies_epilogue = [&gpu](const Graph& /*graph*/, const Node& node) {
    if (node.operation.as<Matmul>()) return !node.epilogue.has_mask;
    const auto* p = node.operation.as<Convolution>();
    return !p || (p->batch > 0 && gpu.workspace_bytes(*p, node.epilogue));
  };
  machine.fusion.serves_attention = [&gpu](const Attention& p) {
    return p.batch == 0 || gpu.workspace_bytes(p);
  };
  return machine;
}

}  // namespace trainer
