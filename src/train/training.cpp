#include "train/training.h"

#include <fmt/format.h>

#include <cstring>

#include "formats/yaml.h"
#include "train/job_data.h"
#include "train/recorder.h"
#include "train/tally.h"
#include "train/validation.h"

namespace trainer {
namespace {

using kernels::Verdict;

constexpr float kFirstLossScale = 32768;  // Keras's.
constexpr double kProgressLineSeconds = 10;

/// What rank 0 has made of an epoch, for all ranks to obey.
struct Decision {
  double learning_rate = 0;
  bool stop_early = false;
};

class Training {
 public:
  Training(const Job& job, Session& session)
      : job_(job),
        session_(session),
        world_(session.world()),
        log_(session.log()),
        map_(job),
        data_(open_training_data(job, world_, log_)),
        engine_(session) {
    world_.on_root(
        [&] { recorder_.emplace(job, map_, log_).remember(data_.training.preprocessing()); });
    std::optional<Snapshot> snapshot;
    world_.together([&] { snapshot.emplace(job, map_, job.optimizer.slot_names()); });
    restore(*snapshot);
    compile();
    engine_.start();
    snapshot->distribute(engine_);
    upload_optimizer_settings();
    log_.say(fmt::format("Model: {}, {}; {}, batch {}, {} planned on rank 0",
                         counted(static_cast<std::int64_t>(job.model.layer_count()), "layer"),
                         counted(job.model.parameter_count(), "parameter"),
                         name_of(session.precision()), job.batch_size,
                         format_bytes(engine_.planned_bytes())));
    world_.on_root([&] { recorder_->begin(progress_); });
  }

  void run() {
    try {
      decide([] {});
      if (const auto end = reached_end()) log_.note("the run is already over: " + *end + ".");
      while (!reached_end()) run_epoch();
      const Summary summary =
          tally_.summarize(stops_early_ ? "stopped_early" : "finished", progress_, engine_);
      world_.on_root([&] { recorder_->write_summary(summary); });
    } catch (const SharedError& error) {
      record_failure(error, tally_.summarize("failed", progress_, engine_));
      throw;
    } catch (const std::exception&) {
      session_.abandon();
      record_failure(current_error(), tally_.summarize_alone("failed", progress_, session_));
      throw;
    }
    if (!recorder_) return;
    log_.say(fmt::format("{} after {}. The model is {}",
                         stops_early_ ? "Stopped early" : "Finished",
                         counted(progress_.step, "step"), recorder_->finish().string()));
  }

 private:
  void restore(Snapshot& snapshot) {
    std::string text;
    world_.on_root([&] {
      Progress fresh{.learning_rate = job_.optimizer.learning_rate,
                     .running = Totals::zero(*job_.objective),
                     .precision = std::string(name_of(session_.precision())),
                     .data_fingerprint = data_.fingerprint};
      if (session_.precision() == Precision::fp16) fresh.device_state.loss_scale = kFirstLossScale;
      text = to_yaml(recorder_->restore(fresh, snapshot).to_config());
    });
    world_.broadcast(text);
    progress_ = Progress::from_config(parse_yaml(text, "progress"));
  }

  void compile() {
    StepPlanner planner = open_planner(session_, job_, map_, data_.training);
    world_.together([&] {
      if (!data_.validation) return;
      Validation::make_room(planner, data_.validation->fields(), data_.validation->size(),
                            world_.rank(), world_.size());
    });
    training_ =
        plan_training(engine_, planner, data_.training, progress_.position, progress_.split);
    if (data_.validation) {
      validation_.emplace(engine_, planner, *data_.validation, progress_.split.shares[0]);
    }
  }

  void upload_optimizer_settings() {
    std::vector<float> factors(map_.rate_factor_count());
    for (const std::size_t v : map_.layout().trainable()) {
      const Variable& variable = job_.model.variables()[v];
      std::fill_n(&factors[map_.layout().offset(v) / kAlignment],
                  aligned(TensorSpec{variable.shape}.bytes()) / kAlignment, variable.rate_factor);
    }
    engine_.write(MemoryMap::kRateFactors, std::as_bytes(std::span(factors)));
    engine_.write(MemoryMap::kStepState, std::as_bytes(std::span(&progress_.device_state, 1)));
  }

