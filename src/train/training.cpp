#include "train/training.h"

#include <fmt/format.h>

#include <cstring>

#include "comm/watchdog.h"
#include "report/reporter.h"
#include "runtime/stopping.h"
#include "train/prepared_run.h"

namespace trainer {
namespace {

using Period = Accounting::Period;

constexpr double kFirstVerdictSeconds = 30;

/// What rank 0 has made of an epoch, for all ranks to obey.
struct Decision {
  double learning_rate = 0;
  bool stop_early = false;
  bool wants_page = false;
};

class Training {
 public:
  Training(const Job& job, Session& session)
      : job_(job),
        session_(session),
        world_(session.world()),
        log_(session.log()),
        run_(job, session),
        progress_(run_.progress),
        recorder_(run_.recorder),
        stopping_(job.time_limit, world_),
        accounting_(run_.engine, job.traces) {
    decide([] {});
    if (recorder_) reporter_.emplace(run_, accounting_, reached_end().has_value());
  }

  ExitCode run() {
    // With only what rank 0 knows, for when the other ranks cannot be asked.
    const auto record_alone = [this, steps_before = progress_.step](const Error& error) {
      if (!recorder_) return;
      recorder_->write_failure(error, {.status = "failed",
                                       .steps = steps_before + finished_steps_,
                                       .epochs = finished_epochs_,
                                       .precision = std::string(name_of(session_.precision())),
                                       .ranks = session_.ranks()});
    };
    const Watchdog::Listener listener(world_.watchdog(), record_alone);
    try {
      run_epochs();
      return finish();
    } catch (const SharedError& error) {
      log_.hide_bar();
      const Summary summary = summarize("failed");
      if (recorder_) recorder_->write_failure(error, summary);
      if (reporter_) reporter_->write_page(summary);
      throw;
    } catch (const std::exception&) {
      log_.hide_bar();
      session_.abandon();
      world_.fail(current_error());
    }
  }

 private:
  std::int64_t steps_left() const {
    return std::max<std::int64_t>(job_.max_steps.value_or(INT64_MAX) - progress_.step, 0);
  }

  /// What ends the run here, if anything does.
  std::optional<std::string> reached_end() const {
    if (stops_early_) return "EarlyStopping has run out of patience";
    if (job_.epochs && progress_.epoch >= *job_.epochs) {
      return fmt::format("--epochs is {}", *job_.epochs);
    }
    // An interruption may have come between the last step and its validation.
    const bool owes_scores = progress_.position > 0 && progress_.unfinished_row.empty();
    if (steps_left() == 0 && !owes_scores) return fmt::format("--max-steps is {}", *job_.max_steps);
    return std::nullopt;
  }

  void run_epochs() {
    const std::optional<std::string> end = reached_end();
    if (end) log_.note("the run is already over: " + *end + ".");
    world_.on_root([&] {
      if (!end || !recorder_->has_final_summary()) recorder_->remove_summary();
    });
    while (!reached_end()) {
      epoch_start_ = accounting_.pace();
      if (run_steps() && end_epoch()) continue;
      is_interrupted_ = true;
      return save_between_steps();
    }
  }

  /// Up to the epoch's end or the run's. False if the run is to stop.
  bool run_steps() {
    const std::int64_t size = run_.data.training->dataset().size();
    const SampleOrder order = job_.shuffle ? SampleOrder::shuffled(size, job_.seed, progress_.epoch)
                                           : SampleOrder::sequential();
    submitted_steps_ = progress_.step;
    progress_.unfinished_row.clear();
    std::optional<Period> period(std::in_place, accounting_, Cause::launch);
    EpochIterator batches(*run_.training, order, progress_.position,
                          std::min(run_.training->batches_from(progress_.position), steps_left()),
                          progress_.epoch, accounting_.tracer());
    while (true) {
      batches.run(
          {.prepare = [&](kernels::StepInput& input) { prepare(input); },
           .consume = [&](const EpochIterator::Step& step) { account(step); },
           .pause =
               [&] { return fatal_step_ || is_checkpoint_due() || requests_.stop || has_news(); },
           .detail = [&] { return accounting_.next_detail(); }});
      period.reset();
      if (fatal_step_) fail(*fatal_step_);
      if (has_news()) tell_news();
      if (requests_.stop) return false;
      if (batches.finished()) return true;
      if (is_checkpoint_due()) save_between_steps();
      period.emplace(accounting_, Cause::launch);
    }
  }

