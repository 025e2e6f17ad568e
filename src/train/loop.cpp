#include "train/loop.h"

#include <fmt/format.h>

#include <algorithm>
#include <cstring>

namespace trainer {

Loop::Loop(Session& session, const StepSpec& spec, const TrainingData& data,
           const LoopSettings& settings, Progress start)
    : spec_(spec),
      data_(data),
      settings_(settings),
      progress_(std::move(start)),
      engine_(session),
      stopping_(settings.time_limit, session.world()),
      map_(spec),
      hooks_{std::bind_front(&Loop::prepare, this), std::bind_front(&Loop::consume, this),
             settings.seed},
      // An interruption may have come between the last step and its validation.
      owes_scores_(progress_.position > 0 && progress_.unfinished_row.empty()) {
  engine_.compile_checked([&, saved = progress_.split] {
    progress_.split = saved;
    return memory_limit_ = compile();
  });
  engine_.start();
  initialize_optimizers(engine_, spec, progress_.device_states);
}

/// Returns the memory limit that the plan keeps to.
std::size_t Loop::compile() {
  const Dataset& training = data_.training->dataset();
  const Dataset* held_out = data_.validation ? &data_.validation->dataset() : nullptr;
  StepPlanner planner = open_planner(session(), spec_, training, nullptr,
                                     held_out ? held_out->memory() : LoaderMemory{});
  const ProcessGroup group =
      settings_.validates_on_all ? ProcessGroup::everyone(world()) : ProcessGroup{};
  const bool shows_samples = spec_.model.draws_samples() && world().is_root();
  world().together([&] {
    if (shows_samples) Preview::make_room(planner, training.fields());
    if (!held_out || world().rank() >= group.size) return;
    Validation::make_room(planner, held_out->fields(), held_out->size(), group);
  });
  runner_ = plan_training(engine_, planner, training, progress_.position, progress_.split);
  if (held_out) {
    validation_.emplace(engine_, planner, *data_.validation, settings_.validates_on_all,
                        progress_.split.local_batches[0]);
  }
  world().together([&] {
    if (shows_samples) preview_.emplace(engine_, planner, training);
  });
  map_ = planner.compiler().map;
  return planner.limit();
}

bool Loop::step() {
  if (!batches_) {
    if (is_over()) return false;
    begin_epoch();
  }
  turn_to(Activity::training);
  if (!batches_->finished()) batches_->advance(hooks_);
  const auto wants_pause = [&](const Observer* observer) { return observer->wants_pause(*this); };
  if (batches_->finished() || fatal_step_ || is_asked_to_stop_ ||
      std::ranges::any_of(observers_, wants_pause)) {
    pause();
  }
  return batches_ || !is_over();
}

ExitCode Loop::run() {
  try {
    while (step()) {
    }
    for (Observer* observer : observers_) observer->on_end(*this);
    return is_interrupted_ ? ExitCode::interrupted : ExitCode::done;
  } catch (const SharedError& error) {
    session().log().hide_bar();
    batches_.reset();
    turn_to(Activity::bookkeeping);
    for (Observer* observer : observers_) observer->on_failure(*this, error);
    throw;
  } catch (const std::exception&) {
    session().log().hide_bar();
    session().abandon();
    world().fail(current_error());
  }
}

void Loop::set_updates(std::int64_t updates) {
  kernels::StepState& state = progress_.device_states[0];
  progress_.earlier_steps = updates - progress_.step;
  state.updates = updates;
  engine_.write(map_.groups[0].state, std::as_bytes(std::span(&state, 1)));
}

std::int64_t Loop::steps_left() const {
  return std::max<std::int64_t>(settings_.max_steps.value_or(INT64_MAX) - progress_.step, 0);
}

std::optional<std::string> Loop::reached_end() const {
  if (early_end_) return early_end_;
  if (settings_.epochs && progress_.epoch >= *settings_.epochs) {
    return fmt::format("--epochs is {}", *settings_.epochs);
  }
  if (settings_.max_steps && steps_left() == 0 && !owes_scores_) {
    return fmt::format("--max-steps is {}", *settings_.max_steps);
  }
  return std::nullopt;
}

void Loop::turn_to(Activity activity) {
  if (std::exchange(activity_, activity) == activity) return;
  for (Observer* observer : observers_) observer->on_activity(activity);
  since_step_.restart();
}

void Loop::begin_epoch() {
  world().waiter().begin_step(progress_.step + 1);
  progress_.unfinished_row.clear();
  for (Observer* observer : observers_) observer->on_epoch_begin(*this);
  turn_to(Activity::training);
  const std::int64_t size = data_.training->dataset().size();
  const SampleOrder order = settings_.shuffle
                                ? SampleOrder::shuffled(size, settings_.seed, progress_.epoch)
                                : SampleOrder::sequential();
  started_steps_ = progress_.step;
  owes_scores_ = true;
  batches_ = std::make_unique<EpochIterator>(
      *runner_, order, progress_.position,
      std::min(runner_->batches_from(progress_.position), steps_left()), progress_.epoch);
}

double Loop::rate_of(std::size_t group, std::int64_t step) const {
  if (group == 0) return progress_.rate_at(step, optimizer().schedule);
  const Optimizer& own = spec_.groups[group].optimizer;
  const double first = optimizer().learning_rate;
  return own.learning_rate * (first > 0 ? progress_.learning_rate / first : 1) *
         own.schedule.factor(step);
}

/// Clocks and signals differ among ranks, so their wishes reach the others with the gradients.
void Loop::prepare(std::vector<kernels::StepInput>& inputs, Timeline::Detail& detail) {
  kernels::StepInput input = inputs[0];
  input.step = static_cast<std::uint32_t>(started_steps_++);
  input.requests[kernels::request_stop] = stopping_.reason() ? 1 : 0;
  for (Observer* observer : observers_) observer->before_step(*this, input, detail);
  inputs.clear();
  for (const Phase& phase : spec_.phases) {
    inputs.emplace_back(input).learning_rate = static_cast<float>(rate_of(phase.group, input.step));
  }
}

void Loop::consume(const EpochIterator::Step& step) {
  if (fatal_step_) return;
  auto status = kernels::StepStatus::applied;
  for (const MemoryMap::PhaseBuffers& phase : map_.phases) {
    kernels::StepStatus own{};
    std::memcpy(&own, step.results + phase.status.offset, sizeof own);
    status = std::max(status, own);
  }
  if (status > kernels::StepStatus::skipped) {
    fatal_step_ = step;
    return;
  }
  const auto tail_of = [&](const MemoryMap::PhaseBuffers& phase) {
    return reinterpret_cast<const float*>(step.results + phase.reported_tail.offset);
  };
  const StepResult result{step, status, tail_of(map_.phases[0]), since_step_.seconds()};
  since_step_.restart();
  is_asked_to_stop_ |= result.asks_for(kernels::request_stop);
  stopping_.note_step(result.seconds);
  for (const MemoryMap::PhaseBuffers& phase : map_.phases) {
    progress_.running.add(tail_of(phase) + kernels::kRequestCount);
  }
  progress_.position += step.global_samples;
  world().waiter().begin_step(++progress_.step + 1);
  for (Observer* observer : observers_) observer->after_step(*this, result);
}

void Loop::pause() {
  batches_->drain(hooks_);
  turn_to(Activity::bookkeeping);
  if (fatal_step_) fail(*fatal_step_);
  const bool goes_on = !is_asked_to_stop_ && !batches_->finished();
  for (Observer* observer : observers_) observer->on_pause(*this, goes_on);
  if (goes_on && !early_end_) return;
  batches_.reset();
  is_asked_to_stop_ ? interrupt() : end_epoch();
}

/// All ranks come here after the same step. A rank that could not read has the better message.
void Loop::fail(const EpochIterator::Step& step) const {
  world().together([&] {
    if (step.load_error) std::rethrow_exception(step.load_error);
  });
  throw SharedError(RunError(
      fmt::format("step {} gave NaN or infinity, in the loss, a gradient or a batch statistic. "
                  "It changed no {}checkpoint.",
                  progress_.step + 1, spec_.model.has_phases() ? "" : "weight and no "),
      "Check the data for NaN and for its scale (--rescale), or lower --learning-rate."));
}

/// False if the run is to stop before the epoch has its scores.
bool Loop::validate(EpochResult& epoch) {
  if (!validation_) return true;
  if (world().is_root() || settings_.validates_on_all) {
    epoch.evaluator = data_.validation->new_evaluator();
  }
  turn_to(Activity::validation);
  std::optional<Totals> totals;
  try {
    totals =
        validation_->run(epoch.evaluator.get(), [&] { return stopping_.reason().has_value(); });
  } catch (const SharedError& error) {
    // The epoch's training is sound. A resume goes on with its validation.
    if (error.code() == ExitCode::bad_input) interrupt();
    throw;
  }
  turn_to(Activity::bookkeeping);
  if (!totals) return false;
  epoch.totals = *std::move(totals);
  world().on_root([&] {
    const Scores scores = scores_of(spec_.objective(), epoch.totals, epoch.evaluator.get(), "val_");
    note_if_not_finite(scores, data_.validation->facts().path, session().log());
    epoch.scores.insert(epoch.scores.end(), scores.begin(), scores.end());
  });
  return true;
}

void Loop::end_epoch() {
  EpochResult epoch{.number = progress_.epoch + 1,
                    .is_whole = progress_.position == data_.training->dataset().size(),
                    .learning_rate = progress_.rate_at(progress_.step - 1, optimizer().schedule),
                    .scores = progress_.running.scores(spec_.objective()),
                    .totals = progress_.running};
  if (!validate(epoch)) return interrupt();
  owes_scores_ = false;
  if (epoch.is_whole) {
    ++progress_.epoch;
    progress_.position = 0;
    progress_.running = Totals::zero(spec_.objective());
  }
  if (spec_.model.draws_samples()) {
    world().on_root([&] { epoch.samples = preview_.value().draw(); });
  }
  for (Observer* observer : observers_) observer->on_epoch_end(*this, epoch);
}

void Loop::interrupt() {
  is_interrupted_ = true;
  turn_to(Activity::bookkeeping);
  for (Observer* observer : observers_) observer->on_interrupt(*this);
}

}  // namespace trainer
