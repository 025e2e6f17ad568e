#pragma once

#include <cstdint>

namespace trainer {

struct Recurrent;

/// What a device asks of the graphs that are built for it.
struct Abilities {
  /// Its libraries take weights in a type and a layout of their own.
  bool packs_weights = false;
  /// Its attention takes a mask only as a bias.
  bool adds_masks = false;
  /// A longer recurrence runs in pieces.
  std::int64_t most_recurrent_steps = INT64_MAX;
  /// How many values a recurrence keeps for backward, for each sample and step. Without this, or
  /// where it gives 0, the reserve is large enough for any library.
  std::int64_t (*recurrent_reserve)(const Recurrent&) = nullptr;
};

}  // namespace trainer
