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
  static const Path kNoFile;
  if (job.averaged) return {kNoFile, *job.averaged, job.start.new_layers, 0, job.networks};
  return {job.start.weights, job.model, job.start.new_layers, job.loop.seed, job.networks};
}

/// On rank 0: fills the weights and the history, from the run's checkpoint or else afresh.
Progress restore(const Job& job, Progress fresh, std::optional<CheckpointFile>& saved,
                 Snapshot& weights, Checkpointer::Record& record, Log& log) {
  if (job.start.resumed_folder) {
    if (std::optional<CheckpointFile> found = record.folder->newest_sound_checkpoint(log)) {
      const CheckpointFile& checkpoint = saved.emplace(*std::move(found));
      Progress progress = resume_progress(checkpoint, job, fresh, log);
      weights.load_weights(checkpoint);
      record.history = checkpoint.history();
      return progress;
    }
    log.say(record.folder->path().string() + " holds no checkpoint, so the run starts afresh");
  }
  record.history = history_header(blank_scores(job));
  weights.set_first_values(first_weights_of(job), log);
  return fresh;
}

/// Only the loop's plan tells which rank holds what of the optimizers' state.
void restore_slots(const Job& job, const std::optional<CheckpointFile>& saved, Loop& loop) {
  Slots slots(loop.engine(), loop.map());
  std::int64_t inherited = 0;
  slots.lead([&] {
    if (saved) {
      load_slots(*saved, loop.spec(), slots);
    } else if (is_on(job.settings, "saved-optimizer")) {
      inherited = load_slots(first_weights_of(job), loop.spec(), slots, loop.session().log());
    }
  });
  loop.world().broadcast(std::as_writable_bytes(std::span(&inherited, 1)));
  if (inherited > 0) loop.set_updates(inherited);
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
  world.together([&] { snapshot = std::make_unique<Snapshot>(spec, false); });
  Checkpointer::Record record{folder.get(), job.settings, {}, !job.controller.empty()};
  std::optional<CheckpointFile> saved;
  std::string start;
  world.on_root([&] {
    Progress fresh = Progress::fresh(spec, session.precision());
    fresh.data_fingerprint = data.fingerprint;
    start = to_yaml(to_config(restore(job, fresh, saved, *snapshot, record, log)));
  });
  world.broadcast(start);

  Loop loop(session, spec, data, job.loop, read_progress(parse_yaml(start, "progress")));
  snapshot->distribute(loop.engine(), loop.map());
  restore_slots(job, saved, loop);
  saved.reset();
  log.say(fmt::format(
      "Model: {}, {}; {}, batch {}, {} planned on rank 0",
      job.networks.empty() ? counted(static_cast<std::int64_t>(job.model.layer_count()), "layer")
                           : counted(std::ssize(job.networks), "network"),
      counted(job.model.parameter_count(), "parameter"), name_of(session.precision()),
      job.batch_size, format_bytes(loop.engine().planned_bytes())));

  Checkpointer checkpointer(loop, job.checkpoint_every, std::move(record));
  Accounting accounting(loop, job.traces);
  EpochLog epoch_log(accounting);
  Callbacks callbacks(loop, job.callbacks);
  Reporter reporter(loop,
                    {blank_scores(job), job.callbacks.best_model, job.traces, job.profiles,
                     job.data.cache_bytes != 0U, job.settings},
                    accounting, checkpointer, folder.get());
  std::vector<Observer*> observers{&accounting, &epoch_log, &callbacks, &reporter};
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
  if (job.sampling) {
    return write_samples({step_spec_of(job), first_weights_of(job)}, *job.sampling, job.out,
                         session);
  }
  job.task()->predict({step_spec_of(job), first_weights_of(job)}, job.out, session);
}

}  // namespace trainer
