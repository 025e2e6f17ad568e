#pragma once

#include <cstdint>
#include <span>
#include <string_view>

#include "base/config.h"
#include "base/shape.h"

namespace trainer {

/// How a variable gets its first values. Names and formulas are Keras's.
struct Initializer {
  enum class Distribution { constant, uniform, normal, truncated_normal, orthogonal, identity };
  /// What the variance is divided by.
  enum class Fan { none, in, out, average };

  Distribution distribution = Distribution::constant;
  Fan fan = Fan::none;
  double centre = 0;
  double variance = 0;       ///< For an orthogonal or identity matrix, the square of its gain.
  bool forget_bias = false;  ///< The second quarter is all ones, as in an LSTM's bias.
  std::int64_t outputs =
      0;  ///< Of a kernel that is a matrix, with any axes for its rows and columns.

  static Initializer parse(const Config& config);
  static Initializer constant(double value) { return {.centre = value}; }
  static Initializer uniform(double low, double high) {
    return {Distribution::uniform, Fan::none, (low + high) / 2, (high - low) * (high - low) / 12};
  }
  static Initializer orthogonal() { return {Distribution::orthogonal, Fan::none, 0, 1}; }
  static Initializer glorot_uniform() { return {Distribution::uniform, Fan::average, 0, 1}; }

  /// The values are a function of the seed and the variable's name alone.
  void fill(std::span<float> values, const Shape& shape, std::uint64_t seed,
            std::string_view variable) const;
};

}  // namespace trainer
