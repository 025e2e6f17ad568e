#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/text.h"

namespace trainer {

struct Score {
  std::string name;
  double value = 0;
  bool is_of_one_class = false;  ///< It follows the mean over the classes.
  bool is_background = false;    ///< That class is a segmentation's background.
};

/// The loss, then the metrics, under Keras's names.
using Scores = std::vector<Score>;

inline constexpr const char* kForegroundSuffix = "_foreground";

/// Before each mean that includes a background, it adds the mean of the other classes, such as
/// "Dice_foreground". A background of 0.99 would hide that nothing was found.
Scores with_foreground(const Scores& scores);

std::optional<double> find_score(const Scores& scores, std::string_view name);

/// "loss 0.4312, Dice_foreground 0.7106, Dice 0.8453 (0.98 0.71)". Many classes would not fit a
/// line, and are left out.
std::string to_string(const Scores& scores);

/// "8.43", or "12,345".
std::string format_rate(double rate);

/// Lines of history.csv.
std::string history_header(const Scores& scores);
std::string history_row(std::int64_t epoch, const Scores& scores, double learning_rate);

}  // namespace trainer
