#pragma once

#include <array>
#include <cstddef>
#include <numeric>
#include <string_view>

namespace trainer {

/// What a rank's wall time goes to. All but the last can be a run's bottleneck.
enum class Cause { compute, input, communication, straggler, validation, launch, checkpoints };

inline constexpr auto kCauseNames = std::to_array<std::string_view>(
    {"compute", "input", "communication", "straggler", "validation", "launch", "checkpoints"});

/// Seconds, or fractions of the whole.
struct Times {
  std::array<double, kCauseNames.size()> values{};

  double& operator[](Cause cause) { return values[static_cast<std::size_t>(cause)]; }
  double operator[](Cause cause) const { return values[static_cast<std::size_t>(cause)]; }
  double total() const { return std::reduce(values.begin(), values.end()); }
};

}  // namespace trainer
