#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "report/scores.h"

namespace trainer {

struct RankSummary {
  std::string host;
  std::string device;
  std::string device_name;
  int threads = 1;
  std::int64_t samples = 0;
  std::int64_t planned_bytes = 0;
  std::int64_t peak_bytes = 0;
};

/// summary.json
struct Summary {
  std::string status;
  std::string reason;  ///< Of a failure.
  std::int64_t steps = 0;
  std::int64_t epochs = 0;
  double samples_per_second = 0;
  std::string precision;
  std::vector<RankSummary> ranks;
};

std::string to_json(const Summary& summary);

/// The document of `evaluate --json`.
std::string to_json(std::int64_t samples, const Scores& scores);

}  // namespace trainer