  /// Clocks and signals differ among ranks, so their wishes reach the others with the gradients.
  void prepare(kernels::StepInput& input) {
    input.seed = job_.seed;
    input.step = static_cast<std::uint32_t>(submitted_steps_++);
    input.learning_rate =
        static_cast<float>(progress_.learning_rate *
                           job_.optimizer.schedule.factor(progress_.earlier_steps + input.step));
    const auto request = [&](kernels::Request what, bool wanted) {
      input.requests[what] = wanted ? 1 : 0;
    };
    request(kernels::request_stop, stopping_.reason().has_value());
    if (!world_.is_root()) return;
    const double interval = job_.checkpoint_every.seconds;
    request(kernels::request_checkpoint,
            (interval > 0 && since_checkpoint_.seconds() >= interval) ||
                recorder_->has_failed_to_save());
    request(kernels::request_verdict, !has_given_verdict_ && accounting_.steps() >= 20 &&
                                          accounting_.wall_seconds() >= kFirstVerdictSeconds);
  }

  bool is_checkpoint_due() const {
    const std::int64_t interval = job_.checkpoint_every.steps;
    return requests_.checkpoint || (interval > 0 && submitted_steps_ % interval == 0);
  }

  void account(const EpochIterator::Step& step) {
    using Status = kernels::StepStatus;
    Status status{};
    std::memcpy(&status, step.results, sizeof status);
    if (fatal_step_) return;
    if (status == Status::halted || status == Status::not_finite) {
      fatal_step_ = step;
      return;
    }
    const auto* tail =
        reinterpret_cast<const float*>(step.results + MemoryMap::kReportedTail.offset);
    requests_.checkpoint |= tail[kernels::request_checkpoint] > 0;
    requests_.stop |= tail[kernels::request_stop] > 0;
    requests_.verdict |= tail[kernels::request_verdict] > 0;
    progress_.running.add(tail + kernels::kRequestCount);
    progress_.position += step.global_samples;
    world_.waiter().begin_step(++progress_.step + 1);
    ++finished_steps_;
    skipped_steps_ += status == Status::skipped ? 1 : 0;
    accounting_.add_step(step);
    stopping_.note_step(accounting_.last_step_seconds());
    if (log_.wants_standing()) reporter_->show_standing(accounting_.pace().since(epoch_start_));
  }

  /// All ranks come here after the same step. A rank that could not read has the better message.
  [[noreturn]] void fail(const EpochIterator::Step& step) {
    world_.together([&] {
      if (step.load_error) std::rethrow_exception(step.load_error);
    });
    throw SharedError(RunError(
        fmt::format("step {} gave NaN or infinity, in the loss, a gradient or a batch statistic. "
                    "It changed no weight and no checkpoint.",
                    progress_.step + 1),
        "Check the data for NaN and for its scale (--rescale), or lower --learning-rate."));
  }

  bool has_whole_trace() { return job_.traces && !has_written_trace_ && !accounting_.tracer(); }
  bool has_news() { return requests_.verdict || has_whole_trace(); }

  void tell_news() {
    const Period period(accounting_, Cause::checkpoints);
    if (has_whole_trace()) write_trace();
    if (!std::exchange(requests_.verdict, false)) return;
    has_given_verdict_ = true;
    const Summary summary = summarize("running");
    world_.on_root([&] {
      reporter_->say_verdict(summary);
      reporter_->write_page(summary);
    });
  }

