#include "report/summary.h"

#include "report/json.h"

namespace trainer {

std::string to_json(const Summary& summary) {
  Json document{{"status", summary.status}};
  if (!summary.reason.empty()) document["reason"] = summary.reason;
  document["steps"] = summary.steps;
  document["epochs"] = summary.epochs;
  document["samples_per_second"] = summary.samples_per_second;
  document["precision"] = summary.precision;
  Json& ranks = document["ranks"] = Json::array();
  for (const RankSummary& rank : summary.ranks) {
    ranks.push_back({{"host", rank.host},
                     {"device", rank.device},
                     {"device_name", rank.device_name},
                     {"threads", rank.threads},
                     {"samples", rank.samples},
                     {"planned_bytes", rank.planned_bytes},
                     {"peak_bytes", rank.peak_bytes}});
  }
  return dump(document);
}

std::string to_json(std::int64_t samples, const Scores& scores) {
  Json document{{"samples", samples}};
  for (const Score& score : scores) document[score.name] = score.value;
  return dump(document);
}

}  // namespace trainer
