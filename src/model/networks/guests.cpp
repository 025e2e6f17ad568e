#include "model/networks/guests.h"

#include <fmt/format.h>

#include <array>

#include "formula/lower_formula.h"
#include "graph/operations/activation.h"

namespace trainer {
namespace {

constexpr std::string_view kCompared = "y_true|target y_pred|output";
constexpr std::string_view kEntropy = "y_true|target y_pred|output from_logits=None";

constexpr auto kGuests = std::to_array<Function>({
    {"random.normal", "shape mean=0 stddev=1"},
    {"random.uniform", "shape minval=0 maxval=1"},
    {"random.randint", "shape minval maxval"},
    {"one_hot", "x num_classes|depth"},
    {"mean_squared_error mse", kCompared},
    {"mean_absolute_error mae", kCompared},
    {"binary_crossentropy", kEntropy},
    {"categorical_crossentropy", kEntropy},
    {"sparse_categorical_crossentropy", kEntropy},
    {"kl_divergence kld", kEntropy},
});

Value of_pair(const char* text, const Value& a, const Value& b) {
  return lower_formula(Formula::parse(text, {"a", "b"}), {{"a", a}, {"b", b}}, a.graph());
}

Value one_hot_rows(const Value& labels, std::int64_t classes) {
  if (classes < 1) throw InputError("there are no classes", "Give their number, such as 10.");
  Shape shape = labels.shape();
  if (shape.size() > 1 && shape.back() == 1) shape.pop_back();
  labels.check_size(with_last(shape, classes));
  return labels.with(one_hot(labels.graph(), labels.reshaped(shape).id(), classes),
                     with_last(shape, classes));
}

/// Probabilities and logits look alike, and taking one for the other trains badly without a word.
Value logits_of(const Term& call, const Value& y_pred, bool is_linear) {
  const bool is_binary = call.name == "binary_crossentropy";
  if (const TensorId exact = exact_logits(y_pred.graph(), y_pred.tensor(), is_binary)) {
    return y_pred.with(exact);
  }
  if (!call.flag && !is_linear) {
    throw InputError(
        fmt::format("it is not clear whether {} gets probabilities or logits", call.name),
        "Add from_logits=True, or from_logits=False.");
  }
  return call.flag.value_or(true) ? y_pred : y_pred.map(is_binary ? clipped_logit : clipped_log);
}

}  // namespace

std::span<const Function> guest_functions() { return kGuests; }

Shape squeezed(Shape shape) {
  std::erase(shape, 1);
  return shape;
}

Value mean_of_each_sample(const Value& x) {
  const std::size_t first = x.is_batched() ? 1 : 0;
  if (x.shape().size() == first) return x;
  return x.mean(axes_between(first, x.shape().size())).reshaped(Shape(first, x.shape()[0]));
}

Value lower_draw(const Term& call, const Values& in, Lowering& lowering, const BatchAxis& batch) {
  const Shape shape = call.axes.value_or(Shape{0});
  if (shape.size() > kMaxSampleRank || std::ranges::any_of(shape, [](auto n) { return n < 1; })) {
    throw InputError("this is no shape of a sample", "Write it like 100, or (28, 28, 1).");
  }
  const bool is_normal = call.name == "random.normal";
  const TensorId drawn =
      lowering.noise({with_batch(batch.local_batch.size, shape)},
                     is_normal ? NoiseKind::standard_normal : NoiseKind::unit_uniform);
  const Value spread =
      Value::samples(lowering.graph(), drawn, batch) * (is_normal ? in[1] : in[1] - in[0]);
  return in[0] + (call.name == "random.randint" ? apply(ScalarOp::floor, spread) : spread);
}

Value lower_comparison(const Term& call, const Values& in, bool is_linear) {
  const std::string& name = call.name;
  if (name == "one_hot") return one_hot_rows(in[0], call.repeats);
  Value y_true = in[0];
  const Value& y_pred = in[1];
  if (name.starts_with("sparse") && !y_pred.shape().empty()) {
    y_true = one_hot_rows(y_true, y_pred.shape().back());
  }
  if (y_true.is_batched() && y_pred.is_batched() && y_true.shape() != y_pred.shape()) {
    if (squeezed(y_true.shape()) != squeezed(y_pred.shape())) {
      throw InputError(fmt::format("{} compares the shapes {} and {}", name, describe_shape(y_true),
                                   describe_shape(y_pred)),
                       "Give it two tensors of one shape, or a number and a tensor.");
    }
    y_true = y_true.reshaped(y_pred.shape());
  }
  if (name == "mean_squared_error") {
    return mean_of_each_sample(of_pair("square(a - b)", y_true, y_pred));
  }
  if (name == "mean_absolute_error") {
    return mean_of_each_sample(of_pair("abs(a - b)", y_true, y_pred));
  }
  const char* entropy = "-sum(a * log_softmax(b), axis=-1)";
  if (name == "binary_crossentropy") entropy = "softplus(b) - a * b";
  if (name == "kl_divergence") {
    entropy = "sum(a * (log(maximum(a, 1e-30)) - log_softmax(b)), axis=-1)";
  }
  return mean_of_each_sample(of_pair(entropy, y_true, logits_of(call, y_pred, is_linear)));
}

}  // namespace trainer
