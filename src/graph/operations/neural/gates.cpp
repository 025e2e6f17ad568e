#include "graph/operations/neural/gates.h"

#include <cmath>

#include "graph/operations/elementwise.h"

namespace trainer {
namespace {

/// x * scale + offset
struct AffineForm {
  TensorId x;
  float scale = 1, offset = 0;
};

/// Looks back through casts and through arithmetic with numbers.
AffineForm affine_form_of(const Graph& graph, TensorId y) {
  AffineForm form{y};
  for (const Node* node = graph.producer(y); node; node = graph.producer(form.x)) {
    const auto* operation = node->operation.as<Elementwise>();
    if (!operation || node->inputs.size() != 1 || operation->numbers[0] ||
        graph.shape(node->inputs[0]) != graph.shape(y) ||
        (operation->op != ScalarOp::copy && operation->op != ScalarOp::multiply_add)) {
      break;
    }
    form = {node->inputs[0], form.scale * operation->numbers[1].value_or(1),
            form.offset + form.scale * operation->numbers[2].value_or(0)};
  }
  return form;
}

bool is_nearly(float a, float b) { return std::abs(a - b) <= 2e-7F * std::abs(b); }

TensorId gated(Graph& graph, TensorId value, TensorId factor) {
  const AffineForm gate = affine_form_of(graph, factor);
  const Node* node = graph.producer(gate.x);
  const bool is_silu = applies(node, ScalarOp::sigmoid) && gate.offset == 0;
  const bool is_gelu = applies(node, ScalarOp::erf) && gate.offset == gate.scale;
  if (!is_silu && !is_gelu) return {};

  // Both sides come from one tensor. The gate's argument must be a multiple of the other side.
  const AffineForm outer = affine_form_of(graph, value),
                   inner = affine_form_of(graph, node->inputs[0]);
  const float ratio = inner.scale / outer.scale;
  if (outer.x != inner.x || !std::isnormal(ratio) ||
      !is_nearly(inner.offset, outer.offset * ratio)) {
    return {};
  }
  const float stretch = is_silu ? ratio : ratio / kernels::kHalfRootOfTwo;
  const TensorId x = is_nearly(stretch, 1) ? value : affine(graph, value, stretch);
  const TensorId y = elementwise(graph, is_silu ? ScalarOp::silu : ScalarOp::gelu, {x});
  const float scale = gate.scale * (is_silu ? 1 : 2) / (x == value ? 1 : stretch);
  return scale == 1 ? y : affine(graph, y, scale);
}

}  // namespace

TensorId as_gated_activation(Graph& graph, TensorId a, TensorId b) {
  const TensorId y = gated(graph, a, b);
  return y ? y : gated(graph, b, a);
}

}  // namespace trainer
