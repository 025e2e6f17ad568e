#pragma once

#include "data/column.h"

namespace trainer {

/// What probing has found, and what it has made of the data's fingerprint.
struct ProbeResult {
  Probes probes;
  std::uint64_t hash = 0;
};

std::optional<ProbeResult> recall_probes(const CacheSettings& cache, const std::string& question);
void remember_probes(const CacheSettings& cache, const std::string& question, ProbeResult result);

}  // namespace trainer
