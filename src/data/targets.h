#pragma once

#include <map>
#include <optional>
#include <span>
#include <string>

#include "base/shape.h"
#include "base/text.h"

namespace trainer {

/// The class that one row of targets stands for: a label, a yes or no, or a one-hot row.
std::int64_t class_of(std::span<const float> row);

/// What a loss needs of the targets.
struct TargetRule {
  enum class Kind {
    values,         ///< Any numbers, in the output's shape.
    probabilities,  ///< From 0 to 1, in the output's shape.
    classes,        ///< A class number for each row of the output, or else one-hot rows.
  };
  Kind kind = Kind::values;
  Shape output_shape;  ///< It has free sizes until the data has been opened.
  std::optional<int> ignored_class;
  std::map<int, float> class_weights;                ///< Classes that are not named weigh 1.
  std::map<std::string, float> named_class_weights;  ///< The same, as the job spells it.
  bool is_quantity = false;     ///< A regression target, which --standardize covers.
  std::string name;             ///< The output's.
  bool channels_first = false;  ///< In arrays. `output_shape` has them last.
  bool is_multi_label = false;  ///< Each channel answers a question of its own.
  bool is_distance = false;     ///< Of a contrastive loss: small where the target is 1.
  bool is_overlap = false;      ///< The loss compares regions, as Dice does.
  std::optional<Shape> shape;   ///< Of one sample, where the loss states its own.

  std::int64_t rows() const { return element_count(output_shape) / output_shape.back(); }
  bool is_labels(const Shape& sample) const;
  bool accepts(const Shape& sample) const;
  /// Completes "the loss needs ...".
  std::string expectation() const;

  /// Refuses a wrong value in one sample's targets. The cause continues "sample 7 ...".
  void check(std::span<const float> targets) const;
  /// Whether a mask of nothing but 0 and 255 means 0 and 1.
  bool is_binary() const;
  /// Reads the keys of the class weights as names where all of them are, and else as numbers.
  std::map<int, float> weights_for(const Names& classes) const;
  void require_known_names(const Names& classes) const;
  /// Multiplies each row's weight by that of its class.
  void weigh(std::span<const float> targets, float* weights) const;
};

}  // namespace trainer
