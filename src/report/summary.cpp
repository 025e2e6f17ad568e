#include "report/summary.h"

#include <fstream>

#include "report/json.h"

namespace trainer {
namespace {

Json by_cause(const Times& times) {
  Json values;
  for (std::size_t c = 0; c < kCauseNames.size(); ++c) {
    values[std::string(kCauseNames[c])] = times.values[c];
  }
  return values;
}

Json to_object(const History::Row& row) {
  Json object{{"epoch", row.epoch}};
  for (const Score& score : row.scores) object[score.name] = score.value;
  return object;
}

}  // namespace

std::string to_json(const Summary& summary) {
  Json document{{"status", summary.status}};
  if (!summary.reason.empty()) document["reason"] = summary.reason;
  document["steps"] = summary.steps;
  document["epochs"] = summary.epochs;
  if (const auto& scores = summary.scores) {
    document["scores"] = {{"last", to_object(scores->last)}, {"best", to_object(scores->best)}};
    if (!scores->monitor.name.empty()) {
      document["scores"]["monitor"] = scores->monitor.name;
      document["scores"]["mode"] = scores->monitor.higher_is_better ? "max" : "min";
    }
  }
  document["samples_per_second"] = summary.samples_per_second;
  document["median_step_seconds"] = summary.median_step_seconds;
  document["start_seconds"] = summary.start_seconds;
  document["precision"] = summary.precision;
  const Verdict& verdict = summary.verdict;
  document["bottleneck"] =
      verdict.bottleneck ? kCauseNames[static_cast<std::size_t>(*verdict.bottleneck)] : "unknown";
  if (verdict.bottleneck) {
    document["verdict"] = verdict.finding + " " + verdict.advice;
    document["most_gain"] = verdict.most_gain;
  }
  document["shares"] = by_cause(verdict.fractions);
  Json& ranks = document["ranks"] = Json::array();
  for (const RankSummary& rank : summary.ranks) {
    ranks.push_back({{"host", rank.host},
                     {"device", rank.device},
                     {"device_name", rank.device_name},
                     {"threads", rank.threads},
                     {"samples", rank.samples},
                     {"planned_bytes", rank.planned_bytes},
                     {"peak_bytes", rank.peak_bytes},
                     {"memory_bytes", rank.memory_bytes},
                     {"launches_per_step", rank.launches_per_step},
                     {"bytes_per_step", rank.bytes_per_step},
                     {"own_launches_per_step", rank.own_launches_per_step},
                     {"own_bytes_per_step", rank.own_bytes_per_step},
                     {"wall_seconds", rank.wall_seconds},
                     {"seconds", by_cause(rank.seconds)}});
    if (rank.nvml_busy_fraction) ranks.back()["nvml_busy_share"] = *rank.nvml_busy_fraction;
  }
  return dump(document);
}

std::string to_json(std::int64_t samples, const Scores& scores) {
  Json document{{"samples", samples}};
  for (const Score& score : scores) document[score.name] = score.value;
  return dump(document);
}

bool is_final_summary(const Path& file) {
  const Json summary = Json::parse(std::ifstream(file), nullptr, false);
  const Json status = summary.is_object() ? summary.value("status", Json()) : Json();
  return status == "finished" || status == "stopped_early";
}

}  // namespace trainer
