#include "device/self_check/piece.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>

#include "device/codegen/kernel_source.h"
#include "graph/operations/matmul.h"
#include "graph/operations/neural/attention.h"
#include "graph/operations/neural/convolution.h"

namespace trainer {
namespace {

TensorSpec array_spec(const FusedGroup& group, FusedGroup::AxisSet axes, DataType type) {
  TensorSpec spec{group.domain, type};
  for (std::size_t axis = 0; axis < spec.shape.size(); ++axis) {
    if ((axes >> axis & 1U) == 0) spec.shape[axis] = 1;
  }
  return spec;
}

/// With the domain's axes, the arrays broadcast as the group reads them.
void set_group(Piece& piece, const FusedGroup& group) {
  piece.inputs.clear();
  piece.outputs.clear();
  for (const auto& input : group.inputs) {
    piece.inputs.push_back(array_spec(group, input.axes, input.type));
  }
  for (const auto& output : group.outputs) {
    piece.outputs.push_back(array_spec(group, output.axes, output.type));
  }
  piece.node.operation = Operation(group);
}

/// An addend and a mask have the result's shape too.
void set_result_shape(Piece& piece, const Shape& shape) {
  const Epilogue& epilogue = piece.node.epilogue;
  piece.outputs[0].shape = shape;
  if (epilogue.has_addend) piece.inputs[piece.node.own_input_count()].shape = shape;
  if (epilogue.has_mask) piece.inputs.back().shape = shape;
}

bool halve(std::int64_t& length, std::int64_t least = 1) {
  const std::int64_t before = length;
  length = std::min(std::max(length / 2, least), length);
  return length < before;
}

bool shrink_convolution(Piece& piece, Convolution p) {
  WindowAxis& longest = *std::ranges::max_element(p.window, {}, &WindowAxis::input);
  if (!halve(p.batch) && !halve(longest.input, longest.reach())) return false;
  const Shape x = input_shape(p.window, p.batch, p.in_channels + p.zero_channels);
  const Shape y = output_shape(p.window, p.batch, p.out_channels);
  piece.inputs[0].shape = p.pass == Convolution::Pass::input_gradient ? y : x;
  if (p.pass == Convolution::Pass::weight_gradient) {
    piece.inputs[1].shape = y;
  } else {
    set_result_shape(piece, p.pass == Convolution::Pass::forward ? y : x);
  }
  piece.node.operation = Operation(p);
  return true;
}

bool shrink_product(Piece& piece, Matmul p) {
  if (!halve(p.batches) && !halve(std::max(p.m, p.k) == p.m ? p.m : p.k)) return false;
  piece.inputs[0].shape = with_batch(p.batches, p.transpose_a ? Shape{p.k, p.m} : Shape{p.m, p.k});
  piece.inputs[1].shape = with_batch(p.batches, p.transpose_b ? Shape{p.n, p.k} : Shape{p.k, p.n});
  set_result_shape(piece, {p.batches, p.m, p.n});
  piece.node.operation = Operation(p);
  return true;
}

/// The inputs, and the outputs but for the statistics, have the batch in front.
bool shrink_attention(Piece& piece, Attention p) {
  const std::int64_t before = p.batch;
  if (!halve(p.batch)) return false;
  p.bias.batch = std::min(p.bias.batch, p.batch);
  for (auto* specs : {&piece.inputs, &piece.outputs}) {
    for (TensorSpec& spec : *specs) {
      const bool is_statistics = spec.type == DataType::f32 &&
                                 spec.shape == Shape{2, before, p.windows, p.heads, p.queries};
      std::int64_t& batch = spec.shape[is_statistics ? 1 : 0];
      batch = std::min(batch, p.batch);
    }
  }
  piece.node.operation = Operation(p);
  return true;
}

}  // namespace

Piece::Piece(const Graph& graph, const Node& original) : node(original) {
  if (const auto* group = original.operation.as<FusedGroup>()) {
    set_group(*this, *group);
    return;
  }
  for (const TensorId input : node.inputs) inputs.push_back(graph.spec(input));
  for (const TensorId output : node.outputs) outputs.push_back(graph.spec(output));
}

bool Piece::is_group() const { return node.operation.as<FusedGroup>() != nullptr; }

bool Piece::is_attention() const { return node.operation.is<Attention>(); }

std::string Piece::key() const {
  if (const auto* group = node.operation.as<FusedGroup>()) return write_kernel(*group).text;
  const Epilogue& e = node.epilogue;
  std::string key = fmt::format(
      "{} {}", node.operation.type().name(),
      std::tuple(e.has_addend, e.has_bias, e.has_relu, e.has_mask, e.has_bias_gradient));
  for (const auto* specs : {&inputs, &outputs}) {
    for (const TensorSpec& spec : *specs) {
      key += fmt::format(" {} {}", spec.shape, static_cast<int>(spec.type));
    }
  }
  if (const auto* p = node.operation.as<Attention>()) {
    key += fmt::format(" {} {}", p->is_causal, p->scale);
  }
  if (const auto* p = node.operation.as<Matmul>()) {
    key += fmt::format(" {} {}", p->transpose_a, p->transpose_b);
  }
  if (const auto* p = node.operation.as<Convolution>()) {
    key += fmt::format(" {} {} {}", static_cast<int>(p->pass), p->groups, p->small_workspace);
    for (const WindowAxis& a : p->window) {
      key +=
          fmt::format(" {}", std::tuple(a.size, a.stride, a.dilation, a.pad_before, a.pad_after));
    }
  }
  return key;
}

bool Piece::shrink() {
  if (const auto* p = node.operation.as<Convolution>()) return shrink_convolution(*this, *p);
  if (const auto* p = node.operation.as<Matmul>()) return shrink_product(*this, *p);
  if (const auto* p = node.operation.as<Attention>()) return shrink_attention(*this, *p);
  FusedGroup group = *node.operation.as<FusedGroup>();
  if (!halve(*std::ranges::max_element(group.domain))) return false;
  set_group(*this, group);
  return true;
}

}  // namespace trainer
