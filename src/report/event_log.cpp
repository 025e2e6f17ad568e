#include "report/event_log.h"

#include <unistd.h>

#include <cstdio>

#include "report/json.h"

namespace trainer {
namespace {

/// A reader that has gone is no reason to stop training.
void print_event(Loop& loop, const char* event, const Json& more) {
  if (!loop.world().is_root()) return;
  const Progress& progress = loop.progress();
  Json line{{"event", event},
            {"epoch", progress.epoch},
            {"step", progress.step},
            {"learning_rate", progress.rate_at(progress.step, loop.optimizer().schedule)}};
  line.update(more);
  std::puts(line.dump(-1, ' ', false, Json::error_handler_t::replace).c_str());
  std::fflush(stdout);
}

Json by_name(const Scores& scores) {
  Json values = Json::object();
  for (const Score& score : scores) values[score.name] = score.value;
  return values;
}

}  // namespace

EventLog::EventLog(Loop& loop, const Accounting& accounting, const RunFolder* folder)
    : accounting_(accounting) {
  if (!folder) return;
  print_event(loop, "start",
              {{"folder", std::filesystem::absolute(folder->path()).string()},
               {"pid", getpid()},
               {"last", loop.is_over()},
               {"ranks", loop.world().size()},
               {"samples", loop.data().training->dataset().size()},
               {"batch_size", loop.spec().batch_size}});
}

void EventLog::print(Loop& loop, const char* event) const {
  print_event(loop, event, Json::object());
}

void EventLog::print_standing(Loop& loop, const char* event) {
  const Progress& progress = loop.progress();
  print_event(loop, event,
              {{"epoch", progress.epoch + 1},
               {"samples", progress.position},
               {"samples_per_second", accounting_.pace().since(epoch_start_)},
               {"scores", by_name(progress.running.scores(loop.spec().objective()))}});
}

void EventLog::after_step(Loop& loop, const StepResult& /*result*/) {
  constexpr double kSecondsBetween = 0.2;
  if (since_standing_.seconds() < kSecondsBetween) return;
  since_standing_.restart();
  print_standing(loop, "progress");
}

void EventLog::on_epoch_end(Loop& loop, EpochResult& epoch) {
  print_event(loop, "epoch",
              {{"epoch", epoch.number},
               {"whole", epoch.is_whole},
               {"best", epoch.is_best},
               {"last", loop.is_over()},
               {"samples_per_second", accounting_.pace().since(epoch_start_)},
               {"scores", by_name(epoch.scores)}});
}

void EventLog::on_end(Loop& loop) {
  const char* status = loop.has_stopped_early() ? "stopped_early" : "finished";
  print_event(loop, "end", {{"status", loop.is_interrupted() ? "interrupted" : status}});
}

}  // namespace trainer
