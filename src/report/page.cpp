#include "report/page.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "report/html.h"
#include "report/settings_text.h"
#include "report/verdict.h"

namespace trainer {
namespace {

using html::text;

class Curves {
 public:
  /// The page has at least one epoch.
  Curves(const Page& page, const Summary::EpochScores& epochs)
      : page_(page),
        best_(epochs.best),
        scores_(epochs.best.scores),
        monitor_(epochs.monitor.name) {
    for (const History::Row& row : page.history.rows) rates_.push_back(row.learning_rate);
  }

  std::string tiles() const {
    constexpr std::size_t kMostTiles = 3;
    const bool is_validated = has("val_loss");
    // Scores that only validation gives say more than the parts of the loss.
    const bool has_own = is_only_validated(scores_.back().name);
    Names names;
    for (const Score& score : scores_) {
      if (score.name.starts_with("val_") != is_validated) continue;
      if (score.is_background || has(score.name + kForegroundSuffix)) continue;
      if (!has_own || is_only_validated(score.name)) names.push_back(score.name);
    }
    std::stable_partition(names.begin(), names.end(), [&](const std::string& name) {
      return !find_score(page_.scores, name).has_value();
    });
    if (!has_own) names.resize(std::min(names.size(), kMostTiles));
    std::string all;
    for (const std::string& name : names) {
      all += fmt::format(R"(<div><b>{:.4g}</b><span class="soft">{}, {} epoch</span></div>)",
                         find_score(scores_, name).value_or(NAN), text(name),
                         monitor_.empty() ? "last" : "best");
    }
    return all;
  }

  std::string render() const {
    constexpr std::size_t kMostCharts = 12;
    const std::vector<html::Chart::Mark> all_marks = marks();
    std::string charts;
    for (std::size_t c = 0; c < std::min(scores_.size(), kMostCharts); ++c) {
      const std::string& name = scores_[c].name;
      if (name == "val_loss") break;
      html::Chart chart{name, "epoch", 1, {{"training", curve(name)}}, all_marks};
      if (has("val_" + name)) chart.lines.push_back({"validation", curve("val_" + name)});
      charts += chart.render();
    }
    for (const Score& score : scores_) {
      const std::string& name = score.name;
      if (!is_only_validated(name)) continue;
      charts += html::Chart{name, "epoch", 1, {{"validation", curve(name)}}, all_marks}.render();
    }
    if (page_.has_schedule) {
      charts += html::Chart{"learning rate", "epoch", 1, {{"training", rates_}}}.render();
    }
    return fmt::format(
        R"(<section><h2>Learning curves</h2><p class="soft">The green line is epoch {}, {}.{}</p><div class="charts">{}</div></section>)",
        best_.epoch, monitor_.empty() ? "the last" : "the best by " + text(monitor_),
        all_marks.size() > 1 ? " At a dashed line the learning rate drops." : "", charts);
  }

 private:
  bool has(const std::string& name) const { return find_score(scores_, name).has_value(); }
  std::vector<double> curve(const std::string& name) const { return page_.history.curve(name); }

  bool is_only_validated(const std::string& name) const {
    return has("val_loss") && name.starts_with("val_") && !has(name.substr(4)) &&
           !has("val_" + name);
  }

  std::vector<html::Chart::Mark> marks() const {
    std::vector<html::Chart::Mark> all{{static_cast<double>(best_.epoch), true}};
    for (std::size_t row = 1; row < rates_.size() && !page_.has_schedule; ++row) {
      if (rates_[row] < rates_[row - 1]) all.push_back({static_cast<double>(row) + 0.5, false});
    }
    return all;
  }

