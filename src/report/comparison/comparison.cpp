#include "report/comparison/comparison.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <numeric>

#include "report/settings_text.h"

namespace trainer {
namespace {

/// They change neither a run's result nor its speed on the device.
const Names kIdleKeys{"quiet",         "profile",          "trace", "cache-dir", "cache-size",
                      "stall-timeout", "checkpoint-every", "keras"};

void add_once(Names& names, const std::string& name) {
  if (!is_among(name, names)) names.push_back(name);
}

std::string value_of(const RunRecord& run, const std::string& key) {
  const Config* value = run.settings.find(key);
  return value ? in_one_line(*value) : "";
}

/// Keras numbers its layers' names anew for each model, which would make all layers differ.
Config without_names(Config value) {
  std::erase_if(value.items, [](const Config& item) { return item.key == "name"; });
  for (Config& item : value.items) item = without_names(std::move(item));
  return value;
}

/// The parts of each run's value that some other run lacks.
Names own_parts(const std::vector<RunRecord>& runs, const std::string& key) {
  std::vector<Names> parts;
  for (const RunRecord& run : runs) {
    const Config* value = run.settings.find(key);
    parts.push_back(value ? parts_of(without_names(*value)) : Names{});
  }
  Names cells;
  for (Names own : parts) {
    std::erase_if(own, [&](const std::string& part) {
      return std::ranges::all_of(parts, [&](const Names& other) { return is_among(part, other); });
    });
    cells.push_back(own.empty() ? "-" : join(own));
  }
  return cells;
}

/// `values` are the whole ones.
RunComparison::Difference difference_in(const std::string& key, const Names& values, Names cells) {
  constexpr std::size_t kLongestCell = 44, kLongestVariant = 400;
  Names distinct, shown;
  for (std::size_t r = 0; r < values.size(); ++r) {
    add_once(distinct, values[r]);
    add_once(shown, cells[r]);
  }
  const bool is_short = std::ranges::max(cells, {}, &std::string::size).size() <= kLongestCell;
  if (is_short && shown.size() == distinct.size()) return {key, cells};
  Names variants(distinct.size());
  for (std::size_t r = 0; r < values.size(); ++r) {
    const std::size_t variant = std::ranges::find(distinct, values[r]) - distinct.begin();
    // The same parts may come in another order.
    std::string text = shown.size() == distinct.size() ? cells[r] : values[r];
    if (text.size() > kLongestVariant) {
      text = text.substr(0, text.rfind(' ', kLongestVariant)) + " ...";
    }
    variants[variant] = text;
    cells[r] = RunComparison::Difference::variant_name(variant);
  }
  return {key, cells, variants};
}

Names scores_to_show(const std::vector<RunRecord>& runs) {
  Names names;
  for (const RunRecord& run : runs) {
    if (!run.monitor.empty()) add_once(names, run.monitor);
  }
  for (const RunRecord& run : runs) {
    const Scores scores = run.best_scores();
    const bool is_validated = find_score(scores, "val_loss").has_value();
    for (const Score& score : scores) {
      if (!score.is_of_one_class && score.name.starts_with("val_") == is_validated) {
        add_once(names, score.name);
      }
    }
  }
  return names;
}

}  // namespace

std::string RunComparison::Difference::variant_name(std::size_t variant) {
  return fmt::format("({})", variant + 1);
}

RunComparison::RunComparison(std::vector<RunRecord> all)
    : runs(std::move(all)), scores(scores_to_show(runs)) {
  Names keys;
  for (const RunRecord& run : runs) {
    for (const Config& setting : run.settings.items) add_once(keys, setting.key);
  }
  const auto is_draw = [](const std::string& key) { return key == "fold" || key == "seed"; };
  std::stable_partition(keys.begin(), keys.end(), std::not_fn(is_draw));
  Names recipes(runs.size());
  for (const std::string& key : keys) {
    Names values;
    for (const RunRecord& run : runs) values.push_back(value_of(run, key));
    if (is_among(key, kIdleKeys) || std::ranges::count(values, values[0]) == std::ssize(values)) {
      continue;
    }
    differences.push_back(difference_in(key, values, own_parts(runs, key)));
    for (std::size_t r = 0; r < runs.size(); ++r) {
      // Two of five folds are no part of a cross-validation with ten.
      recipes[r] +=
          key == "seed" ? "" : values[r].substr(key == "fold" ? values[r].find('/') + 1 : 0) + "\n";
    }
  }
  for (std::size_t r = 0; r < runs.size(); ++r) {
    const auto same = std::ranges::find(groups, recipes[r],
                                        [&](const Group& group) { return recipes[group[0]]; });
    (same == groups.end() ? groups.emplace_back() : *same).push_back(r);
  }
}

RunComparison::Spread RunComparison::spread(const Group& group, const std::string& score) const {
  std::vector<double> values;
  for (const std::size_t r : group) {
    const std::optional<double> value = find_score(runs[r].best_scores(), score);
    if (value && runs[r].is_finished()) values.push_back(*value);
  }
  const auto count = static_cast<double>(values.size());
  const double mean = values.empty() ? NAN : std::reduce(values.begin(), values.end()) / count;
  double squares = 0;
  for (const double value : values) squares += (value - mean) * (value - mean);
  return {mean, count < 2 ? NAN : std::sqrt(squares / (count - 1)), std::ssize(values)};
}

std::optional<std::size_t> RunComparison::leader() const {
  const auto first = std::ranges::find_if(runs, &RunRecord::is_finished);
  const auto is_other = [&](const RunRecord& run) {
    return run.is_finished() && run.monitor != first->monitor;
  };
  if (groups.size() < 2 || first == runs.end() || first->monitor.empty() ||
      std::ranges::any_of(runs, is_other)) {
    return std::nullopt;
  }
  std::optional<std::size_t> best;
  double highest = -INFINITY;
  for (std::size_t g = 0; g < groups.size(); ++g) {
    const double merit =
        spread(groups[g], first->monitor).mean * (first->higher_is_better ? 1 : -1);
    if (!(merit > highest)) continue;
    highest = merit;
    best = g;
  }
  return best;
}

}  // namespace trainer
