#include "report/epoch_log.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

namespace trainer {
namespace {

std::string epoch_name(std::int64_t number, const LoopSettings& settings) {
  return fmt::format("Epoch {}{}", number,
                     settings.epochs ? fmt::format("/{}", *settings.epochs) : "");
}

}  // namespace

void EpochLog::after_step(Loop& loop, const StepResult& /*result*/) {
  Log& log = loop.session().log();
  if (!log.wants_standing()) return;
  const Progress& progress = loop.progress();
  const LoopSettings& settings = loop.settings();
  const auto size = static_cast<double>(loop.data().training->dataset().size());
  const double done = static_cast<double>(progress.position) / size;

  double steps_left = INFINITY;
  if (settings.epochs) {
    const double steps_an_epoch = std::ceil(size / static_cast<double>(loop.spec().batch_size));
    steps_left = (static_cast<double>(*settings.epochs - progress.epoch) - done) * steps_an_epoch;
  }
  if (settings.max_steps) {
    steps_left = std::min(steps_left, static_cast<double>(*settings.max_steps - progress.step));
  }
  const double seconds_a_step =
      accounting_.wall_seconds() / static_cast<double>(accounting_.steps());
  log.show({epoch_name(progress.epoch + 1, settings), done,
            progress.running.scores(loop.spec().objective()),
            accounting_.pace().since(epoch_start_), steps_left * seconds_a_step});
}

void EpochLog::on_epoch_end(Loop& loop, EpochResult& epoch) {
  loop.world().on_root([&] {
    Log& log = loop.session().log();
    log.say(fmt::format("{}{}: {}; {} samples/s", epoch_name(epoch.number, loop.settings()),
                        epoch.is_whole ? "" : " (cut short)", to_string(epoch.scores),
                        format_rate(accounting_.pace().since(epoch_start_))));
    background_watch_.observe(loop.spec().objective(), epoch.totals, log);
  });
}

}  // namespace trainer