  const Page& page_;
  const History::Row& best_;
  const Scores& scores_;
  const std::string& monitor_;
  std::vector<double> rates_;
};

std::string piece(std::size_t colour, double fraction) {
  return fmt::format(R"(<i class="s{}" style="width:{:.2f}%"></i>)", colour, 100 * fraction);
}

std::string row(const std::string& name, const std::string& pieces, const std::string& note) {
  return fmt::format(R"(<span>{}</span><span class="bar">{}</span><span class="soft">{}</span>)",
                     name, pieces, note);
}

std::string render_verdict(const Verdict& verdict) {
  if (!verdict.bottleneck) return "";
  return fmt::format(R"(<section class="verdict s{}"><h2>{}</h2><p>{}</p></section>)",
                     static_cast<int>(*verdict.bottleneck), text(verdict.finding),
                     text(verdict.advice));
}

std::string render_ranks(const Summary& summary) {
  std::string legend, rows;
  for (std::size_t c = 0; c < kCauseNames.size(); ++c) {
    legend += fmt::format(R"(<span class="key s{}">{} {}</span>)", c, kCauseNames[c],
                          percent(summary.verdict.fractions.values[c]));
  }
  for (std::size_t r = 0; r < summary.ranks.size(); ++r) {
    const RankSummary& rank = summary.ranks[r];
    std::string pieces;
    for (std::size_t c = 0; c < kCauseNames.size(); ++c) {
      pieces += piece(c, rank.seconds.values[c] / std::max(rank.seconds.total(), 1e-9));
    }
    rows += row(fmt::format(R"(Rank {} <span class="soft">{}, {}</span>)", r, text(rank.host),
                            text(rank.device)),
                pieces, format_bytes(rank.peak_bytes) + " of " + format_bytes(rank.memory_bytes));
  }
  return fmt::format(
      R"(<section><h2>Time and memory</h2><p class="soft">{}</p><div class="rows">{}</div></section>)",
      legend, rows);
}

std::string render_layers(const std::vector<Profile::Row>& layers) {
  constexpr std::size_t kMostShown = 8;
  if (layers.empty()) return "";
  std::string rows;
  for (std::size_t i = 0; i < std::min(layers.size(), kMostShown); ++i) {
    rows += row(
        text(layers[i].name), piece(0, layers[i].fraction / layers[0].fraction),
        fmt::format("{}, {:.3g} ms", percent(layers[i].fraction), 1e3 * layers[i].cost.seconds));
  }
  return fmt::format(
      R"(<section><h2>The costliest layers</h2><p class="soft">Their fraction of a step on rank 0, forward and backward together.</p><div class="rows">{}</div></section>)",
      rows);
}

std::string render_settings(const Config& settings) {
  constexpr std::size_t kLongestLine = 120, kMostParts = 2000;
  std::string rows;
  for (const Config& setting : settings.items) {
    if (setting.is_null()) continue;
    std::string value = text(in_one_line(setting));
    if (value.size() > kLongestLine && !setting.is_scalar()) {
      Names parts = parts_of(setting);
      const std::string count =
          counted(std::ssize(parts), setting.key == "model" ? "layer" : "item");
      parts.resize(std::min(parts.size(), kMostParts));
      value = fmt::format("<details{}><summary>{}</summary>{}</details>",
                          parts.size() > 8 ? "" : " open", count, text(join(parts, "\n")));
    }
    rows += fmt::format("<dt>{}</dt><dd>{}</dd>", text(setting.key), value);
  }
  return fmt::format(
      R"(<section><h2>Settings</h2><p class="soft">As in the run's job.yaml.</p><dl>{}</dl></section>)",
      rows);
}

}  // namespace

std::string Page::render() const {
  const std::optional<Curves> curves =
      summary.scores ? std::optional(Curves(*this, *summary.scores)) : std::nullopt;
  std::string status = summary.status;
  std::ranges::replace(status, '_', ' ');
  const std::string tiles = fmt::format(
      R"(<section class="tiles">{}<div><b>{}</b><span class="soft">samples a second</span></div><div><b>{}</b><span class="soft">after {}, {}</span></div></section>)",
      curves ? curves->tiles() : "", format_rate(summary.samples_per_second), status,
      counted(summary.epochs, "epoch"), counted(summary.steps, "step"));
  return render_document(
      title, description,
      join({tiles, render_verdict(summary.verdict), curves ? curves->render() : "",
            render_ranks(summary), render_layers(layers), results, render_inputs(inputs),
            render_settings(settings)},
           "\n"));
}

std::string render_document(const std::string& title, const std::string& description,
                            const std::string& body) {
  return fmt::format(R"(<!DOCTYPE html>
<html lang="en"><head><meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; img-src data:; style-src 'unsafe-inline'">
<title>{0}</title><style>{1}</style></head>
<body><h1>{0}</h1><p class="soft">{2}</p>
{3}
</body></html>
)",
                     text(title), kPageStyle, text(description), body);
}

}  // namespace trainer
