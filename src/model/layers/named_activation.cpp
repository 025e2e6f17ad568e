#include "model/layers/named_activation.h"

#include <array>

#include "graph/operations/arithmetic.h"
#include "graph/operations/elementwise.h"
#include "graph/operations/reduction.h"
#include "graph/operations/shape.h"

namespace trainer {
namespace {

NamedActivation rectifier(float low, float high, float slope) {
  if (low == 0 && std::isinf(high) && slope == 0) return {ScalarOp::relu};
  return {.then = [=](Graph& graph, TensorId x) { return rectify(graph, x, low, high, slope); }};
}

NamedActivation elu(float alpha) {
  return {.then = [=](Graph& graph, TensorId x) { return binary(graph, ScalarOp::elu, x, alpha); }};
}

TensorId hard_tanh(Graph& graph, TensorId x) { return clip(graph, x, -1, 1); }

TensorId selu(Graph& graph, TensorId x) {
  return affine(graph, binary(graph, ScalarOp::elu, x, 1.67326324F), 1.05070098F);
}

TensorId hard_sigmoid(Graph& graph, TensorId x) {
  return rectify(graph, affine(graph, x, 1.0F / 6, 0.5F), 0, 1, 0);
}

TensorId hard_sigmoid_of_keras_2(Graph& graph, TensorId x) {
  return clip(graph, affine(graph, x, 0.2F, 0.5F), 0, 1);
}

TensorId hard_silu(Graph& graph, TensorId x) { return multiply(graph, x, hard_sigmoid(graph, x)); }

TensorId log_sigmoid(Graph& graph, TensorId x) {
  return affine(graph, unary(graph, ScalarOp::softplus, affine(graph, x, -1)), -1);
}

TensorId log_softmax(Graph& graph, TensorId x) {
  const Axes last{graph.shape(x).size() - 1};
  const TensorId peak = reduce(graph, Reduction::maximum, stop_gradient(graph, x), last);
  const TensorId shifted = binary(graph, ScalarOp::subtract, x, peak);
  const TensorId sum = reduce(graph, Reduction::sum, unary(graph, ScalarOp::exp, shifted), last);
  return binary(graph, ScalarOp::subtract, shifted, unary(graph, ScalarOp::log, sum));
}

struct Entry {
  const char* name;
  NamedActivation activation;
};

const auto kNamedActivations = std::to_array<Entry>({
    {"linear", {}},
    {"relu", {ScalarOp::relu}},
    {"tanh", {ScalarOp::tanh}},
    {"sigmoid", {ScalarOp::sigmoid}},
    {"softmax", {.then = softmax, .is_softmax = true}},
    {"log_softmax", {.then = log_softmax, .is_softmax = true}},
    {"relu6", rectifier(0, 6, 0)},
    {"leaky_relu", rectifier(0, INFINITY, 0.2F)},
    {"elu", elu(1)},
    {"celu", elu(1)},
    {"selu", {.then = selu}},
    {"gelu", {ScalarOp::gelu}},
    {"gelu_approximate", {ScalarOp::gelu_tanh}},
    {"silu", {ScalarOp::silu}},
    {"swish", {ScalarOp::silu}},
    {"mish", {ScalarOp::mish}},
    {"softplus", {ScalarOp::softplus}},
    {"softsign", {ScalarOp::softsign}},
    {"exponential", {ScalarOp::exp}},
    {"log_sigmoid", {.then = log_sigmoid}},
    {"hard_sigmoid", {.then = hard_sigmoid}},
    {"hard_sigmoid_2", {.then = hard_sigmoid_of_keras_2}},
    {"hard_silu", {.then = hard_silu}},
    {"hard_swish", {.then = hard_silu}},
    {"hard_tanh", {.then = hard_tanh}},
});

}  // namespace

NamedActivation NamedActivation::parse(const Config* name) {
  if (!name || name->text == "None") return {};
  if (name->is_map()) {
    Arguments arguments(*name, "activation");
    const bool is_softmax = arguments.is("Softmax");
    if (is_softmax) arguments.choice("axis", {"-1"});
    NamedActivation activation =
        is_softmax ? NamedActivation{.then = softmax, .is_softmax = true} : from_layer(arguments);
    arguments.finish();
    return activation;
  }
  Names names;
  for (const Entry& entry : kNamedActivations) names.emplace_back(entry.name);
  return kNamedActivations.at(name->choice(names)).activation;
}

NamedActivation NamedActivation::from_layer(Arguments& arguments) {
  const auto number = [&](const char* key, double fallback) {
    return static_cast<float>(arguments.number(key, fallback));
  };
  if (arguments.is("ELU")) return elu(number("alpha", 1));
  if (arguments.is("LeakyReLU")) {
    const float slope = number("negative_slope", number("alpha", 0.3));  // Keras 2 said alpha.
    return rectifier(0, INFINITY, slope);
  }
  if (!arguments.is("ReLU")) arguments.refuse_name({"ReLU", "LeakyReLU", "ELU", "Softmax"});
  const float low = number("threshold", 0), high = number("max_value", INFINITY);
  return rectifier(low, high, number("negative_slope", 0));
}

TensorId NamedActivation::apply(Graph& graph, TensorId x, TensorId bias) const {
  if (is_softmax && (graph.spec(x).channels() == 1 || graph.shape(x).size() < 2)) {
    throw InputError("takes the softmax of one output unit, which is always 1.",
                     "Use sigmoid with binary_crossentropy, or give it one unit for each class.");
  }
  const TensorId y = activate(graph, x, kind, bias);
  return then ? then(graph, y) : y;
}

}  // namespace trainer
