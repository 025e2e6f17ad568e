#pragma once

#include <optional>
#include <vector>

#include "base/precision.h"

namespace trainer {

/// Where and how a job computes. None of it changes what is computed, beyond rounding.
struct Hardware {
  enum class DeviceKind { automatic, cpu, cuda };
  enum class Transport { automatic, nccl, mpi };

  DeviceKind device = DeviceKind::automatic;
  Transport transport = Transport::automatic;
  std::optional<Precision> precision;
  std::optional<int> threads;
  std::vector<int> gpus;  ///< The visible GPUs that may be used. Empty for all.
  double connect_seconds = 0;
  bool tune = false;
  bool cuda_graph = false;
  bool channels_first = false;
  double stall_seconds = 300;
};

}  // namespace trainer
