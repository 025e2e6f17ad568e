#include "report/page.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "report/html.h"
#include "report/verdict.h"

namespace trainer {
namespace {

using html::text;

/// The history by column: the scores, and then the learning rate.
class Curves {
 public:
  explicit Curves(const Page& page)
      : page_(page), scores_(with_foreground(page.scores)), columns_(scores_.size() + 1) {
    const Names lines = split(page.history, '\n');
    for (std::size_t row = 1; row < lines.size(); ++row) add_row(split(lines[row], ','));
    const std::vector<double>* watched = find(page.monitor);
    if (!watched && !columns_[0].empty()) best_ = columns_[0].size() - 1;
    for (std::size_t row = 0; watched && row < watched->size(); ++row) {
      const double value = (*watched)[row], best = (*watched)[best_];
      if (std::isnan(best) || (page.higher_is_better ? value > best : value < best)) best_ = row;
    }
  }

  std::string tiles() const {
    constexpr std::size_t kMostTiles = 3;
    if (columns_[0].empty()) return "";
    const bool is_validated = find("val_loss") != nullptr;
    // Scores that only validation gives say more than the parts of the loss.
    const bool has_own = is_only_validated(scores_.back().name);
    Names names;
    for (const Score& score : scores_) {
      if (score.name.starts_with("val_") != is_validated) continue;
      if (score.is_background || find(score.name + kForegroundSuffix)) continue;
      if (!has_own || is_only_validated(score.name)) names.push_back(score.name);
    }
    std::stable_partition(names.begin(), names.end(), [&](const std::string& name) {
      return !find_score(page_.scores, name).has_value();
    });
    if (!has_own) names.resize(std::min(names.size(), kMostTiles));
    std::string all;
    for (const std::string& name : names) {
      all += fmt::format(R"(<div><b>{:.4g}</b><span class="soft">{}, {} epoch</span></div>)",
                         (*find(name))[best_], text(name), page_.monitor.empty() ? "last" : "best");
    }
    return all;
  }

  std::string render() const {
    constexpr std::size_t kMostCharts = 12;
    if (columns_[0].empty()) return "";
    const std::vector<html::Chart::Mark> all_marks = marks();
    std::string charts;
    for (std::size_t c = 0; c < std::min(scores_.size(), kMostCharts); ++c) {
      const std::string& name = scores_[c].name;
      if (name == "val_loss") break;
      html::Chart chart{name, "epoch", 1, {{"training", columns_[c]}}, all_marks};
      if (const auto* held_out = find("val_" + name)) {
        chart.lines.push_back({"validation", *held_out});
      }
      charts += chart.render();
    }
    for (const Score& score : scores_) {
      const std::string& name = score.name;
      if (!is_only_validated(name)) continue;
      charts += html::Chart{name, "epoch", 1, {{"validation", *find(name)}}, all_marks}.render();
    }
    if (page_.has_schedule) {
      charts += html::Chart{"learning rate", "epoch", 1, {{"training", columns_.back()}}}.render();
    }
    return fmt::format(
        R"(<section><h2>Learning curves</h2><p class="soft">The green line is epoch {}, {}.{}</p><div class="charts">{}</div></section>)",
        best_ + 1, page_.monitor.empty() ? "the last" : "the best by " + text(page_.monitor),
        all_marks.size() > 1 ? " At a dashed line the learning rate drops." : "", charts);
  }

 private:
  void add_row(const Names& cells) {
    Scores row = page_.scores;
    if (cells.size() != row.size() + 2) return;
    for (std::size_t c = 0; c < row.size(); ++c) {
      row[c].value = parse_number(cells[c + 1]).value_or(NAN);
    }
    row = with_foreground(row);
    for (std::size_t c = 0; c < row.size(); ++c) columns_[c].push_back(row[c].value);
    columns_.back().push_back(parse_number(cells.back()).value_or(NAN));
  }

  const std::vector<double>* find(const std::string& name) const {
    const auto score = std::ranges::find(scores_, name, &Score::name);
    return score == scores_.end() ? nullptr : &columns_[score - scores_.begin()];
  }

  bool is_only_validated(const std::string& name) const {
    return find("val_loss") && name.starts_with("val_") && !find(name.substr(4)) &&
           !find("val_" + name);
  }

  std::vector<html::Chart::Mark> marks() const {
    std::vector<html::Chart::Mark> all{{static_cast<double>(best_ + 1), true}};
    const std::vector<double>& rates = columns_.back();
    for (std::size_t row = 1; row < rates.size() && !page_.has_schedule; ++row) {
      if (rates[row] < rates[row - 1]) all.push_back({static_cast<double>(row) + 0.5, false});
    }
    return all;
  }

  const Page& page_;
  Scores scores_;  ///< The page's, with the foreground's means.
  std::vector<std::vector<double>> columns_;
  std::size_t best_ = 0;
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

}  // namespace

std::string Page::render() const {
  const Curves curves(*this);
  std::string status = summary.status;
  std::ranges::replace(status, '_', ' ');
  const std::string tiles = fmt::format(
      R"(<section class="tiles">{}<div><b>{}</b><span class="soft">samples a second</span></div><div><b>{}</b><span class="soft">after {}, {}</span></div></section>)",
      curves.tiles(), format_rate(summary.samples_per_second), status,
      counted(summary.epochs, "epoch"), counted(summary.steps, "step"));
  return fmt::format(R"(<!DOCTYPE html>
<html lang="en"><head><meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; img-src data:; style-src 'unsafe-inline'">
<title>{0}</title><style>{1}</style></head>
<body><h1>{0}</h1><p class="soft">{2}</p>
{3}
</body></html>
)",
                     text(title), kPageStyle, text(description),
                     join({tiles, render_verdict(summary.verdict), curves.render(),
                           render_ranks(summary), render_layers(layers), render_gallery(gallery)},
                          "\n"));
}

}  // namespace trainer
