#include "report/reporter.h"

#include <fmt/format.h>

#include "report/circumstances.h"
#include "report/page.h"
#include "report/pictures.h"

namespace trainer {
namespace {

Gallery gallery_of(const EpochResult& epoch, bool has_predictions) {
  Gallery gallery;
  if (epoch.evaluator && has_predictions) epoch.evaluator->fill(gallery);
  for (const Sample& sample : epoch.samples) {
    const Plane plane(sample.shape(), sample.values<float>());
    if (!plane.values.empty()) gallery.drawn.push_back(plane.as_image(""));
  }
  return gallery;
}

}  // namespace

Reporter::Reporter(Loop& loop, ReportSettings settings, const Accounting& accounting,
                   const Checkpointer& checkpointer, const RunFolder* folder)
    : settings_(std::move(settings)),
      accounting_(accounting),
      checkpointer_(checkpointer),
      folder_(folder),
      log_(loop.session().log()),
      start_seconds_(loop.world().age()),
      owes_trace_(settings_.traces),
      steps_(loop.progress().step),
      epochs_(loop.progress().epoch),
      listener_(loop.world().watchdog(), [this, &session = loop.session()](const Error& error) {
        Summary summary{.status = "failed",
                        .steps = steps_,
                        .epochs = epochs_,
                        .precision = std::string(name_of(session.precision()))};
        for (const RankInfo& rank : session.ranks()) summary.ranks.push_back({rank});
        if (folder_) write_failure(error, std::move(summary));
      }) {
  const std::optional<std::string> end = loop.reached_end();
  loop.world().on_root([&] {
    const bool keeps_short_epoch = end && !loop.progress().unfinished_row.empty();
    keep_going([&] { board_.emplace(folder_->events(), epochs_ + (keeps_short_epoch ? 1 : 0)); });
    keep_going([&] { keep_earlier_results(loop); });
    if (end) log_.note("the run is already over: " + *end + ".");
    if (!end || !is_final_summary(folder_->summary())) std::filesystem::remove(folder_->summary());
  });
}

/// A long run gets a first verdict early. Only rank 0's clock counts.
void Reporter::before_step(Loop& /*loop*/, kernels::StepInput& input,
                           Timeline::Detail& /*detail*/) {
  constexpr double kFirstVerdictSeconds = 30;
  if (folder_ && !has_given_verdict_ && accounting_.steps() >= 20 &&
      accounting_.wall_seconds() >= kFirstVerdictSeconds) {
    input.requests[kernels::request_verdict] = 1;
  }
}

void Reporter::after_step(Loop& /*loop*/, const StepResult& result) {
  ++steps_;
  is_verdict_due_ |= result.asks_for(kernels::request_verdict);
}

void Reporter::on_pause(Loop& loop, bool /*goes_on*/) {
  if (has_trace()) write_trace(loop.world());
  if (!std::exchange(is_verdict_due_, false)) return;
  has_given_verdict_ = true;
  const Summary summary = summarize(loop, "running");
  loop.world().on_root([&] {
    say_verdict(summary);
    write_page(loop, summary);
  });
}

/// The page waits for this moment, when the last epoch's checkpoint is safe.
void Reporter::on_epoch_begin(Loop& loop) {
  if (!std::exchange(owes_page_, false)) return;
  bool is_due = is_page_due();
  loop.world().broadcast(std::as_writable_bytes(std::span(&is_due, 1)));
  if (!is_due) return;
  const Summary summary = summarize(loop, "running");
  loop.world().on_root([&] { write_page(loop, summary); });
}

void Reporter::on_epoch_end(Loop& loop, EpochResult& epoch) {
  epochs_ = loop.progress().epoch;
  owes_page_ = true;
  loop.world().on_root([&] {
    const Stopwatch stopwatch;
    const bool has_pictures = is_page_due();
    // After a kill, the best epoch's pictures may be lost. The page says which epoch it shows.
    if (epoch.is_best || (!shown_ && results_.empty())) shown_ = epoch;
    keep_going([&] {
      if (!board_) return;
      Scores all = epoch.scores;
      all.push_back({"learning_rate", epoch.learning_rate});
      board_->add(epoch.number, all);
      const Gallery gallery = gallery_of(epoch, has_pictures);
      board_->add(epoch.number, "samples", gallery.drawn);
      if (!has_pictures) return;
      board_->add(epoch.number, "mistakes", gallery.mistakes);
      board_->add(epoch.number, "image, target, prediction", gallery.triples);
      if (epoch.number == 1) board_->add(epoch.number, "inputs", inputs(loop));
    });
    picture_seconds_ = stopwatch.seconds();
  });
}

void Reporter::on_end(Loop& loop) {
  const char* status = loop.has_stopped_early() ? "stopped_early" : "finished";
  Summary summary = summarize(loop, loop.is_interrupted() ? "interrupted" : status);
  loop.world().on_root([&] {
    if (loop.is_interrupted()) summary.reason = loop.stopping().reason().value_or("a signal");
    // A launch that had nothing left to do has nothing to add.
    if (is_final_summary(folder_->summary())) return;
    {
      const std::scoped_lock lock(summary_mutex_);
      has_ended_ = true;
      folder_->destination().update(folder_->summary(), to_json(summary));
    }
    write_page(loop, summary);
  });
  if (owes_trace_ && accounting_.steps() > 0) write_trace(loop.world());
  loop.world().on_root([&] {
    if (settings_.profiles) {
      for (const std::string& line : accounting_.profile().describe()) log_.say(line);
    }
    say_verdict(summary);
  });
}

void Reporter::on_failure(Loop& loop, const Error& error) {
  const Summary summary = summarize(loop, "failed");
  if (!folder_) return;
  write_failure(error, summary);
  write_page(loop, summary);
}

/// All ranks call it together, and only rank 0 gets it.
Summary Reporter::summarize(Loop& loop, const char* status) const {
  std::vector<RankSummary> ranks = accounting_.gather();
  if (!folder_) return {};
  Verdict verdict =
      find_bottleneck(ranks, circumstances_of(loop, accounting_, settings_.has_cache));
  std::optional<Summary::EpochScores> scores;
  if (const History past = history(loop); !past.rows.empty()) {
    scores = {settings_.monitor, past.rows.back(), past.best(settings_.monitor)};
  }
  return {.status = status,
          .steps = loop.progress().step,
          .epochs = loop.progress().epoch,
          .samples_per_second = accounting_.pace().since({}),
          .median_step_seconds = accounting_.median_step_seconds(),
          .start_seconds = start_seconds_,
          .precision = loop.progress().precision,
          .verdict = std::move(verdict),
          .ranks = std::move(ranks),
          .scores = std::move(scores)};
}

void Reporter::write_trace(World& world) {
  owes_trace_ = false;
  const std::string trace = accounting_.gather_trace();
  world.on_root([&] { folder_->destination().update(folder_->trace(), trace); });
}

void Reporter::write_failure(const Error& error, Summary summary) {
  const std::scoped_lock lock(summary_mutex_);
  const bool is_provisional = error.code() == ExitCode::interrupted;
  if (is_provisional && has_ended_) return;
  if (!is_provisional) log_.record(error);
  summary.reason = error.what();
  try {
    folder_->destination().update(folder_->summary(), to_json(summary));
  } catch (const std::exception&) {
    // The first error is the one to report, and may well be this same full disk.
  }
  checkpointer_.wait_briefly();
}

void Reporter::write_page(Loop& loop, const Summary& summary) {
  const Stopwatch stopwatch;
  if (const std::optional<EpochResult> epoch = std::exchange(shown_, {})) {
    results_ = render_results(gallery_of(*epoch, true), epoch->number);
  }
  const StepSpec& spec = loop.spec();
  const Progress& progress = loop.progress();
  const Schedule& schedule = loop.optimizer().schedule;
  const TaskData::Facts data = loop.data().training->facts();
  const Page page{
      .title = "Run " + std::filesystem::weakly_canonical(folder_->path()).filename().string(),
      .description = fmt::format(
          "{} and {}, on {} from {}; batch {}, {}, {}",
          counted(static_cast<std::int64_t>(spec.model.layer_count()), "layer"),
          counted(spec.model.parameter_count(), "parameter"),
          counted(data.distinct_samples, "sample"), data.path.filename().string(), spec.batch_size,
          summary.precision, counted(std::ssize(summary.ranks), "rank")),
      .summary = summary,
      .scores = settings_.columns,
      .history = history(loop),
      .has_schedule = schedule.factor(0) != schedule.factor(progress.earlier_steps + progress.step),
      .layers = accounting_.profile().by_layer(),
      .results = results_.empty() ? render_results({}, 0) : results_,
      .inputs = inputs(loop),
      .settings = settings_.job};
  keep_going([&] { folder_->destination().update(folder_->report(), page.render()); });

  constexpr double kLargestFraction = 0.005;  // Of the run's time.
  page_interval_ = (stopwatch.seconds() + picture_seconds_) / kLargestFraction;
  since_page_.emplace();
}

History Reporter::history(Loop& loop) const {
  return {checkpointer_.history(loop.progress()), settings_.columns};
}

/// The best epoch may lie in an earlier launch, whose page has its pictures.
void Reporter::keep_earlier_results(Loop& loop) {
  const History past = history(loop);
  if (past.rows.empty() || !folder_->destination().is_own(folder_->report())) return;
  const File page = File::open(folder_->report());
  results_ = results_in(page.head(page.size()), past.best(settings_.monitor).epoch);
}

const std::vector<Picture>& Reporter::inputs(const Loop& loop) {
  return inputs_ ? *inputs_ : inputs_.emplace(pictures_of_inputs(loop.data().training->dataset()));
}

void Reporter::say_verdict(const Summary& summary) const {
  if (!summary.verdict.bottleneck) return;
  for (const std::string& line : describe_times(summary)) log_.say(line);
}

/// Pictures are no reason to stop training. A full disk is for the checkpoint to report.
void Reporter::keep_going(const std::function<void()>& write) {
  try {
    write();
  } catch (const std::runtime_error&) {
    if (std::exchange(has_failed_, true)) return;
    log_.note(
        fmt::format("the report or TensorBoard's file is incomplete: {}", current_error().what()));
  }
}

}  // namespace trainer
