// Metrics that follow from how many true and false targets score above a threshold. The device
// counts the scores between each two thresholds, and the rest is done once, at the end.

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>

#include "graph/operations/bincount.h"
#include "objective/loss_term.h"
#include "objective/metric.h"

namespace trainer {
namespace {

struct Confusion {
  double true_positives = 0, false_positives = 0, true_negatives = 0, false_negatives = 0;

  double predicted() const { return true_positives + false_positives; }
  double positives() const { return true_positives + false_negatives; }
  double precision() const { return Metric::ratio(true_positives, predicted()); }
  double recall() const { return Metric::ratio(true_positives, positives()); }
  double fall_out() const {
    return Metric::ratio(false_positives, false_positives + true_negatives);
  }
};

/// `counts` has the false targets' bins, then the true ones'. Entry t of the result takes bins t
/// and above for positive, so its first takes all and its last takes none.
std::vector<Confusion> confusions_of(Metric::Sums counts) {
  const std::size_t bins = counts.size() / 2;
  const Metric::Sums negatives = counts.first(bins);
  const Metric::Sums positives = counts.last(bins);
  std::vector<Confusion> all{{std::reduce(positives.begin(), positives.end()),
                              std::reduce(negatives.begin(), negatives.end())}};
  for (std::size_t bin = 0; bin < bins; ++bin) {
    const Confusion& last = all.back();
    all.push_back({last.true_positives - positives[bin], last.false_positives - negatives[bin],
                   last.true_negatives + negatives[bin], last.false_negatives + positives[bin]});
  }
  return all;
}

/// 1 for the k largest scores of each row.
Value among_top(std::int64_t k, const Comparison& comparison) {
  const std::int64_t channels = comparison.channels();
  Graph& graph = comparison.graph();
  Bindings variables{{"channel", {graph, iota(graph, channels)}}, {"taken", {graph, 0.0}}};
  for (std::int64_t place = 0; place < std::min(k, channels); ++place) {
    variables["taken"] = comparison.compute(
        "taken + (channel == argmax(where(taken, -3e38, score), keepdims=True))", variables);
  }
  return variables["taken"];
}

Metric at_one_threshold(Arguments& arguments, const ModelOutput& output, bool takes_top_k) {
  const std::int64_t top_k = takes_top_k ? arguments.integer("top_k", 0, 1) : 0;
  if (top_k > 100) arguments.require("top_k").refuse("at most 100");
  double threshold = top_k > 0 ? -1e10 : 0.5;
  const Config* given = arguments.find("thresholds");
  if (given) {
    const std::vector<Config> all = given->elements();
    if (all.size() != 1) given->refuse("one number", "Name the metric once for each threshold.");
    threshold = all[0].number();
  }
  std::string formula = fmt::format("(({} > {}) * chosen + 2 * (y_true != 0))",
                                    given ? "score" : "probability", threshold);
  if (const Config* only = takes_top_k ? arguments.find("class_id") : nullptr) {
    formula += fmt::format("[..., {}]", only->integer(0, channels_of(output) - 1));
  }
  return {.sum_count = 4, .lower = [=](const Comparison& comparison, bool is_weighted) {
            const Value chosen =
                top_k > 0 ? among_top(top_k, comparison) : Value(comparison.graph(), 1.0);
            const Value bins = comparison.compute(formula, {{"chosen", chosen}});
            return TensorIds{
                bincount(comparison.graph(), bins.id(), comparison.row_weights(is_weighted), 4)};
          }};
}

struct Curve {
  enum class Heights { interpolation, minoring, majoring };
  bool is_precision_recall;
  Heights heights;

  /// Davis and Goadrich's: the counts are linear between two thresholds, and precision is not.
  static double interpolated(const Confusion& a, const Confusion& b) {
    const double gained = a.true_positives - b.true_positives;
    const double slope = Metric::ratio(gained, a.predicted() - b.predicted());
    const double intercept = b.true_positives - slope * b.predicted();
    const double growth = b.predicted() > 0 ? a.predicted() / b.predicted() : 1;
    return Metric::ratio(slope * (gained + intercept * std::log(growth)), b.positives());
  }

  double area_between(const Confusion& a, const Confusion& b) const {
    if (is_precision_recall && heights == Heights::interpolation) return interpolated(a, b);
    const auto x = is_precision_recall ? &Confusion::recall : &Confusion::fall_out;
    const auto y = is_precision_recall ? &Confusion::precision : &Confusion::recall;
    const double low = std::min((a.*y)(), (b.*y)());
    const double high = std::max((a.*y)(), (b.*y)());
    const std::array by_rule{(low + high) / 2, low, high};
    return ((a.*x)() - (b.*x)()) * by_rule.at(static_cast<std::size_t>(heights));
  }

