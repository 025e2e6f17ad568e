#include "objective/comparison.h"

#include "graph/inspection.h"
#include "graph/operations/activation.h"
#include "graph/operations/elementwise.h"
#include "graph/operations/shape.h"

namespace trainer {
namespace {

TensorId sum_of_all(Graph& graph, TensorId x) {
  return reshape(graph, reduce(graph, Reduction::sum, x, axes_between(0, graph.shape(x).size())),
                 {});
}

}  // namespace

// The graph is pruned later, so a variable that no formula uses costs nothing.
Comparison::Comparison(Graph& graph, const LocalBatch& local_batch, TensorId output, TensorId mask,
                       const Truth& truth, std::optional<int> ignored_class, const Reading& reading)
    : graph_(&graph),
      local_batch_(local_batch),
      mask_(mask),
      truth_(truth),
      ignored_class_(ignored_class),
      reading_(reading) {
  Value y_pred = Value::samples(graph, output, {local_batch, true});
  if (y_pred.shape().size() == 1) y_pred = y_pred.reshaped({1, 1});
  variables_["y_pred"] = y_pred;
  variables_["labelled"] = Value(graph, 1.0);

  if (truth.has_gaps) leave_out_gaps();
  const Value targets = Value::samples(graph, truth_.targets, {local_batch, true});
  if (element_count(targets.shape()) == element_count(y_pred.shape())) {
    variables_["y_true"] = targets.reshaped(y_pred.shape());
    variables_["label"] = labels();
  } else if (element_count(targets.shape()) != rows_per_sample()) {
    // Only a formula that states their shape can read such targets.
    variables_["y_true"] = compute("zeros_like(y_pred)");
    variables_["label"] = labels();
  } else {
    Shape rows = y_pred.shape();
    rows.back() = 1;
    variables_["label"] = targets.reshaped(rows);
    const Value classes(graph, iota(graph, channels()));
    variables_["y_true"] = apply(ScalarOp::equal, variable("label"), classes);
    if (ignored_class) {
      variables_["labelled"] =
          apply(ScalarOp::not_equal, variable("label"), Value(graph, *ignored_class));
      const TensorId labelled = variable("labelled").id();
      present_ = present_ ? multiply(graph, present_, labelled) : labelled;
    }
  }
  variables_["score"] = reading.margin ? y_pred.scaled(-1 / *reading.margin, 1) : y_pred;
  variables_["probability"] = variable("score");
  if (reading.is_logits && !exact_logits(graph, output, false)) {
    variables_["probability"] =
        compute(channels() == 1 || reading.is_multi_label ? "sigmoid(score)" : "softmax(score)");
  }
}

/// A row with a missing target is masked, and its targets become zeros, which every loss can take.
void Comparison::leave_out_gaps() {
  const Shape& stored = graph().shape(truth_.targets);
  const Shape rows{local_batch_.size, rows_per_sample(), 1};
  const std::int64_t width = element_count(without_batch(stored)) / rows_per_sample();
  const TensorId by_row = reshape(graph(), truth_.targets, {rows[0], rows[1], width});
  const TensorId missing = binary(graph(), ScalarOp::not_equal, by_row, by_row);
  const TensorId present =
      affine(graph(), reduce(graph(), Reduction::maximum, missing, {2}), -1, 1);
  truth_.targets = reshape(graph(), binary(graph(), ScalarOp::keep, by_row, present), stored);
  mask_ = mask_ ? multiply(graph(), reshape(graph(), mask_, rows), present) : present;
  Shape column = graph().shape(variable("y_pred").id());
  column.back() = 1;
  present_ = reshape(graph(), present, column);
}

Value Comparison::labels() const {
  return compute(channels() == 1 ? "y_true > 0.5" : "argmax(y_true, keepdims=True)");
}

Names Comparison::variables() {
  return {"y_true", "y_pred", "label", "labelled", "logits", "score", "probability"};
}

std::int64_t Comparison::rows_per_sample() const {
  return element_count(variable("y_pred").shape()) / channels();
}

Comparison Comparison::in_original_units() const {
  if (!truth_.deviation) return *this;
  const auto restored = [&](const char* name) {
    const TensorId scaled = multiply(graph(), variable(name).id(), truth_.deviation);
    return binary(graph(), ScalarOp::add, scaled, truth_.mean);
  };
  const TensorId output = restored("y_pred");
  TensorId targets = restored("y_true");
  if (present_) targets = binary(graph(), ScalarOp::keep, targets, present_);
  Comparison original(graph(), local_batch_, output, mask_, {targets, truth_.weights}, {},
                      reading_);
  original.present_ = present_;
  return original;
}

Value Comparison::compute(const Formula& formula, Bindings further) const {
  further.insert(variables_.begin(), variables_.end());
  // A formula that pools its rows, as Dice does, never meets their weights.
  for (const char* name : {"y_true", "y_pred", "probability"}) {
    if (!present_ || !further.contains(name)) continue;
    Value& values = further.at(name);
    values = values.with(binary(graph(), ScalarOp::keep, values.id(), present_));
  }
  return lower_formula(formula, further, graph());
}

Value Comparison::compute(const std::string& formula, const Bindings& further) const {
  Names names = variables();
  for (const auto& [name, value] : further) names.push_back(name);
  return compute(Formula::parse(formula, names), further);
}

TensorId Comparison::logits(bool is_binary, bool from_logits) const {
  const TensorId y = variable("y_pred").id();
  if (const TensorId exact = exact_logits(graph(), y, is_binary)) return exact;
  if (from_logits) return y;
  return is_binary ? clipped_logit(graph(), y) : clipped_log(graph(), y);
}

TensorId Comparison::row_weights(bool with_sample_weights) const {
  const Shape rows{local_batch_.size, rows_per_sample(), 1};
  TensorId product;
  for (const TensorId factor :
       {variable("labelled").id(), mask_, with_sample_weights ? truth_.weights : TensorId{}}) {
    if (!factor) continue;
    const TensorId by_row = reshape(graph(), factor, rows);
    product = product ? multiply(graph(), product, by_row) : by_row;
  }
  return product;
}

TensorId Comparison::count(TensorId weights) const {
  if (weights) return sum_of_all(graph(), weights);
  return fill(graph(), {}, static_cast<float>(local_batch_.size * rows_per_sample()));
}

TensorId Comparison::sum_over_rows(const Value& value, TensorId weights) const {
  const TensorId values = value.tensor();
  const std::int64_t elements = element_count(value.shape());
  const std::int64_t rows = rows_per_sample();
  const auto scaled_sum = [&](TensorId x, double numerator) {
    const double scale = numerator / static_cast<double>(elements);
    return scale == 1 ? sum_of_all(graph(), x)
                      : affine(graph(), sum_of_all(graph(), x), static_cast<float>(scale));
  };
  if (!value.is_batched()) {
    const TensorId mean_value = scaled_sum(values, 1);
    return multiply(graph(), mean_value, count(weights));
  }
  if (!weights) return scaled_sum(values, static_cast<double>(rows));

  const std::int64_t parts = elements == rows || elements == rows * channels() ? rows : 1;
  const TensorId by_part = reshape(graph(), values, {local_batch_.size, parts, elements / parts});
  const TensorId sums = reduce(graph(), Reduction::sum, by_part, {2});
  // A row that does not count may hold anything, NaN included.
  const TensorId kept = binary(graph(), ScalarOp::keep, multiply(graph(), sums, weights), weights);
  return scaled_sum(kept, static_cast<double>(parts));
}

}  // namespace trainer
