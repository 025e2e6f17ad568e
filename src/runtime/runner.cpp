#include "runtime/runner.h"

#include <unistd.h>

#include <algorithm>
#include <cstring>
#include <ctime>

namespace trainer {
namespace {

double seconds_on_processor() {
  timespec used{};
  clock_gettime(CLOCK_THREAD_CPUTIME_ID, &used);
  return static_cast<double>(used.tv_sec) + static_cast<double>(used.tv_nsec) / 1e9;
}

}  // namespace

Runner::Runner(Engine& engine, const Dataset& data, std::int64_t batch_size, ProcessGroup group,
               const GraphBuilder& build, std::int64_t resume_position)
    : engine_(engine),
      data_(data),
      batch_size_(std::min(batch_size, data.size())),
      group_(std::move(group)),
      layout_(
          data.fields().placed(group_.local_batch(batch_size_).count, sizeof(kernels::StepInput))) {
  for (const std::int64_t global :
       {batch_size_, data.size() % batch_size_, (data.size() - resume_position) % batch_size_}) {
    if (global == 0 || steps_.contains(global)) continue;
    const LocalBatch local_batch{group_.local_batch(global).count, global, group_.size > 1};
    steps_[global] = CompiledStep(engine, build(layout_, local_batch), layout_);
    slot_bytes_ = std::max(slot_bytes_, steps_[global].batch_bytes());
  }
  ring_depth_ = static_cast<std::int64_t>(ring_depth(layout_.bytes, engine.most_in_flight()));
  ring_ = engine.session().device().allocate_pinned(ring_depth_ * slot_bytes_);
  std::memset(ring_.get(), 0, ring_depth_ * slot_bytes_);
  for (std::int64_t slot = 0; slot < ring_depth_; ++slot) {
    data.begin_batch(layout_, ring_slot(slot));
  }
}

EpochIterator::EpochIterator(Runner& runner, SampleOrder order, std::int64_t first_position,
                             std::int64_t batches, std::int64_t epoch)
    : runner_(runner),
      order_(order),
      first_position_(first_position),
      batches_(batches),
      epoch_(epoch),
      tracer_(runner.tracer_),
      plan_(begin_loading()),
      loader_(plan_, std::bind_front(&EpochIterator::fill, this)) {}

Loader::Plan EpochIterator::begin_loading() const {
  runner_.data_.begin_epoch(epoch_);
  // Several parts for each thread even out samples of unequal cost.
  const int threads = runner_.data_.threads();
  const std::int64_t rows =
      std::max<std::int64_t>(runner_.group_.local_batch(runner_.batch_size_).count, 1);
  return {batches_, runner_.ring_depth_,
          threads == 1 ? 1 : std::min<std::int64_t>(rows, 2 * threads), threads};
}

EpochIterator::Batch EpochIterator::batch(std::int64_t index) const {
  const std::int64_t first = first_position_ + index * runner_.batch_size_;
  const std::int64_t count = std::min(runner_.batch_size_, runner_.data_.size() - first);
  return {{first, count}, runner_.group_.local_batch(count), runner_.ring_slot(index)};
}

void EpochIterator::fill(std::int64_t index, std::int64_t part, Scratch& scratch) const {
  const Stopwatch stopwatch;
  const double busy_before = seconds_on_processor();
  const Batch next = batch(index);
  const std::int64_t end = next.local.count * (part + 1) / plan_.parts;
  for (std::int64_t row = next.local.count * part / plan_.parts; row < end; ++row) {
    runner_.data_.read_at(order_, next.global.first + next.local.first + row, epoch_,
                          {runner_.layout_, next.memory, row}, scratch);
    runner_.engine_.session().world().waiter().tick();
  }
  const double seconds = stopwatch.seconds();
  runner_.loader_seconds_ += seconds;
  runner_.loader_busy_seconds_ += seconds_on_processor() - busy_before;
  if (!tracer_ || index >= Tracer::kSteps) return;
  tracer_->add({"loader " + std::to_string(gettid()), "batch " + std::to_string(index), "",
                tracer_->now() - seconds, seconds});
}

void EpochIterator::advance(const Hooks& hooks) {
  submit(hooks);
  if (runner_.engine_.in_flight() == runner_.engine_.most_in_flight()) collect(hooks);
}

void EpochIterator::run(const Hooks& hooks, const std::function<bool()>& should_pause) {
  while (!finished()) {
    advance(hooks);
    if (should_pause && should_pause()) break;
  }
  drain(hooks);
}

void EpochIterator::drain(const Hooks& hooks) {
  while (collected_ < submitted_) collect(hooks);
  for (const std::string& note : runner_.data_.take_notes()) {
    runner_.engine_.session().log().note(note);
  }
}

void EpochIterator::submit(const Hooks& hooks) {
  const std::int64_t index = submitted_++;
  const Stopwatch stopwatch;
  constexpr double kAlertSeconds = 2e-4;  // A loader that is late needs the core.
  runner_.engine_.session().world().waiter().wait(
      "the loader", [&] { return loader_.settled(index); }, kAlertSeconds);
  const Batch next = batch(index);
  Step& step = in_flight_[index % in_flight_.size()];
  step = {.global_samples = next.global.count,
          .local_samples = next.local.count,
          .load_error = loader_.error(index),
          .first_position = next.global.first + next.local.first,
          .layout = &runner_.layout_,
          .batch = next.memory,
          .loader_seconds = stopwatch.seconds(),
          .traced_start = tracer_ ? tracer_->now() : 0};
  // Outside training, draws follow a sample's place in the data, whatever the size of the batches.
  const std::int64_t position = hooks.prepare ? next.local.first : step.first_position;
  inputs_ = {{.seed = hooks.seed, .first_position = static_cast<std::uint32_t>(position)}};
  inputs_[0].requests[kernels::request_halt] = step.load_error ? 1 : 0;
  Timeline::Detail detail = Timeline::Detail::none;
  if (hooks.prepare) hooks.prepare(inputs_, detail);
  runner_.steps_.at(next.global.count).submit(runner_.engine_, inputs_, next.memory, detail);
  step.submit_seconds = stopwatch.seconds() - step.loader_seconds;
}

void EpochIterator::collect(const Hooks& hooks) {
  Step& step = in_flight_[collected_++ % in_flight_.size()];
  const Stopwatch stopwatch;
  step.results = runner_.engine_.collect();
  step.collect_seconds = stopwatch.seconds();
  step.timeline = &runner_.engine_.timeline();
  hooks.consume(step);
  loader_.release();
}

std::vector<Sample> gather_outputs(const EpochIterator::Step& step, const std::byte* results,
                                   const std::vector<Shape>& outputs, const ProcessGroup& group,
                                   World& world) {
  std::vector<Sample> batch(outputs.size());
  for (std::size_t k = 0; k < outputs.size(); ++k) {
    const std::int64_t width = element_count(outputs[k]);
    std::vector<int> counts;
    counts.reserve(group.size);
    for (int rank = 0; rank < group.size; ++rank) {
      counts.push_back(
          static_cast<int>(group.local_batch(step.global_samples, rank).count * width));
    }
    const auto* mine = reinterpret_cast<const float*>(results);
    const std::vector<float> rows =
        group.size > 1 ? world.gather(mine, counts) : std::vector<float>(mine, mine + counts[0]);
    results += aligned(step.local_samples * width * sizeof(float));
    if (group.rank != 0) continue;
    std::ranges::copy(rows,
                      batch[k].make_floats(with_batch(step.global_samples, outputs[k])).begin());
  }
  return batch;
}

}  // namespace trainer
