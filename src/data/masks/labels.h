#pragma once

// --labels: which of a mask's values or colours stands for which class.

#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "base/config.h"
#include "base/sample.h"

namespace trainer {

using Rgb = std::array<std::uint8_t, 3>;

/// A mask has one number a pixel, even if it is in colours. A grey is its brightness. Any other
/// colour is a float of its own, far above all values that a mask could hold.
float mask_value_of(const Rgb& colour);
/// Nothing for a plain number.
std::optional<Rgb> colour_of(float mask_value);
/// "128" or "#ff0000".
std::string format_mask_value(float value);

struct MaskLabels {
  static constexpr int kIgnored = -1;
  struct Entry {
    float low = 0, high = 0;  ///< The same, unless it is a range.
    int number = 0;           ///< Of its class, or kIgnored.
    bool is_colour = false;   ///< It was written as one, so it is not an index into a palette.
  };

  /// Null gives no labels.
  static MaskLabels parse(const Config* setting);
  Config to_config() const;
  /// As it is typed after --labels, without the shell's quotes.
  std::string to_flag_value() const;

  /// A name that is new starts the next class, unless it is "ignore".
  void add(Entry entry, const std::string& name);

  bool empty() const { return entries.empty(); }
  bool has_colours() const;
  bool has_ignored() const;
  /// The number of its class, or kIgnored. Nothing if it is not listed.
  std::optional<int> find(float value) const;
  /// The value that stands for a class in a mask that is written: the first that is listed for it.
  std::optional<float> value_of(const std::string& name) const;

  /// Turns stored values into class numbers, and into NaN where they are ignored or missing.
  /// Returns a value that is not listed, if there is one; the mask is then of no use.
  std::optional<float> apply(Sample& mask) const;

  std::vector<Entry> entries;
  Names classes;
};

}  // namespace trainer
