#pragma once

// Philox4x32-10 (Salmon et al., "Parallel random numbers: as easy as 1, 2, 3", 2011): random bits
// as a pure function of a key and a counter, so a draw does not depend on who computes it.

#include <cstdint>

#include "kernels/lanes.h"

namespace trainer::kernels {

struct Words {
  std::uint32_t word[4];
};

TRAINER_INLINE Words philox(std::uint64_t key, Words counter) {
  auto key_low = static_cast<std::uint32_t>(key);
  auto key_high = static_cast<std::uint32_t>(key >> 32U);
  TRAINER_UNROLLED
  for (int round = 0; round < 10; ++round) {
    const std::uint64_t a = std::uint64_t{0xd2511f53} * counter.word[0];
    const std::uint64_t b = std::uint64_t{0xcd9e8d57} * counter.word[2];
    counter = {{static_cast<std::uint32_t>(b >> 32U) ^ counter.word[1] ^ key_low,
                static_cast<std::uint32_t>(b),
                static_cast<std::uint32_t>(a >> 32U) ^ counter.word[3] ^ key_high,
                static_cast<std::uint32_t>(a)}};
    key_low += 0x9e3779b9U;
    key_high += 0xbb67ae85U;
  }
  return counter;
}

/// In [0, 1).
TRAINER_INLINE float to_uniform(std::uint32_t bits) {
  return static_cast<float>(bits >> 8U) * (1.0F / 16777216);
}

/// The last counter word says what a draw is for, so that no two uses of a seed share bits.
/// A model's random operations count up from `first_operation`.
enum RandomStream : std::uint32_t {
  initial_weights,
  sample_order,
  split_choice,
  pair_choice,
  augmentation,
  first_operation = 16
};

}  // namespace trainer::kernels