  double area(Metric::Sums counts) const {
    std::vector<Confusion> points = confusions_of(counts);
    // Exactly, whatever rounding the weights have left.
    points.back().true_positives = points.back().false_positives = 0;
    double sum = 0;
    for (std::size_t t = 1; t < points.size(); ++t) sum += area_between(points[t - 1], points[t]);
    return sum;
  }
};

/// The thresholds between the bins, unless they are evenly spaced. Keras 2 saves even ones too.
std::vector<float> read_uneven_thresholds(const Config& given, std::int64_t& bins) {
  std::vector<float> thresholds;
  for (const Config& one : given.elements()) {
    thresholds.push_back(static_cast<float>(one.number(0, 1)));
  }
  std::ranges::sort(thresholds);
  bins = std::ssize(thresholds) + 1;
  bool is_even = true;
  for (std::int64_t t = 1; t < bins; ++t) {
    is_even &=
        std::abs(thresholds[t - 1] - static_cast<double>(t) / static_cast<double>(bins)) < 1e-7;
  }
  if (is_even) return {};
  if (bins > 101) given.refuse("at most 100 numbers", "Use num_thresholds for evenly spaced ones.");
  return thresholds;
}

Metric area_under_curve(Arguments& arguments, const ModelOutput& output) {
  constexpr std::int64_t kMaxSums = 1 << 20;
  const Curve curve{arguments.choice("curve", {"ROC", "PR", "roc", "pr"}) % 2 == 1,
                    static_cast<Curve::Heights>(arguments.choice(
                        "summation_method", {"interpolation", "minoring", "majoring"}))};
  std::int64_t bins = arguments.integer("num_thresholds", 200, 2) - 1;
  std::vector<float> uneven;
  if (const Config* given = arguments.find("thresholds")) {
    uneven = read_uneven_thresholds(*given, bins);
  }
  const std::int64_t curves = arguments.boolean("multi_label", false) ? channels_of(output) : 1;
  if (const Config* labels = arguments.find("num_labels")) labels->integer(curves, curves);
  if (const Config* weights = arguments.find("label_weights")) {
    weights->refuse("null", "Remove it.");
  }
  if (curves < 1 || 2 * bins * curves > kMaxSums) {
    throw InputError(fmt::format("{}: AUC would keep more than {} counts.", arguments.place(),
                                 with_commas(kMaxSums)),
                     "Lower num_thresholds, or turn multi_label off.");
  }
  const char* score = "probability";
  if (const Config* logits = arguments.find("from_logits")) {
    score = logits->boolean() ? "sigmoid(score)" : "score";
  }

  Metric metric{.name = "auc", .higher_is_better = true, .sum_count = 2 * bins * curves};
  metric.lower = [=](const Comparison& comparison, bool is_weighted) {
    Graph& graph = comparison.graph();
    Bindings variables{{"p", comparison.compute(score)},
                       {"bins", {graph, static_cast<double>(bins)}},
                       {"curve", {graph, iota(graph, curves)}},
                       {"bin", {graph, 0.0}}};
    if (uneven.empty()) {
      variables["bin"] = comparison.compute("clip(ceil(p * bins) - 1, 0, bins - 1)", variables);
    }
    for (const double threshold : uneven) {
      variables["bin"] = comparison.compute(fmt::format("bin + (p > {})", threshold), variables);
    }
    // Keras pools the units of one-hot targets, and takes no class numbers. For two classes, people
    // mean the curve of class 1.
    const bool has_numbers = graph.spec(comparison.targets().values).count() !=
                             graph.spec(comparison.variable("y_pred").id()).count();
    const bool is_binary = has_numbers && comparison.channels() == 2 && curves == 1;
    const Value places = comparison.compute(
        fmt::format("(bin + bins * ((y_true != 0) + 2 * curve)){}", is_binary ? "[..., 1]" : ""),
        variables);
    return TensorIds{
        bincount(graph, places.id(), comparison.row_weights(is_weighted), 2 * bins * curves)};
  };
  metric.finish = [=](Metric::Sums sums) {
    double area = 0;
    for (std::int64_t c = 0; c < curves; ++c) {
      area += curve.area(sums.subspan(2 * bins * c, 2 * bins));
    }
    return std::vector{area / static_cast<double>(curves)};
  };
  return metric;
}

struct ThresholdEntry {
  const char* name;
  bool higher_is_better;
  double (*score)(const Confusion&);
  bool takes_top_k = false;
};

constexpr auto kAtOneThreshold = std::to_array<ThresholdEntry>({
    {"precision", true, [](const Confusion& c) { return c.precision(); }, true},
    {"recall", true, [](const Confusion& c) { return c.recall(); }, true},
    {"true_positives", true, [](const Confusion& c) { return c.true_positives; }},
    {"true_negatives", true, [](const Confusion& c) { return c.true_negatives; }},
    {"false_positives", false, [](const Confusion& c) { return c.false_positives; }},
    {"false_negatives", false, [](const Confusion& c) { return c.false_negatives; }},
});

}  // namespace

std::optional<Metric> read_threshold_metric(Arguments& arguments, const ModelOutput& output) {
  if (arguments.is("auc")) return area_under_curve(arguments, output);
  for (const ThresholdEntry& entry : kAtOneThreshold) {
    if (!arguments.is(entry.name)) continue;
    Metric metric = at_one_threshold(arguments, output, entry.takes_top_k);
    metric.name = entry.name;
    metric.higher_is_better = entry.higher_is_better;
    metric.finish = [entry](Metric::Sums sums) {
      return std::vector{entry.score(confusions_of(sums)[1])};
    };
    return metric;
  }
  return std::nullopt;
}

}  // namespace trainer
