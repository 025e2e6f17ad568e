#include "report/reporter.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <set>

#include "comm/cores.h"
#include "report/page.h"
#include "tasks/supervised/gallery_evaluator.h"

namespace trainer {
namespace {

/// "PNG" for "a.png".
std::string kind_of(const Path& file) {
  std::string extension = file.extension().string();
  if (extension.empty()) return "";
  for (char& letter : extension) {
    letter = letter >= 'a' && letter <= 'z' ? static_cast<char>(letter - 'a' + 'A') : letter;
  }
  return extension == ".GZ" || extension == ".NII" ? "NIfTI" : extension.substr(1);
}

/// Rank 0's control group stands for those of the other hosts.
Circumstances::Crowd densest_host(const RankReports& ranks) {
  const auto quota = static_cast<int>(std::ceil(processor_quota().value_or(1e6)));
  Circumstances::Crowd densest;
  for (const RankReport& rank : ranks) {
    std::set<int> cores;
    int count = 0;
    for (const RankReport& other : ranks) {
      if (other.host_id != rank.host_id) continue;
      cores.insert(other.cores.begin(), other.cores.end());
      ++count;
    }
    const int usable = std::clamp(static_cast<int>(cores.size()), 1, std::max(quota, 1));
    if (count * densest.cores > densest.ranks * usable) densest = {rank.host, count, usable};
  }
  return densest;
}

}  // namespace

Reporter::Reporter(const PreparedRun& run, const Accounting& accounting, bool is_over)
    : job_(run.job),
      engine_(run.engine),
      log_(engine_.session().log()),
      data_(run.data.training->dataset()),
      facts_(run.data.training->facts()),
      training_(*run.training),
      accounting_(accounting),
      recorder_(*run.recorder),
      progress_(run.progress),
      start_seconds_(engine_.session().world().age()) {
  const bool keeps_short_epoch = is_over && !progress_.unfinished_row.empty();
  keep_going([&] {
    board_.emplace(recorder_.folder().events(), progress_.epoch + (keeps_short_epoch ? 1 : 0));
  });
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

std::string Reporter::epoch_name() const {
  return fmt::format("Epoch {}{}", progress_.epoch + 1,
                     job_.epochs ? fmt::format("/{}", *job_.epochs) : "");
}

void Reporter::show_standing(double samples_per_second) const {
  const auto size = static_cast<double>(data_.size());
  const auto position = static_cast<double>(progress_.position);
  const double steps_an_epoch = std::ceil(size / static_cast<double>(job_.batch_size));
  double steps_left = INFINITY;
  if (job_.epochs) {
    steps_left =
        (static_cast<double>(*job_.epochs - progress_.epoch) - position / size) * steps_an_epoch;
  }
  if (job_.max_steps) {
    steps_left = std::min(steps_left, static_cast<double>(*job_.max_steps - progress_.step));
  }
  const double seconds_a_step =
      accounting_.wall_seconds() / static_cast<double>(accounting_.steps());
  log_.show({epoch_name(), position / size, progress_.running.scores(*job_.objective),
             samples_per_second, steps_left * seconds_a_step});
}

void Reporter::add_epoch(const Scores& scores, std::unique_ptr<Evaluator> evaluator) {
  const Stopwatch stopwatch;
  const bool has_pictures = is_page_due();
  if (evaluator) evaluator_ = std::move(evaluator);
  if (has_pictures) refresh_gallery();
  if (!board_) return;
  keep_going([&] {
    const std::int64_t epoch = progress_.epoch + 1;
    Scores all = scores;
    all.push_back({"learning_rate", progress_.latest_rate(job_.optimizer.schedule)});
    board_->add(epoch, all);
    if (!has_pictures) return;
    board_->add(epoch, "mistakes", gallery_.mistakes);
    board_->add(epoch, "image, target, prediction", gallery_.triples);
    if (epoch == 1) board_->add(epoch, "inputs", gallery_.inputs);
  });
  picture_seconds_ = stopwatch.seconds();
}

void Reporter::refresh_gallery() {
  if (!since_page_ && gallery_.inputs.empty()) gallery_.inputs = pictures_of_inputs(data_);
  if (evaluator_) evaluator_->fill(gallery_);
  evaluator_.reset();
}

Circumstances Reporter::circumstances() const {
  const Session& session = engine_.session();
  const Launcher& launcher = session.world().launcher();
  const bool on_gpus = session.gpu_platform() != nullptr;
  const std::string file_kind = kind_of(facts_.first_file);
  const bool in_first_epoch = accounting_.pace().samples <= data_.size();
  std::int64_t trainable = 0;
  for (const Variable& variable : job_.model.variables()) {
    if (variable.role == Variable::Role::trainable) trainable += element_count(variable.shape);
  }
  const char* unbinding = launcher.is_srun ? "srun --cpu-bind=none" : "mpirun --bind-to none";
  return {.steps = accounting_.steps() > 0 ? progress_.step : 0,
          .on_gpus = on_gpus,
          .batch_size = job_.batch_size,
          .samples = facts_.distinct_samples,
          .gradient_bytes = trainable * sizeof(float),
          .reduces_through_host = on_gpus && !session.uses_nccl(),
          .has_wide_floats = session.precision() == Precision::tf32,
          .replays_steps = engine_.captures(),
          .validates_on_all = job_.validates_on_all,
          .split_follows_speed = job_.memory.split_by == MemorySettings::SplitBy::measured,
          .crowd = on_gpus ? Circumstances::Crowd{} : densest_host(session.reports()),
          .file_kind = file_kind,
          .has_transforms = facts_.is_augmented,
          .fills_cache = !file_kind.empty() && in_first_epoch && job_.data.cache_bytes != 0U,
          .loader_busy_fraction = training_.loader_busy_fraction(),
          .cores = static_cast<int>(session.reports()[0].cores.size()),
          .permitted_cores = static_cast<int>(permitted_cores().size()),
          .unbinding = launcher.speaks_mpi ? unbinding : ""};
}

Summary Reporter::summarize(const char* status, std::vector<RankSummary> ranks) const {
  Verdict verdict = find_bottleneck(ranks, circumstances());
  return {.status = status,
          .steps = progress_.step,
          .epochs = progress_.epoch,
          .samples_per_second = accounting_.pace().since({}),
          .median_step_seconds = accounting_.median_step_seconds(),
          .start_seconds = start_seconds_,
          .precision = progress_.precision,
          .verdict = std::move(verdict),
          .ranks = std::move(ranks)};
}

void Reporter::say_verdict(const Summary& summary) const {
  if (!summary.verdict.bottleneck) return;
  for (const std::string& line : describe_times(summary)) log_.say(line);
}

void Reporter::write_page(const Summary& summary) {
  const Stopwatch stopwatch;
  refresh_gallery();
  const Path folder = std::filesystem::weakly_canonical(recorder_.folder().path());
  const Monitor& monitor = job_.callbacks.best_model;
  const Schedule& schedule = job_.optimizer.schedule;
  const Page page{
      .title = "Run " + folder.filename().string(),
      .description = fmt::format(
          "{} and {}, on {} from {}; batch {}, {}, {}",
          counted(static_cast<std::int64_t>(job_.model.layer_count()), "layer"),
          counted(job_.model.parameter_count(), "parameter"),
          counted(facts_.distinct_samples, "sample"), facts_.path.filename().string(),
          job_.batch_size, summary.precision, counted(std::ssize(summary.ranks), "rank")),
      .summary = summary,
      .scores = blank_scores(job_),
      .history = recorder_.history(progress_),
      .monitor = monitor.name,
      .higher_is_better = monitor.higher_is_better,
      .has_schedule =
          schedule.factor(0) != schedule.factor(progress_.earlier_steps + progress_.step),
      .layers = accounting_.profile().by_layer(),
      .gallery = gallery_};
  keep_going(
      [&] { recorder_.folder().destination().update(recorder_.folder().report(), page.render()); });
  constexpr double kLargestFraction = 0.005;
  page_interval_ = (stopwatch.seconds() + picture_seconds_) / kLargestFraction;
  since_page_.emplace();
}

}  // namespace trainer
