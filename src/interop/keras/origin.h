#pragma once

#include <string>
#include <tuple>

#include "base/config.h"

namespace trainer::keras {

struct Version {
  static constexpr int kLatest = 1000;

  /// Such as "2.2.4-tf". TensorFlow 1.13 to 2.1 all say that, so ours may go on: "2.2.4-tf1.15".
  std::string text = "3";
  int major = 3;
  int minor = kLatest;  ///< Where the text does not say.
  int patch = 0;
  int tensorflow_1 = kLatest;  ///< The minor version of a TensorFlow 1.
  bool is_standalone = false;  ///< Keras 2.0 to 2.3.1, which were no part of TensorFlow.
  /// Where a file leaves its version open, the earliest that fits it. The rest is the latest.
  std::string earliest;

  static Version parse(const std::string& text);
  bool is_before(int later_major, int later_minor) const {
    return std::pair(major, minor) < std::pair(later_major, later_minor);
  }
  std::tuple<bool, int, int, int, int> order() const {
    return {!is_standalone, major, minor, patch, tensorflow_1};
  }
};

/// What a model's layers do not say, and a file for Keras needs: the setting `keras`.
struct Origin {
  Version version;
  std::string name = "model";
  bool is_sequential = false;
  /// The keys, sorted, where the model takes or gives a dict.
  Names input_keys, output_keys;

  /// Null gives the defaults.
  static Origin from_config(const Config* setting);
  Config to_config() const;
};

}  // namespace trainer::keras
