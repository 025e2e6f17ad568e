#pragma once

// What `trainer plan` prints.

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "base/shape.h"
#include "base/text.h"

namespace trainer {

struct LayerPlan {
  std::string name, type;
  std::vector<Shape> outputs;
  std::int64_t parameters = 0;
  double flops = 0;            ///< Of one sample's forward pass.
  std::size_t kept_bytes = 0;  ///< For one sample's backward pass.
};

struct RankPlan {
  std::int64_t samples = 0;
  std::int64_t micro_batch = 0;
  std::size_t weights = 0, gradients = 0, optimizer = 0, activations = 0, workspace = 0, input = 0;
  std::size_t arena = 0;    ///< Activations and workspaces, as they are packed.
  std::size_t live = 0;     ///< The most of them that is needed at one time.
  std::size_t reserve = 0;  ///< For CUDA and NCCL, beside the plan.
  std::size_t host = 0;
  std::size_t loader = 0, joining = 0, cache = 0;  ///< Parts of `host`.
  std::size_t decoding = 0;  ///< The part of `loader` that a filled cache saves.
  std::optional<std::size_t> limit;
  std::string savings;

  std::size_t planned_bytes() const {
    return weights + gradients + optimizer + activations + workspace + input;
  }
  bool operator==(const RankPlan&) const = default;
};

struct PlanReport {
  std::vector<LayerPlan> layers;
  std::int64_t parameters = 0;
  std::int64_t trainable_parameters = 0;

  std::string device, precision;
  std::int64_t batch_size = 0;
  std::vector<RankPlan> ranks;  ///< Empty where memory cannot be planned.
  // These are known only under a limit.
  std::optional<bool> fits;
  std::optional<std::int64_t> largest_plain_batch;  ///< At most the data's samples.
  bool holds_all_samples = false;                   ///< In that batch.
  std::string larger_batch;                         ///< What would be done about one.
  std::string refusal;
};

std::string to_string(const PlanReport& report);
std::string to_json(const PlanReport& report);

}  // namespace trainer
