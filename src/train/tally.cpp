#include "train/tally.h"

namespace trainer {

double Tally::samples_per_second(const Tally& earlier) const {
  const auto samples = static_cast<double>(global_samples - earlier.global_samples);
  return seconds > earlier.seconds ? samples / (seconds - earlier.seconds) : 0;
}

Summary Tally::summarize_alone(const char* status, const Progress& progress,
                               const Session& session) const {
  return {.status = status,
          .steps = progress.step,
          .epochs = progress.epoch,
          .samples_per_second = samples_per_second({}),
          .precision = progress.precision,
          .ranks = session.ranks()};
}

Summary Tally::summarize(const char* status, const Progress& progress, const Engine& engine) const {
  const Session& session = engine.session();
  Summary summary = summarize_alone(status, progress, session);
  const std::vector<Names> figures = session.world().all_gather(
      {std::to_string(local_samples), std::to_string(engine.planned_bytes()),
       std::to_string(session.device().peak_bytes())});
  for (std::size_t r = 0; r < figures.size(); ++r) {
    summary.ranks[r].samples = std::stoll(figures[r][0]);
    summary.ranks[r].planned_bytes = std::stoll(figures[r][1]);
    summary.ranks[r].peak_bytes = std::stoll(figures[r][2]);
  }
  return summary;
}

}  // namespace trainer
