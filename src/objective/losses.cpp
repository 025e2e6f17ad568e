// The losses by name, with Keras's arguments and formulas. Comparison explains the variables.

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <array>

#include "objective/loss_term.h"

namespace trainer {
namespace {

using Kind = TargetNeeds::Kind;
using Reader = LossTerm (*)(Arguments&, const ModelOutput&);

const TargetNeeds kQuantity{.is_quantity = true};

Formula formula_of(const std::string& text) {
  return Formula::parse(text, Comparison::variables());
}

double read_fraction(Arguments& arguments, const char* key, double fallback) {
  const Config* value = arguments.find(key);
  return value ? value->number(0, 1) : fallback;
}

/// The argument `axis` as a formula spells it.
std::string read_axes(Arguments& arguments, const char* fallback) {
  const Config* given = arguments.find("axis");
  if (!given) return fallback;
  Names axes;
  for (const Config& axis : given->elements()) axes.push_back(std::to_string(axis.integer(-8, 8)));
  return "[" + join(axes) + "]";
}

LossTerm crossentropy(LossKind kind, Arguments& arguments, const ModelOutput& output) {
  const bool is_binary = kind == LossKind::binary_crossentropy;
  if (!is_binary && channels_of(output) == 1) {
    throw InputError(
        fmt::format(
            "the loss is {}, but the model has one output unit, so it would always be zero.",
            arguments.name()),
        "Use binary_crossentropy with a sigmoid, or give the last layer one unit for each class.");
  }
  require_last_axis(arguments, output);
  return {.fused = kind,
          .from_logits = arguments.boolean("from_logits", false),
          .label_smoothing = read_fraction(arguments, "label_smoothing", 0),
          .needs = {is_binary ? Kind::probabilities : Kind::classes}};
}

LossTerm binary_crossentropy(Arguments& arguments, const ModelOutput& output) {
  return crossentropy(LossKind::binary_crossentropy, arguments, output);
}

/// Sparse or not is a property of the data, so one kind serves both.
LossTerm categorical_crossentropy(Arguments& arguments, const ModelOutput& output) {
  LossTerm term = crossentropy(LossKind::categorical_crossentropy, arguments, output);
  term.needs.ignored_class = read_ignored_class(arguments);
  return term;
}

LossTerm fitting_crossentropy(Arguments& arguments, const ModelOutput& output) {
  return channels_of(output) == 1 ? binary_crossentropy(arguments, output)
                                  : categorical_crossentropy(arguments, output);
}

LossTerm binary_focal(Arguments& arguments, const ModelOutput& output) {
  LossTerm term = binary_crossentropy(arguments, output);
  const double alpha = read_fraction(arguments, "alpha", 0.25);
  const std::string balance = arguments.boolean("apply_class_balancing", false)
                                  ? fmt::format("y_true * {0} + (1 - y_true) * (1 - {0})", alpha)
                                  : "1";
  term.formula = formula_of(
      fmt::format("p = {}; miss = y_true * (1 - p) + (1 - y_true) * p;"
                  "mean(({}) * miss ** {} * (softplus(logits) - logits * y_true), axis=-1)",
                  term.from_logits ? "sigmoid(y_pred)" : "y_pred", balance,
                  arguments.non_negative("gamma", 2)));
  return term;
}

LossTerm categorical_focal(Arguments& arguments, const ModelOutput& output) {
  LossTerm term = categorical_crossentropy(arguments, output);
  std::vector<double> alpha{0.25};
  if (const Config* given = arguments.find("alpha")) {
    alpha.clear();
    for (const Config& one : given->elements()) alpha.push_back(one.number(0));
    if (alpha.size() != 1 && std::ssize(alpha) != channels_of(output)) {
      given->refuse(fmt::format("one number, or one for each of {} classes", channels_of(output)));
    }
  }
  term.formula = formula_of(fmt::format(
      "p = clip({}, 1e-7, 1 - 1e-7); sum(-y_true * log(p) * (1 - p) ** {} * [0], axis=-1)",
      term.from_logits ? "softmax(y_pred)" : "y_pred / sum(y_pred, axis=-1, keepdims=True)",
      arguments.non_negative("gamma", 2)));
  // Written out, a factor for each of many classes would be too long for a formula.
  std::ranges::find(term.formula->terms, Term::Kind::vector, &Term::kind)->numbers = alpha;
  return term;
}

/// `ratio` is a formula of the sums `both`, `true` and `predicted`.
LossTerm overlap(const std::string& ratio, Arguments& arguments, const ModelOutput& output) {
  LossTerm term{.needs = {channels_of(output) > 1 ? Kind::classes : Kind::probabilities}};
  if (channels_of(output) > 1) term.needs.ignored_class = read_ignored_class(arguments);
  term.from_logits = arguments.boolean("from_logits", false);
  term.formula = formula_of(fmt::format(
      "t = y_true * labelled; p = {2} * labelled; both = sum(t * p, axis={0});"
      "true = sum(t, axis={0}); predicted = sum(p, axis={0}); 1 - {1}",
      read_axes(arguments, "None"), ratio, term.from_logits ? "probability" : "y_pred"));
  return term;
}

LossTerm dice(Arguments& arguments, const ModelOutput& output) {
  return overlap("2 * both / (true + predicted + 1e-7)", arguments, output);
}

LossTerm tversky(Arguments& arguments, const ModelOutput& output) {
  const double alpha = arguments.non_negative("alpha", 0.5);
  return overlap(fmt::format("both / (both + (predicted - both) * {} + (true - both) * {} + 1e-7)",
                             alpha, arguments.non_negative("beta", 0.5)),
                 arguments, output);
}

/// MONAI's: for each class and sample, and then their mean.
LossTerm dice_by_class(Arguments& arguments, const ModelOutput& output) {
  if (output.shape.size() < 2) {
    throw InputError(arguments.place() + ": DiceLoss needs an output with a value for each pixel.",
                     "For one class a sample, use a cross-entropy.");
  }
  const bool has_classes = channels_of(output) > 1;
  LossTerm term{.needs = {has_classes ? Kind::classes : Kind::probabilities}};
  if (has_classes) term.needs.ignored_class = read_ignored_class(arguments);
  term.from_logits = arguments.boolean("from_logits", false);
  const bool has_background = arguments.boolean("include_background", true);
  const Axes axes = axes_between(arguments.boolean("batch", false) ? 0 : 1, output.shape.size());
  const char* sizes = arguments.boolean("squared_pred", false) ? "t * t + p * p" : "t + p";
  const char* whole = arguments.boolean("jaccard", false) ? "2 * (sizes - both)" : "sizes";
  const double above = arguments.non_negative("smooth_nr", 1e-5);
  term.formula = formula_of(fmt::format(
      "t = y_true * labelled; p = probability * labelled; both = sum(t * p, axis=[{0}]);"
      "sizes = sum({1}, axis=[{0}]); each = 1 - (2 * both + {2}) / ({3} + {4}); mean(each{5}, "
      "axis=-1)",
      fmt::join(axes, ","), sizes, above, whole, arguments.non_negative("smooth_dr", 1e-5),
      has_background || !has_classes ? "" : "[..., 1:]"));
  return term;
}

LossTerm squared_error(Arguments& /*arguments*/, const ModelOutput& /*output*/) {
  return {.fused = LossKind::mean_squared_error, .needs = kQuantity};
}

LossTerm huber(Arguments& arguments, const ModelOutput& /*output*/) {
  return {.formula = formula_of(fmt::format("e = abs(y_pred - y_true); near = minimum(e, {});"
                                            "mean(near * (e - 0.5 * near), axis=-1)",
                                            arguments.non_negative("delta", 1))),
          .needs = kQuantity};
}

LossTerm cosine(Arguments& arguments, const ModelOutput& /*output*/) {
  return {.formula = formula_of(fmt::format(
              "-sum(normalize(y_true, axis={0}) * normalize(y_pred, axis={0}), axis={0})",
              read_axes(arguments, "-1")))};
}

/// The output is a distance, and the target is 1 for a pair of the same kind.
LossTerm contrastive(Arguments& arguments, const ModelOutput& /*output*/) {
  const Config* given = arguments.find("margin");
  const double margin = given ? given->number(1e-7) : 1;
  return {
      .formula = formula_of(fmt::format(
          "mean(y_true * y_pred ** 2 + (1 - y_true) * relu({} - y_pred) ** 2, axis=-1)", margin)),
      .needs = {Kind::probabilities},
      .margin = margin};
}

void read_target_shape(const Config& given, const ModelOutput& output, LossTerm& term) {
  Shape shape;
  for (const Config& size : given.elements()) shape.push_back(size.integer(1));
  term.sees_channels_first = output.channels_first;
  Shape stored = output.shape;
  if (output.channels_first) std::rotate(stored.begin(), stored.end() - 1, stored.end());
  const auto fits = [](std::int64_t size, std::int64_t own) { return own == kFree || own == size; };
  if (!std::ranges::equal(shape, stored, fits)) term.needs = {.shape = shape};
}

LossTerm expression(Arguments& arguments, const ModelOutput& output) {
  LossTerm term{.needs = usual_needs(output)};
  if (const Config* targets = arguments.find("targets")) {
    const auto kind = static_cast<Kind>(targets->choice({"values", "probabilities", "classes"}));
    term.needs = {.kind = kind, .is_quantity = kind == Kind::values && term.needs.is_quantity};
  }
  if (term.needs.kind == Kind::classes) term.needs.ignored_class = read_ignored_class(arguments);
  if (const Config* shape = arguments.find("target_shape")) read_target_shape(*shape, output, term);
  const Config& text = arguments.require("formula");
  const std::string& formula = text.string();
  try {
    term.formula = Formula::parse(formula, {"y_true", "y_pred", "logits"});
  } catch (const InputError& error) {
    throw InputError(fmt::format("{}: Expression {}", text.place(), error.what()), error.remedy());
  }
  return term;
}

struct LossEntry {
  std::string_view names;  ///< With spaces between them. The first is Keras's default.
  Reader read = nullptr;
  /// For those without arguments.
  const char* formula = nullptr;
  TargetNeeds needs;
};

const auto kLosses = std::to_array<LossEntry>({
    {"sparse_categorical_crossentropy", categorical_crossentropy},
    {"categorical_crossentropy", categorical_crossentropy},
    {"binary_crossentropy bce", binary_crossentropy},
    {"crossentropy ce", fitting_crossentropy},
    {"binary_focal_crossentropy", binary_focal},
    {"categorical_focal_crossentropy", categorical_focal},
    {"sparse_categorical_focal_crossentropy", categorical_focal},
    {"dice", dice},
    {"dice_loss", dice_by_class},
    {"tversky", tversky},
    {"mean_squared_error mse", squared_error},
    {"huber huber_loss", huber},
    {"cosine_similarity", cosine},
    {"contrastive contrastive_loss", contrastive},
    {"Expression", expression},
    {"mean_absolute_error mae", nullptr, "mean(abs(y_true - y_pred), axis=-1)", kQuantity},
    {"mean_absolute_percentage_error mape", nullptr,
     "100 * mean(abs(y_true - y_pred) / maximum(abs(y_true), 1e-7), axis=-1)"},
    {"mean_squared_logarithmic_error msle", nullptr,
     "mean((log1p(maximum(y_pred, 1e-7)) - log1p(maximum(y_true, 1e-7))) ** 2, axis=-1)"},
    {"log_cosh log_cosh_error", nullptr,
     "e = y_pred - y_true; mean(e + softplus(-2 * e) - log(2), axis=-1)", kQuantity},
    {"kl_divergence kld kullback_leibler_divergence", nullptr,
     "t = clip(y_true, 1e-7, 1); sum(t * log(t / clip(y_pred, 1e-7, 1)), axis=-1)"},
    {"poisson", nullptr, "mean(y_pred - y_true * log(y_pred + 1e-7), axis=-1)"},
    {"hinge", nullptr, "mean(relu(1 - (y_true - (y_true == 0)) * y_pred), axis=-1)"},
    {"squared_hinge", nullptr, "mean(relu(1 - (y_true - (y_true == 0)) * y_pred) ** 2, axis=-1)"},
    {"categorical_hinge",
     nullptr,
     "relu(max((1 - y_true) * y_pred, axis=-1) - sum(y_true * y_pred, axis=-1) + 1)",
     {Kind::classes}},
});

LossTerm::Divisor read_reduction(Arguments& arguments) {
  using enum LossTerm::Divisor;
  constexpr std::array kDivisors{rows, rows, rows, weights, nothing, rows_in_score};
  return kDivisors.at(arguments.choice("reduction", {"sum_over_batch_size", "mean", "auto",
                                                     "mean_with_sample_weight", "sum", "none"}));
}

}  // namespace

std::optional<LossTerm> LossTerm::read(Arguments& arguments, const ModelOutput& output) {
  for (const LossEntry& entry : kLosses) {
    const Names names = split(entry.names, ' ');
    if (std::ranges::none_of(names, [&](const auto& one) { return arguments.is(one); })) continue;
    LossTerm term = entry.read
                        ? entry.read(arguments, output)
                        : LossTerm{.formula = formula_of(entry.formula), .needs = entry.needs};
    if (channels_of(output) == 1) term.needs.kind = std::min(term.needs.kind, Kind::probabilities);
    term.name = names[0];
    term.place = arguments.place();
    term.divisor = read_reduction(arguments);
    term.counts_masked = arguments.boolean("counts_masked", false);
    return term;
  }
  return std::nullopt;
}

Names LossTerm::known_names() {
  Names names;
  for (const LossEntry& entry : kLosses) names.push_back(split(entry.names, ' ')[0]);
  return names;
}

}  // namespace trainer