  std::int64_t steps_left() const { return job_.max_steps.value_or(INT64_MAX) - progress_.step; }

  /// What ends the run here, if anything does.
  std::optional<std::string> reached_end() const {
    if (stops_early_) return "EarlyStopping has run out of patience";
    if (steps_left() <= 0) return fmt::format("--max-steps is {}", *job_.max_steps);
    if (job_.epochs && progress_.epoch >= *job_.epochs) {
      return fmt::format("--epochs is {}", *job_.epochs);
    }
    return std::nullopt;
  }

  void run_epoch() {
    const std::int64_t size = data_.training.size();
    const SampleOrder order = job_.shuffle ? SampleOrder::shuffled(size, job_.seed, progress_.epoch)
                                           : SampleOrder::sequential();
    Sweep sweep(*training_, order, progress_.position,
                std::min(training_->batches_from(progress_.position), steps_left()),
                progress_.epoch);
    const Tally before = tally_;
    submitted_steps_ = progress_.step;
    progress_.unfinished_row.clear();
    while (true) {
      const Stopwatch stopwatch;
      sweep.run({.prepare = [&](kernels::StepInput& input) { prepare(input); },
                 .consume = [&](const Sweep::Step& step) { account(step); },
                 .pause = [&] { return fatal_step_ || is_checkpoint_due(); }});
      tally_.seconds += stopwatch.seconds();
      if (fatal_step_) fail(*fatal_step_);
      if (sweep.finished()) break;
      world_.on_root([&] { save(false); });
      checkpoint_requested_ = false;
    }
    end_epoch(tally_.samples_per_second(before));
    checkpoint_requested_ = false;
  }

  void prepare(kernels::StepInput& input) {
    input.seed = job_.seed;
    input.step = static_cast<std::uint32_t>(submitted_steps_++);
    input.learning_rate =
        static_cast<float>(progress_.learning_rate *
                           job_.optimizer.schedule.factor(progress_.earlier_steps + input.step));
    world_.waiter().begin_step(submitted_steps_);
    // Clocks differ, so rank 0's counts, and its wish reaches the others with the gradients.
    const double interval = job_.checkpoint_every.seconds;
    if (world_.is_root() && interval > 0 && since_checkpoint_.seconds() >= interval) {
      input.requests[kernels::request_checkpoint] = 1;
    }
  }

  bool is_checkpoint_due() const {
    const std::int64_t interval = job_.checkpoint_every.steps;
    return checkpoint_requested_ || (interval > 0 && submitted_steps_ % interval == 0);
  }

  void account(const Sweep::Step& step) {
    Verdict verdict{};
    std::memcpy(&verdict, step.results, sizeof verdict);
    if (fatal_step_) return;
    if (verdict == Verdict::halted || verdict == Verdict::not_finite) {
      fatal_step_ = step;
      return;
    }
    const auto* tail =
        reinterpret_cast<const float*>(step.results + MemoryMap::kReportedTail.offset);
    checkpoint_requested_ |= tail[kernels::request_checkpoint] > 0;
    progress_.running.add(tail + kernels::kRequestCount);
    progress_.position += step.global_samples;
    ++progress_.step;
    tally_.local_samples += step.local_samples;
    tally_.global_samples += step.global_samples;
    skipped_steps_ += verdict == Verdict::skipped ? 1 : 0;

    if (since_last_line_.seconds() < kProgressLineSeconds) return;
    say_scores(fmt::format(", {}%", 100 * progress_.position / data_.training.size()),
               to_string(progress_.running.scores(*job_.objective)));
  }