  void write_trace() {
    has_written_trace_ = true;
    const std::string trace = accounting_.gather_trace();
    world_.on_root(
        [&] { recorder_->folder().destination().update(recorder_->folder().trace(), trace); });
  }

  /// All ranks call it together, and only rank 0 gets it.
  Summary summarize(const char* status) {
    std::vector<RankSummary> ranks = accounting_.gather();
    return reporter_ ? reporter_->summarize(status, std::move(ranks)) : Summary{};
  }

  /// False if the run is to stop before the epoch has its scores.
  bool end_epoch() {
    const bool evaluates = run_.validation && (world_.is_root() || job_.validates_on_all);
    std::unique_ptr<Evaluator> evaluator =
        evaluates ? run_.data.validation->new_evaluator() : nullptr;
    const std::optional<Totals> evaluated =
        run_.validation ? validate(evaluator.get()) : progress_.running;
    if (!evaluated) return false;

    const Period period(accounting_, Cause::checkpoints);
    const bool is_whole = progress_.position == run_.data.training->dataset().size();
    Scores scores = progress_.running.scores(*job_.objective);
    const auto advance = [&] {
      if (!is_whole) return;
      finished_epochs_ = ++progress_.epoch;
      progress_.position = 0;
      progress_.running = Totals::zero(*job_.objective);
    };
    if (!world_.is_root()) advance();
    const Decision decision = decide([&] {
      if (run_.validation) add_validation_scores(*evaluated, *evaluator, scores);
      log_.say(fmt::format("{}{}: {}; {} samples/s", reporter_->epoch_name(),
                           is_whole ? "" : " (cut short)", to_string(scores),
                           format_rate(accounting_.pace().since(epoch_start_))));
      background_watch_.observe(*job_.objective, *evaluated, log_);
      recorder_->add_row(scores, is_whole, progress_);
      reporter_->add_epoch(scores, std::move(evaluator));
      advance();
      if (is_whole) run_callbacks(with_foreground(scores));
      stops_early_ = job_.callbacks.should_stop(progress_.watches);
      save(is_best(with_foreground(scores), is_whole));
    });
    world_.broadcast(progress_.unfinished_row);
    requests_.checkpoint = false;
    if (decision.wants_page && !reached_end()) {
      const Summary summary = summarize("running");
      world_.on_root([&] { reporter_->write_page(summary); });
    }
    return true;
  }

  std::optional<Totals> validate(Evaluator* evaluator) {
    const Period period(accounting_, Cause::validation);
    try {
      return run_.validation->run({evaluator, [&] { return stopping_.reason().has_value(); }});
    } catch (const SharedError& error) {
      // The epoch's training is sound. A resume goes on with its validation.
      is_interrupted_ = true;
      if (error.code() == ExitCode::bad_input) world_.on_root([&] { save(false); });
      throw;
    }
  }

  void add_validation_scores(const Totals& totals, const Evaluator& evaluator, Scores& scores) {
    const Scores validated = totals.scores(*job_.objective, "val_");
    scores.insert(scores.end(), validated.begin(), validated.end());
    for (const Score& score : evaluator.scores())
      scores.push_back({"val_" + score.name, score.value});
    note_if_not_finite(validated, run_.data.validation->facts().path, log_);
  }

  bool is_best(const Scores& scores, bool is_whole_epoch) {
    const Monitor& monitor = job_.callbacks.best_model;
    Watch& watch = progress_.watches.best_model;
    if (is_whole_epoch || monitor.name.starts_with("val_")) return watch.observe(monitor, scores);
    // A training score over a few batches is no match for an epoch's. It only fills a vacancy.
    return std::isnan(watch.best);
  }

