#include "objective/loss_term.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>

#include "graph/operations/elementwise.h"
#include "graph/operations/rearrange.h"

namespace trainer {
namespace {

Value smoothed_targets(const LossTerm& term, const Comparison& comparison) {
  const double classes =
      term.fused == LossKind::binary_crossentropy ? 2 : static_cast<double>(comparison.channels());
  return comparison.variable("y_true").scaled(1 - term.label_smoothing,
                                              term.label_smoothing / classes);
}

Value with_channels_first(const Value& x) {
  Axes order = axes_between(0, x.shape().size());
  Shape shape = x.shape();
  std::rotate(order.begin() + 1, order.end() - 1, order.end());
  std::rotate(shape.begin() + 1, shape.end() - 1, shape.end());
  return x.with(transpose(x.graph(), x.id(), order), shape);
}

Bindings variables_of(const LossTerm& term, const Comparison& comparison, TensorId logits) {
  const Value& y_pred = comparison.variable("y_pred");
  Bindings variables{{"y_pred", y_pred},
                     {"y_true", smoothed_targets(term, comparison)},
                     {"logits", y_pred.with(logits)}};
  for (auto& [name, value] : variables) {
    if (term.sees_channels_first) value = with_channels_first(value);
  }
  if (term.needs.shape) {
    variables["y_true"] = Value::samples(comparison.graph(), comparison.targets().values,
                                         {comparison.local_batch(), true})
                              .reshaped(with_batch(1, *term.needs.shape));
  }
  return variables;
}

Value computed(const LossTerm& term, const Comparison& comparison, const Bindings& variables) {
  try {
    return comparison.compute(term.formula.value(), variables);
  } catch (const InputError& error) {
    throw InputError(fmt::format("{}: {} {}", term.place, term.name, error.what()), error.remedy());
  }
}

}  // namespace

bool LossTerm::reads(const char* variable) const {
  return formula && std::ranges::count(formula->terms, variable, &Term::name) > 0;
}

std::string LossTerm::meaning() const {
  std::string terms;
  for (const Term& term : formula ? formula->terms : std::vector<Term>{}) {
    terms += fmt::format("{}({};{};{};{}", term.name, fmt::join(term.numbers, ","),
                         fmt::join(term.operands, ","), term.axes ? to_string(*term.axes) : "",
                         term.keepdims);
    for (const Subscript& one : term.subscripts) {
      terms += fmt::format(";{}:{}:{}:{}", static_cast<int>(one.kind),
                           one.start.value_or(INT64_MAX), one.stop.value_or(INT64_MAX), one.step);
    }
  }
  return fmt::format("{} {} {} {} {} {} {} {}", fused ? static_cast<int>(*fused) : -1, terms,
                     from_logits, label_smoothing, static_cast<int>(divisor), counts_masked, weight,
                     needs.ignored_class.value_or(INT32_MIN));
}

SumAndCount LossTerm::lower(const Comparison& comparison, bool with_sample_weights) const {
  Graph& graph = comparison.graph();
  const Value& y_pred = comparison.variable("y_pred");
  const bool is_binary = fused ? fused == LossKind::binary_crossentropy
                               : comparison.reading().is_multi_label || comparison.channels() == 1;
  const TensorId input = is_crossentropy() || reads("logits")
                             ? comparison.logits(is_binary, from_logits)
                             : y_pred.id();
  Targets targets = comparison.targets();
  if (!with_sample_weights) targets.weights = {};
  targets.label_smoothing = label_smoothing;
  if (!formula && divisor == Divisor::rows && !comparison.has_mask()) {
    return sum_loss(graph, fused.value(), input, targets);
  }

  const TensorId weights = comparison.row_weights(with_sample_weights);
  TensorId sum;
  double terms_per_row = 1;
  if (formula) {
    const Value value = computed(*this, comparison, variables_of(*this, comparison, input));
    sum = comparison.sum_over_rows(value, weights);
    terms_per_row = static_cast<double>(element_count(value.shape())) /
                    static_cast<double>(comparison.rows_per_sample());
    if (!value.is_batched()) {
      terms_per_row /= static_cast<double>(comparison.local_batch().global_size);
    }
  } else {
    targets.weights = weights;
    sum = sum_loss(graph, fused.value(), input, targets).sum;
  }
  if (divisor == Divisor::weights) return {sum, comparison.count(weights)};
  if (divisor == Divisor::rows) {
    const Comparison counted = counts_masked ? comparison.without_mask() : comparison;
    return {sum, comparison.count(counted.row_weights(false))};
  }
  if (divisor == Divisor::rows_in_score) {
    const auto terms = static_cast<float>(terms_per_row);
    return {affine(graph, sum, terms), affine(graph, comparison.count({}), terms)};
  }

  // Each sample then counts for the whole batch's sum.
  const LocalBatch& local_batch = comparison.local_batch();
  return {affine(graph, sum,
                 static_cast<float>(terms_per_row * static_cast<double>(local_batch.global_size))),
          fill(graph, {}, static_cast<float>(local_batch.size))};
}

TargetNeeds usual_needs(const ModelOutput& output) {
  if (!output.gives_probabilities) return {.is_quantity = true};
  return {channels_of(output) > 1 ? TargetNeeds::Kind::classes : TargetNeeds::Kind::probabilities};
}

void require_last_axis(Arguments& arguments, const ModelOutput& output) {
  const Config* axis = arguments.find("axis");
  if (!axis || axis->text == "-1" || axis->text == std::to_string(output.shape.size())) return;
  axis->refuse("the output's last axis, -1",
               "End the model with a Permute layer that puts the classes last.");
}

std::optional<int> read_ignored_class(Arguments& arguments) {
  const Config* ignored = arguments.find("ignore_class");
  if (!ignored) return std::nullopt;
  return static_cast<int>(ignored->integer(-(1 << 24), 1 << 24));
}

}  // namespace trainer
