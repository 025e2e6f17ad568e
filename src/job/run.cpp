#include "job/run.h"

#include <fmt/format.h>

#include "checkpoint/progress_record.h"
#include "formats/yaml.h"
#include "job/controller.h"
#include "job/resume.h"
#include "job/setting_values.h"
#include "report/epoch_log.h"
#include "report/reporter.h"

namespace trainer {
namespace {

FirstWeights first_weights_of(const Job& job) {
  return {job.start.weights, job.model, job.start.new_layers, job.loop.seed};
}

/// On rank 0: fills the snapshot and the history, from the run's checkpoint or else afresh.
Progress restore(const Job& job, Progress fresh, Snapshot& snapshot, Checkpointer::Record& record,
                 Log& log) {
  if (job.start.resumed_folder) {
    if (const std::optional<CheckpointFile> saved = record.folder->newest_sound_checkpoint(log)) {
      Progress progress = resume_progress(*saved, job, fresh, log);
      snapshot.load(*saved);
      record.history = saved->history();
      return progress;
    }
    log.say(record.folder->path().string() + " holds no checkpoint, so the run starts afresh");
  }
  record.history = history_header(blank_scores(job));
  snapshot.set_first_values(first_weights_of(job), log);
  if (is_on(job.settings, "saved-optimizer")) {
    fresh.earlier_steps = snapshot.take_optimizer_state(first_weights_of(job), log);
    fresh.device_state.updates = fresh.earlier_steps;
  }
  return fresh;
}

}  // namespace

ExitCode train(const Job& job, Session& session) {
  World& world = session.world();
  Log& log = session.log();
  const StepSpec spec = step_spec_of(job);
  const TrainingData data = job.task()->open_training_data(world, log);

  // Rank 0 finds out where the run stands, and tells the others.
  std::unique_ptr<RunFolder> folder;
  world.on_root([&] {
    folder = std::make_unique<RunFolder>(
        RunFolder::Request{job.out.path, job.start.resumed_folder.has_value(), job.out.overwrite,
                           job.out.input_files});
  });
  std::unique_ptr<Snapshot> snapshot;
  world.together([&] { snapshot = std::make_unique<Snapshot>(spec, true); });
  Checkpointer::Record record{folder.get(), job.settings, {}, !job.controller.empty()};
  std::string start;
  world.on_root([&] {
    Progress fresh = Progress::fresh(spec, session.precision());
    fresh.data_fingerprint = data.fingerprint;
    start = to_yaml(to_config(restore(job, fresh, *snapshot, record, log)));
  });
  world.broadcast(start);

  Loop loop(session, spec, data, job.loop, read_progress(parse_yaml(start, "progress")));
  snapshot->distribute(loop.engine());
  log.say(fmt::format("Model: {}, {}; {}, batch {}, {} planned on rank 0",
                      counted(static_cast<std::int64_t>(job.model.layer_count()), "layer"),
                      counted(job.model.parameter_count(), "parameter"),
                      name_of(session.precision()), job.batch_size,
                      format_bytes(loop.engine().planned_bytes())));

  Checkpointer checkpointer(loop, job.checkpoint_every, std::move(record));
  Accounting accounting(loop, job.traces);
  EpochLog epoch_log(accounting);
  Callbacks callbacks(loop, job.callbacks);
  Reporter reporter(loop,
                    {blank_scores(job), job.callbacks.best_model, job.traces, job.profiles,
                     job.data.cache_bytes != 0U},
                    accounting, checkpointer, folder.get());
  std::vector<Observer*> observers{&accounting, &epoch_log, &reporter, &callbacks};
  std::optional<EventLog> events;
  std::optional<Controller> controller;
  if (job.prints_events) observers.push_back(&events.emplace(loop, accounting, folder.get()));
  if (events && !job.controller.empty()) {
    observers.push_back(&controller.emplace(loop, *events, job.controller, folder.get()));
  }
  observers.push_back(&checkpointer);
  loop.observe(std::move(observers));
  return loop.run();
}

Evaluation evaluate(const Job& job, Session& session) {
  const auto data = job.task()->open_test_data(session.world(), session.log());
  return evaluate({step_spec_of(job), first_weights_of(job)}, *data, session);
}

void predict(const Job& job, Session& session) {
  job.task()->predict({step_spec_of(job), first_weights_of(job)}, job.out, session);
}

}  // namespace trainer