  /// All ranks come here after the same step. A rank that could not read has the better message.
  [[noreturn]] void fail(const Sweep::Step& step) {
    world_.together([&] {
      if (step.load_error) std::rethrow_exception(step.load_error);
    });
    throw SharedError(RunError(
        fmt::format("step {} gave NaN or infinity, in the loss, a gradient or a batch statistic. "
                    "It changed no weight and no checkpoint.",
                    progress_.step + 1),
        "Check the data for NaN and for its scale (--rescale), or lower --learning-rate."));
  }

  void end_epoch(double samples_per_second) {
    const bool is_whole = progress_.position == data_.training.size();
    const Totals judged = validation_ ? validate() : progress_.running;
    Scores scores = progress_.running.scores(*job_.objective);
    const auto advance = [&] {
      if (!is_whole) return;
      ++progress_.epoch;
      progress_.position = 0;
      progress_.running = Totals::zero(*job_.objective);
    };
    if (!world_.is_root()) advance();
    decide([&] {
      if (validation_) add_validation_scores(judged, scores);
      say_scores(is_whole ? "" : " (cut short)",
                 fmt::format("{}; {} samples/s", to_string(scores),
                             with_commas(std::llround(samples_per_second))));
      background_watch_.observe(*job_.objective, judged, log_);
      recorder_->add_row(scores, is_whole, progress_);
      advance();
      if (is_whole) run_callbacks(scores);
      save(is_best(scores, is_whole));
    });
  }

  Totals validate() {
    try {
      return validation_->run();
    } catch (const SharedError& error) {
      // The epoch's training is sound. A resume goes on with its validation.
      if (error.code() == ExitCode::bad_input) world_.on_root([&] { save(false); });
      throw;
    }
  }

  void add_validation_scores(const Totals& totals, Scores& scores) {
    const Scores validated = totals.scores(*job_.objective, "val_");
    scores.insert(scores.end(), validated.begin(), validated.end());
    note_if_not_finite(validated, *data_.validation, log_);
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
  void decide(const std::function<void()>& work) {
    world_.on_root(work);
    Decision decision{progress_.learning_rate, job_.callbacks.should_stop(progress_.watches)};
    world_.broadcast(std::as_writable_bytes(std::span(&decision, 1)));
    progress_.learning_rate = decision.learning_rate;
    stops_early_ = decision.stop_early;
  }

  void save(bool is_best) {
    recorder_->save(engine_, progress_, is_best);
    since_checkpoint_.restart();
    if (skipped_steps_ == 0) return;
    log_.note(fmt::format(
        "fp16 overflowed in {}, which changed nothing. The loss scale is now {:g}.",
        counted(std::exchange(skipped_steps_, 0), "step"), progress_.device_state.loss_scale));
  }

  void say_scores(const std::string& part, const std::string& scores) {
    log_.say(fmt::format("Epoch {}{}{}: {}", progress_.epoch + 1,
                         job_.epochs ? fmt::format("/{}", *job_.epochs) : "", part, scores));
    since_last_line_.restart();
  }

  void record_failure(const Error& error, const Summary& summary) {
    if (recorder_) recorder_->write_failure(error, summary);
  }

  const Job& job_;
  Session& session_;
  World& world_;
  Log& log_;
  MemoryMap map_;
  TrainingData data_;
  Engine engine_;
  std::unique_ptr<Pass> training_;
  std::optional<Validation> validation_;
  BackgroundWatch background_watch_;
  std::optional<Recorder> recorder_;  ///< On rank 0.

  Progress progress_;
  std::int64_t submitted_steps_ = 0;  ///< Ahead of the progress by the steps in flight.
  std::optional<Sweep::Step> fatal_step_;
  bool checkpoint_requested_ = false;
  bool stops_early_ = false;
  std::int64_t skipped_steps_ = 0;  ///< Since the last checkpoint.
  Tally tally_;
  Stopwatch since_checkpoint_, since_last_line_;
};

}  // namespace

void train(const Job& job, Session& session) { Training(job, session).run(); }

}  // namespace trainer