  void run_callbacks(const Scores& scores) {
    const double rate = job_.callbacks.end_epoch(progress_.epoch, scores, progress_.learning_rate,
                                                 progress_.watches);
    if (rate != progress_.learning_rate) {
      log_.say(fmt::format("The learning rate drops to {:g}", rate));
    }
    progress_.learning_rate = rate;
  }

  /// Rank 0 does `work` while the others wait, and then all take over what it has decided.
  Decision decide(const std::function<void()>& work) {
    world_.on_root(work);
    Decision decision{progress_.learning_rate, job_.callbacks.should_stop(progress_.watches),
                      reporter_ && reporter_->is_page_due()};
    world_.broadcast(std::as_writable_bytes(std::span(&decision, 1)));
    progress_.learning_rate = decision.learning_rate;
    stops_early_ = decision.stop_early;
    world_.waiter().begin_step(progress_.step + 1);
    return decision;
  }

  void save_between_steps() {
    const Period period(accounting_, Cause::checkpoints);
    world_.on_root([&] { save(false); });
    requests_.checkpoint = false;
  }

  void save(bool is_best) {
    recorder_->save(run_.engine, progress_, is_best, is_interrupted_ || reached_end());
    since_checkpoint_.restart();
    stopping_.note_save(recorder_->save_seconds());
    if (skipped_steps_ == 0) return;
    log_.note(fmt::format(
        "fp16 overflowed in {}, which changed nothing. The loss scale is now {:g}.",
        counted(std::exchange(skipped_steps_, 0), "step"), progress_.device_state.loss_scale));
  }

  ExitCode finish() {
    const char* status = stops_early_ ? "stopped_early" : "finished";
    Summary summary = summarize(is_interrupted_ ? "interrupted" : status);
    world_.on_root([&] {
      if (is_interrupted_) summary.reason = stopping_.reason().value_or("a signal");
      // A launch that had nothing left to do has nothing to add to them.
      if (recorder_->has_final_summary()) return;
      recorder_->write_summary(summary);
      reporter_->write_page(summary);
    });
    if (job_.traces && !has_written_trace_ && accounting_.steps() > 0) write_trace();
    world_.on_root([&] {
      if (job_.profiles) {
        for (const std::string& line : accounting_.profile().describe()) log_.say(line);
      }
      reporter_->say_verdict(summary);
      const std::string steps = counted(progress_.step, "step");
      log_.say(
          is_interrupted_
              ? fmt::format("Stopped by {} after {}, and saved. To go on, add --out {} --resume",
                            summary.reason, steps, shell_word(recorder_->folder().path().string()))
              : fmt::format("{} after {}. The model is {}",
                            stops_early_ ? "Stopped early" : "Finished", steps,
                            recorder_->finish().string()));
    });
    return is_interrupted_ ? ExitCode::interrupted : ExitCode::done;
  }

  const Job& job_;
  Session& session_;
  World& world_;
  Log& log_;
  PreparedRun run_;
  Progress& progress_;
  std::optional<Recorder>& recorder_;
  Stopping stopping_;
  Accounting accounting_;
  std::optional<Reporter> reporter_;  ///< On rank 0.
  BackgroundWatch background_watch_;

  std::int64_t submitted_steps_ = 0;  ///< Ahead of the progress by the steps in flight.
  /// For the watchdog's thread.
  std::atomic<std::int64_t> finished_steps_ = 0, finished_epochs_ = progress_.epoch;
  std::optional<EpochIterator::Step> fatal_step_;
  struct {
    bool checkpoint = false, stop = false, verdict = false;
  } requests_;
  bool stops_early_ = false, is_interrupted_ = false;
  bool has_given_verdict_ = false, has_written_trace_ = false;
  std::int64_t skipped_steps_ = 0;  ///< Since the last checkpoint.
  Accounting::Pace epoch_start_;
  Stopwatch since_checkpoint_;
};

}  // namespace

ExitCode train(const Job& job, Session& session) { return Training(job, session).run(); }

}  // namespace trainer
