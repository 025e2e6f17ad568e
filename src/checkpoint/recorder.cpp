#include "checkpoint/recorder.h"

#include <fmt/format.h>

#include "checkpoint/earlier_run.h"
#include "checkpoint/resume.h"
#include "interop/exporting.h"

namespace trainer {

Recorder::Recorder(const Job& job, const MemoryMap& map, Log& log, Waiter& waiter)
    : job_(job),
      map_(map),
      log_(log),
      waiter_(waiter),
      folder_(job),
      history_(history_header(score_names(job))),
      settings_(job.settings),
      background_(waiter) {}

void Recorder::remember(const Descriptions& descriptions, const Exposures& exposures) {
  trained_on_ = to_text(exposures);
  settings_.set(kTrainedOnKey, Config::scalar(to_brief_text(exposures)));
  settings_.set("preprocessing", descriptions.to_config());
}

std::optional<CheckpointFile> Recorder::newest_sound_checkpoint() {
  std::optional<InputError> first_damage;
  for (const Path& path : folder_.checkpoints()) {
    try {
      CheckpointFile file(path);
      file.verify();
      if (first_damage) {
        log_.note(fmt::format("{} is damaged, so the run goes back to {}: {}", damaged_[0].string(),
                              path.string(), first_damage->what()));
      }
      return file;
    } catch (const NewerCheckpoint&) {
      throw;
    } catch (const InputError& error) {
      damaged_.push_back(path);
      if (!first_damage) first_damage = error;
    }
  }
  if (!first_damage) return std::nullopt;
  throw InputError(fmt::format("every checkpoint in {} is damaged: {}", folder_.path().string(),
                               first_damage->what()),
                   "Restore one from a backup, or start afresh with --overwrite.");
}

Progress Recorder::restore(Progress fresh, Snapshot& snapshot) {
  const std::optional<CheckpointFile> saved =
      job_.resume ? newest_sound_checkpoint() : std::nullopt;
  if (!saved) {
    if (job_.resume) {
      log_.say(folder_.path().string() + " holds no checkpoint, so the run starts afresh");
    }
    fresh.device_state.updates = fresh.earlier_steps = snapshot.set_first_values(log_);
    return fresh;
  }
  const CheckpointFile& checkpoint = *saved;
  Progress progress = resume_progress(checkpoint, job_, fresh.data_fingerprint, log_);
  snapshot.load(checkpoint);
  history_ = checkpoint.history();
  // A loss scale belongs to fp16: it is dropped on leaving fp16, and starts afresh on entering it.
  if (progress.precision != fresh.precision) {
    log_.note("the precision changes from " + progress.precision + " to " + fresh.precision + ".");
    progress.precision = fresh.precision;
    progress.device_state = {progress.device_state.updates, fresh.device_state.loss_scale};
  }
  return progress;
}

void Recorder::begin(const Progress& progress, std::size_t spare_bytes) {
  spare_bytes_ = spare_bytes;
  folder_.begin(job_, damaged_, log_);
  log_.attach(folder_.log());
  folder_.destination().update(folder_.history(), history(progress));
  log_.say("Writing to " + folder_.path().string());
}

void Recorder::add_row(const Scores& scores, bool is_whole_epoch, Progress& progress) {
  const double rate = progress.latest_rate(job_.optimizer.schedule);
  const std::string row = history_row(progress.epoch + 1, scores, rate);
  progress.unfinished_row = is_whole_epoch ? "" : row;
  if (is_whole_epoch) history_ += row;
}

void Recorder::save(Engine& engine, Progress& progress, bool is_best, bool is_end) {
  background_.finish();
  const Stopwatch stopwatch;
  engine.read(MemoryMap::kStepState, std::as_writable_bytes(std::span(&progress.device_state, 1)));
  const auto write = [this, is_best, stopwatch, state = progress.to_config(), finished = history_,
                      rows = history(progress)](Snapshot& snapshot) {
    const CheckpointContents contents{settings_, state, finished, snapshot.arrays(), trained_on_};
    const auto tick = [this] { waiter_.tick(); };
    // In this order, last.h5 never claims a best score that best.h5 does not hold.
    if (is_best) write_checkpoint(folder_.best(), contents, {}, tick);
    write_checkpoint(folder_.last(), contents, folder_.previous(), tick);
    folder_.destination().update(folder_.history(), rows);
    save_seconds_ = stopwatch.seconds();
  };
  if (!copy_) copy_.emplace(job_, map_, job_.optimizer.slot_names());
  if (is_end || copy_->bytes() > spare_bytes_) {
    copy_->borrow(engine);
    write(*copy_);
    return copy_.reset();
  }
  copy_->download(engine);
  background_.start([this, write] { write(*copy_); });
}

bool Recorder::has_final_summary() const {
  if (!std::filesystem::exists(folder_.summary())) return false;
  const std::string head = File::open(folder_.summary()).head(32);
  return head.find("finished") != std::string::npos ||
         head.find("stopped_early") != std::string::npos;
}

void Recorder::write_summary(const Summary& summary) {
  const std::scoped_lock lock(summary_mutex_);
  has_ended_ = true;
  folder_.destination().update(folder_.summary(), to_json(summary));
}

void Recorder::write_failure(const Error& error, Summary summary) {
  const std::scoped_lock lock(summary_mutex_);
  const bool is_provisional = error.code() == ExitCode::interrupted;
  if (is_provisional && has_ended_) return;
  if (!is_provisional) log_.record(error);
  summary.reason = error.what();
  try {
    folder_.destination().update(folder_.summary(), to_json(summary));
  } catch (const std::exception&) {
    // The first error is the one to report, and may well be this same full disk.
  }
  for (const Stopwatch waited;
       background_.state() == Background::State::busy && waited.seconds() < 2;) {
    std::this_thread::sleep_for(std::chrono::milliseconds(5));
  }
}

Path Recorder::finish() const {
  Path checkpoint = std::filesystem::exists(folder_.best()) ? folder_.best() : folder_.last();
  const Config* origin = job_.settings.find("keras");
  if (!origin || !std::filesystem::exists(checkpoint)) return checkpoint;
  const Config trained = CheckpointFile(checkpoint).job();
  const Export model{.model = job_.model,
                     .weights = checkpoint,
                     .origin = keras::Origin::from_config(origin),
                     .rescale = job_.settings.at("rescale").number(),
                     .descriptions = Descriptions::from_config(trained.find("preprocessing")),
                     .settings = trained};
  Path for_keras = model.origin.version.major == 2 ? folder_.keras_2() : folder_.keras_3();
  try {
    folder_.destination().write(for_keras,
                                [&](const Path& draft) { model.write(for_keras, draft, log_); });
  } catch (const InputError& error) {
    log_.note(fmt::format("there is no file for Keras: {} {}", error.what(), error.remedy()));
    return checkpoint;
  }
  if (model.needs_preprocessing()) {
    for (const std::string& line : model.expectations(for_keras)) log_.say(line);
    log_.say("'trainer export --with-preprocessing' builds that into the model");
  }
  return for_keras;
}

}  // namespace trainer
