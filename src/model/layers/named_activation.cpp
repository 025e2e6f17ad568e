#include "model/layers/named_activation.h"

#include <array>

#include "graph/operations/arithmetic.h"
#include "graph/operations/elementwise.h"
#include "graph/operations/reduction.h"
#include "graph/operations/shape.h"

namespace trainer {
namespace {

TensorId selu(Graph& graph, TensorId x) {
  return affine(graph, unary(graph, {.kind = Unary::elu, .alpha = 1.67326324F}, x), 1.05070098F);
}

TensorId hard_sigmoid(Graph& graph, TensorId x) {
  return unary(graph, {Unary::rectify, 0, 1}, affine(graph, x, 1.0F / 6, 0.5F));
}

TensorId hard_sigmoid_of_keras_2(Graph& graph, TensorId x) {
  return clip(graph, affine(graph, x, 0.2F, 0.5F), 0, 1);
}

TensorId hard_silu(Graph& graph, TensorId x) { return multiply(graph, x, hard_sigmoid(graph, x)); }

TensorId log_sigmoid(Graph& graph, TensorId x) {
  return affine(graph, unary(graph, Unary::softplus, affine(graph, x, -1)), -1);
}

TensorId log_softmax(Graph& graph, TensorId x) {
  const Axes last{graph.shape(x).size() - 1};
  const TensorId peak = reduce(graph, Reduction::maximum, stop_gradient(graph, x), last);
  const TensorId shifted = binary(graph, Binary::subtract, x, peak);
  const TensorId sum = reduce(graph, Reduction::sum, unary(graph, Unary::exp, shifted), last);
  return binary(graph, Binary::subtract, shifted, unary(graph, Unary::log, sum));
}

struct Entry {
  const char* name;
  NamedActivation activation;
};

constexpr auto kActivations = std::to_array<Entry>({
    {"linear", {}},
    {"relu", {Activation::relu}},
    {"tanh", {Activation::tanh}},
    {"sigmoid", {Activation::sigmoid}},
    {"softmax", {.then = softmax, .is_softmax = true}},
    {"log_softmax", {.then = log_softmax, .is_softmax = true}},
    {"relu6", {.function = {{Unary::rectify, 0, 6}}}},
    {"leaky_relu", {.function = {{.kind = Unary::rectify, .alpha = 0.2F}}}},
    {"elu", {.function = {{.kind = Unary::elu, .alpha = 1}}}},
    {"celu", {.function = {{.kind = Unary::elu, .alpha = 1}}}},
    {"selu", {.then = selu}},
    {"gelu", {.function = {{Unary::gelu}}}},
    {"gelu_approximate", {.function = {{Unary::gelu_tanh}}}},
    {"silu", {.function = {{Unary::silu}}}},
    {"swish", {.function = {{Unary::silu}}}},
    {"mish", {.function = {{Unary::mish}}}},
    {"softplus", {.function = {{Unary::softplus}}}},
    {"softsign", {.function = {{Unary::softsign}}}},
    {"exponential", {.function = {{Unary::exp}}}},
    {"log_sigmoid", {.then = log_sigmoid}},
    {"hard_sigmoid", {.then = hard_sigmoid}},
    {"hard_sigmoid_2", {.then = hard_sigmoid_of_keras_2}},
    {"hard_silu", {.then = hard_silu}},
    {"hard_swish", {.then = hard_silu}},
    {"hard_tanh", {.function = {{Unary::clip, -1, 1}}}},
});

}  // namespace

NamedActivation NamedActivation::parse(const Config* name) {
  if (!name || name->text == "None") return {};
  if (name->is_map()) {
    Arguments arguments(*name, "activation");
    const bool is_softmax = arguments.is("Softmax");
    if (is_softmax) arguments.choice("axis", {"-1"});
    const NamedActivation activation =
        is_softmax ? NamedActivation{.then = softmax, .is_softmax = true} : from_layer(arguments);
    arguments.finish();
    return activation;
  }
  Names names;
  for (const Entry& entry : kActivations) names.emplace_back(entry.name);
  return kActivations.at(name->choice(names)).activation;
}

NamedActivation NamedActivation::from_layer(Arguments& arguments) {
  const auto number = [&](const char* key, double fallback) {
    return static_cast<float>(arguments.number(key, fallback));
  };
  if (arguments.is("ELU")) return {.function = {{.kind = Unary::elu, .alpha = number("alpha", 1)}}};
  if (arguments.is("LeakyReLU")) {
    const float slope = number("negative_slope", number("alpha", 0.3));  // Keras 2 said alpha.
    return {.function = {{.kind = Unary::rectify, .alpha = slope}}};
  }
  if (!arguments.is("ReLU")) arguments.refuse_name({"ReLU", "LeakyReLU", "ELU", "Softmax"});
  const UnaryFunction relu{Unary::rectify, number("threshold", 0), number("max_value", INFINITY),
                           number("negative_slope", 0)};
  if (relu.low == 0 && std::isinf(relu.high) && relu.alpha == 0) return {Activation::relu};
  return {.function = relu};
}

TensorId NamedActivation::apply(Graph& graph, TensorId x, TensorId bias) const {
  if (is_softmax && (graph.spec(x).channels() == 1 || graph.shape(x).size() < 2)) {
    throw InputError("takes the softmax of one output unit, which is always 1.",
                     "Use sigmoid with binary_crossentropy, or give it one unit for each class.");
  }
  const TensorId y = activate(graph, x, kind, bias);
  if (function) return unary(graph, *function, y);
  return then ? then(graph, y) : y;
}

}  // namespace trainer
