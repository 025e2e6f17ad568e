#include "train/callbacks.h"

#include <fmt/format.h>

#include <algorithm>

#include "train/loop.h"

namespace trainer {
namespace {

/// If the scores improve on the best, they become the best.
bool improves(const Scores& scores, const Monitor& monitor, MonitorState& state) {
  const double value = find_score(scores, monitor.name).value();
  const double gain = monitor.higher_is_better ? value - state.best : state.best - value;
  const bool is_better = std::isnan(state.best) ? std::isfinite(value) : gain > monitor.min_delta;
  if (is_better) state.best = value;
  return is_better;
}

/// Returns the learning rate for the next epoch.
double reduce_on_plateau(const Scores& scores, const CallbackSettings::Plateau& plateau,
                         double rate, MonitorState& state) {
  if (state.cooldown > 0) {
    --state.cooldown;
    state.waited = 0;
  }
  if (improves(scores, plateau.monitor, state)) {
    state.waited = 0;
  } else if (state.cooldown == 0 && ++state.waited >= plateau.patience && rate > plateau.min_rate) {
    state.cooldown = plateau.cooldown;
    state.waited = 0;
    return std::max(rate * plateau.factor, plateau.min_rate);
  }
  return rate;
}

}  // namespace

Callbacks::Callbacks(Loop& loop, CallbackSettings settings) : settings_(std::move(settings)) {
  announce_decisions(loop);
}

void Callbacks::on_epoch_end(Loop& loop, EpochResult& epoch) {
  loop.world().on_root([&] {
    Progress& progress = loop.progress();
    auto& [best, patience, plateau] = progress.callbacks;
    const Scores scores = with_foreground(epoch.scores);
    // A training score over a few batches is no match for an epoch's. It only fills a vacancy.
    const bool is_comparable = epoch.is_whole || settings_.best_model.name.starts_with("val_");
    epoch.is_best =
        settings_.best_model.name.empty() ||
        (is_comparable ? improves(scores, settings_.best_model, best) : std::isnan(best.best));
    if (!epoch.is_whole) return;

    if (const auto& early = settings_.early_stopping;
        early && epoch.number > early->start_from_epoch) {
      patience.waited = improves(scores, early->monitor, patience) ? 0 : patience.waited + 1;
    }
    if (!settings_.plateau) return;
    const double rate =
        reduce_on_plateau(scores, *settings_.plateau, progress.learning_rate, plateau);
    if (std::exchange(progress.learning_rate, rate) != rate) {
      loop.session().log().say(fmt::format("The learning rate drops to {:g}", rate));
    }
  });
  announce_decisions(loop);
}

void Callbacks::announce_decisions(Loop& loop) const {
  Progress& progress = loop.progress();
  const auto& early = settings_.early_stopping;
  struct {
    double learning_rate;
    bool stops;
  } decided{progress.learning_rate, early && progress.callbacks.early_stopping.waited >=
                                                 std::max<std::int64_t>(early->patience, 1)};
  loop.world().broadcast(std::as_writable_bytes(std::span(&decided, 1)));
  progress.learning_rate = decided.learning_rate;
  if (decided.stops) loop.stop_early("EarlyStopping has run out of patience");
}

}  // namespace trainer
