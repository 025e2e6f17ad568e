#include "checkpoint/checkpointer.h"

#include <fmt/format.h>

#include "checkpoint/earlier_run.h"
#include "checkpoint/progress_record.h"
#include "interop/exporting.h"

namespace trainer {

Checkpointer::Checkpointer(Loop& loop, CheckpointInterval interval, Record record)
    : interval_(interval),
      folder_(record.folder),
      settings_(std::move(record.settings)),
      history_(std::move(record.history)),
      has_controller_(record.has_controller),
      background_(loop.world().waiter()) {
  loop.world().on_root([&] {
    Log& log = loop.session().log();
    folder_->begin(settings_, log);
    log.attach(folder_->log());
    folder_->destination().update(folder_->history(), history(loop.progress()));
    log.say("Writing to " + folder_->path().string());

    // For evaluate, predict, export, and the runs that go on from this one.
    const TrainingData& data = loop.data();
    trained_on_ = to_text(data.exposures);
    settings_.set(kTrainedOnKey, Config::scalar(to_brief_text(data.exposures)));
    settings_.set("preprocessing", data.training->facts().descriptions.to_config());
  });
  since_save_.restart();
}

/// Only rank 0's clock counts. A save that has failed in the background is reported by the next.
void Checkpointer::before_step(Loop& loop, kernels::StepInput& input,
                               Timeline::Detail& /*detail*/) {
  const bool is_time = interval_.seconds > 0 && since_save_.seconds() >= interval_.seconds;
  if (loop.world().is_root() && (is_time || background_.state() == Background::State::failed)) {
    input.requests[kernels::request_checkpoint] = 1;
  }
}

void Checkpointer::after_step(Loop& /*loop*/, const StepResult& result) {
  is_requested_ |= result.asks_for(kernels::request_checkpoint);
  skipped_steps_ += result.status == kernels::StepStatus::skipped ? 1 : 0;
}

bool Checkpointer::wants_pause(const Loop& loop) const {
  return is_requested_ || (interval_.steps > 0 && loop.started_steps() % interval_.steps == 0);
}

void Checkpointer::on_pause(Loop& loop, bool goes_on) {
  if (goes_on && wants_pause(loop)) save(loop, false);
}

void Checkpointer::on_epoch_end(Loop& loop, EpochResult& epoch) {
  (epoch.is_whole ? history_ : loop.progress().unfinished_row) +=
      history_row(epoch.number, epoch.scores, epoch.learning_rate);
  save(loop, epoch.is_best);
}

void Checkpointer::save(Loop& loop, bool is_best) {
  is_requested_ = false;
  Slots slots(loop.engine(), loop.map());
  slots.lead([&] {
    write_files(loop, slots, is_best);
    since_save_.restart();
    loop.stopping().note_save(save_seconds_);
    if (skipped_steps_ == 0) return;
    loop.session().log().note(
        fmt::format("fp16 overflowed in {}, which changed nothing. The loss scale is now {:g}.",
                    counted(std::exchange(skipped_steps_, 0), "step"),
                    loop.progress().device_states[0].loss_scale));
  });
}

/// Writes last.h5, and best.h5 first if `is_best`. While the run goes on, and the host has room for
/// a copy of the weights, that happens in the background. Sharded slots pass through as they are
/// written.
void Checkpointer::write_files(Loop& loop, Slots& slots, bool is_best) {
  background_.finish();
  const Stopwatch stopwatch;
  Engine& engine = loop.engine();
  Progress& progress = loop.progress();
  for (std::size_t g = 0; g < progress.device_states.size(); ++g) {
    engine.read(loop.map().groups[g].state,
                std::as_writable_bytes(std::span(&progress.device_states[g], 1)));
  }
  const auto write = [this, is_best, stopwatch, state = to_config(progress), finished = history_,
                      rows = history(progress),
                      &waiter = loop.world().waiter()](Snapshot& snapshot, Slots* sharded) {
    const CheckpointContents contents{settings_, state, finished, snapshot.arrays(sharded),
                                      trained_on_};
    const auto tick = [&] { waiter.tick(); };
    // In this order, last.h5 never claims a best score that best.h5 does not hold.
    if (is_best) write_checkpoint(folder_->best(), contents, {}, tick);
    write_checkpoint(folder_->last(), contents, folder_->previous(), tick);
    folder_->destination().update(folder_->history(), rows);
    save_seconds_ = stopwatch.seconds();
  };

  Snapshot& copy = copy_ ? *copy_ : copy_.emplace(loop.spec(), !slots.are_sharded());
  // A GPU's weights must be copied to the host in any case.
  const bool has_room =
      loop.session().gpu_platform() || engine.planned_bytes() + copy.bytes() <= loop.memory_limit();
  if (loop.is_over() || !has_room || slots.are_sharded()) {
    copy.borrow(engine, loop.map());
    write(copy, &slots);
    return copy_.reset();
  }
  copy.download(engine, loop.map());
  background_.start([write, &copy] { write(copy, nullptr); });
}

void Checkpointer::wait_briefly() const {
  for (const Stopwatch waited;
       background_.state() == Background::State::busy && waited.seconds() < 2;) {
    std::this_thread::sleep_for(std::chrono::milliseconds(5));
  }
}

void Checkpointer::on_end(Loop& loop) {
  loop.world().on_root([&] {
    Log& log = loop.session().log();
    const std::string steps = counted(loop.progress().step, "step");
    if (loop.is_interrupted()) {
      return log.say(
          fmt::format("Stopped by {} after {}, and saved. To go on, add --out {} --resume",
                      loop.stopping().reason().value_or("a signal"), steps,
                      shell_word(folder_->path().string())));
    }
    const std::string end =
        (loop.has_stopped_early() ? "Stopped early after " : "Finished after ") + steps;
    log.say(has_controller_
                ? end
                : end + ". The model is " + export_best(loop.spec().model, log).string());
  });
}

/// Returns the file that a user should take away.
Path Checkpointer::export_best(const Model& model, Log& log) const {
  Path checkpoint = std::filesystem::exists(folder_->best()) ? folder_->best() : folder_->last();
  const Config* origin = settings_.find("keras");
  if (!origin || !std::filesystem::exists(checkpoint)) return checkpoint;
  const Config trained = CheckpointFile(checkpoint).job();
  const Model with_all_outputs = model.side_outputs().empty() ? model : Model(model.description());
  const Export best{.model = with_all_outputs,
                    .weights = checkpoint,
                    .origin = keras::Origin::from_config(origin),
                    .rescale = settings_.at("rescale").number(),
                    .descriptions = Descriptions::from_config(trained.find("preprocessing")),
                    .settings = trained};
  Path for_keras = best.origin.version.major == 2 ? folder_->keras_2() : folder_->keras_3();
  try {
    folder_->destination().write(for_keras,
                                 [&](const Path& draft) { best.write(for_keras, draft, log); });
  } catch (const InputError& error) {
    log.note(fmt::format("there is no file for Keras: {} {}", error.what(), error.remedy()));
    return checkpoint;
  }
  if (!best.needs_preprocessing() && !best.prepares_scans()) return for_keras;
  for (const std::string& line : best.expectations(for_keras)) log.say(line);
  if (!best.prepares_scans()) {
    log.say("'trainer export --with-preprocessing' builds that into the model");
  }
  return for_keras;
}

}  // namespace trainer
