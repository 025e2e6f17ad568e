// The norms and the GELU that exporters and authors spell out in arithmetic.

#include <cmath>
#include <numbers>

#include "interop/onnx/import/rules.h"
#include "interop/onnx/import/trail.h"

namespace trainer::onnx::importing {
namespace {

bool is_close(float a, double b) { return std::abs(a - b) <= 1e-5 * std::abs(b); }

/// Whether the value is factor * x ** power.
bool is_power(const Trail& trail, const std::string& name, const std::string& x, int power,
              double factor = 1) {
  const Trail::Factors found = trail.factors(name);
  const Node* raised = found.others.size() == 1 ? trail.made_by(found.others[0], "Pow") : nullptr;
  if (raised && power > 1) {
    return is_close(found.number, factor) && trail.source(raised->inputs[0]) == x &&
           trail.number(raised->inputs[1]) == static_cast<float>(power);
  }
  return is_close(found.number, factor) && found.others == Names(power, x);
}

/// The activation that is x * gate / 2. Empty if there is none.
std::string gelu_of(const Trail& trail, const std::string& x, const std::string& gate) {
  const std::string curve = trail.added_to(gate, [](float number) { return number == 1; });
  if (curve.empty()) return "";
  if (const Node* erf = trail.made_by(curve, "Erf")) {
    return is_power(trail, erf->inputs[0], x, 1, 1 / std::numbers::sqrt2) ? "gelu" : "";
  }
  const Node* tanh = trail.made_by(curve, "Tanh");
  const Trail::Factors inner = tanh ? trail.factors(tanh->inputs[0]) : Trail::Factors{};
  const Node* sum = inner.others.size() == 1 ? trail.made_by(inner.others[0], "Add") : nullptr;
  for (std::size_t i = 0; sum && i < 2 && is_close(inner.number, std::sqrt(2 / std::numbers::pi));
       ++i) {
    if (trail.source(sum->inputs[i]) == x && is_power(trail, sum->inputs[1 - i], x, 3, 0.044715)) {
      return "gelu_approximate";
    }
  }
  return "";
}

std::optional<Flow> recognised_gelu(Call& call, const Trail& trail) {
  const Trail::Factors found = trail.factors(call.node());
  for (std::size_t i = 0; i < 2 && found.others.size() == 2 && found.number == 0.5F; ++i) {
    const std::string name = gelu_of(trail, found.others[i], found.others[1 - i]);
    const Flow* x = trail.flow(found.others[i]);
    if (name.empty() || !x) continue;
    return like(*x, call.add("Activation", {{"activation", name}}, {x->layer}, "gelu"));
  }
  return std::nullopt;
}

/// The axes of x over which `mean` is taken of something of its shape. None if it is no such mean.
Axes averaged_axes(const Trail& trail, const Node* mean, const Flow& x) {
  const Flow* y = mean ? trail.flow(mean->outputs[0]) : nullptr;
  if (!y || y->rank() != x.rank() || y->batch_axis() != x.batch_axis() || y->merge != x.merge) {
    return {};
  }
  Axes axes = axes_between(0, x.rank());
  std::erase_if(axes, [&](std::size_t axis) { return y->shape[axis] == x.shape[axis]; });
  return axes;
}

/// `top` over the root of its mean square and epsilon.
std::optional<Flow> recognised_norm(Call& call, const Trail& trail, const std::string& top,
                                    const std::string& bottom) {
  const Node* root = trail.made_by(bottom, "Sqrt");
  float epsilon = 0;
  const auto is_epsilon = [&](float number) { return (epsilon = number) > 0; };
  const std::string variance = root ? trail.added_to(root->inputs[0], is_epsilon) : "";
  const Node* mean = variance.empty() ? nullptr : trail.made_by(variance, "ReduceMean");
  const Flow* x = trail.flow(top);
  if (!mean || !x || !is_power(trail, mean->inputs[0], trail.source(top), 2)) return std::nullopt;
  const Axes axes = averaged_axes(trail, mean, *x);
  if (axes.empty()) return std::nullopt;

  const Node* centred = trail.made_by(top, "Sub");
  const Node* centre = centred ? trail.made_by(centred->inputs[1], "ReduceMean") : nullptr;
  const bool is_centred =
      centre && trail.source(centre->inputs[0]) == trail.source(centred->inputs[0]) &&
      averaged_axes(trail, centre, *x) == axes && trail.flow(centred->inputs[0]) &&
      trail.flow(centred->inputs[0])->shape == x->shape;
  Flow wanted = is_centred ? *trail.flow(centred->inputs[0]) : *x;
  const Flow given = wanted;
  for (const std::size_t axis : axes) wanted.order = with_last(wanted, axis);
  const Flow y = arranged(call, given, wanted.order);
  Settings settings{{"axis", axes_between(y.rank() - axes.size(), y.rank())},
                    {"epsilon", epsilon},
                    {"scale", false}};
  if (is_centred) settings.emplace_back("center", false);
  return like(y, call.add_weighted(is_centred ? "LayerNormalization" : "RMSNormalization", settings,
                                   {y.layer}, {}, ""));
}

/// What the value is the reciprocal of. Empty if it is none.
std::string inverted(const Trail& trail, const std::string& name) {
  if (const Node* node = trail.made_by(name, "Reciprocal")) return node->inputs[0];
  const Node* node = trail.made_by(name, "Div");
  return node && trail.number(node->inputs[0]) == 1 ? node->inputs[1] : "";
}

}  // namespace

std::optional<Flow> recognised(Call& call) {
  const Names& inputs = call.node().inputs;
  if (inputs.size() != 2 || !call.has(0) || !call.has(1)) return std::nullopt;
  if (call.op() == "MatMul" || call.op() == "Einsum") return recognised_attention(call);
  const Trail trail(call.context());
  if (call.op() == "Div") return recognised_norm(call, trail, inputs[0], inputs[1]);
  if (call.op() != "Mul") return std::nullopt;
  for (std::size_t i = 0; i < 2; ++i) {
    const std::string bottom = inverted(trail, inputs[i]);
    if (!bottom.empty()) return recognised_norm(call, trail, inputs[1 - i], bottom);
  }
  return recognised_gelu(call, trail);
}

}  // namespace trainer::onnx::importing
