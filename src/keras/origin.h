#pragma once

#include <string>

#include "base/config.h"

namespace trainer::keras {

struct Version {
  static constexpr int kLatest = 1000;

  std::string text = "3";  ///< Such as "2.2.4-tf".
  int major = 3;
  int minor = kLatest;  ///< Where the text does not say.

  static Version parse(const std::string& text);
  bool is_before(int later_major, int later_minor) const {
    return std::pair(major, minor) < std::pair(later_major, later_minor);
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
