#pragma once

// What each of a model's inputs and outputs means. It is decided once, in data/describe.cpp, and
// saved with the model. No transform, statistic, metric or writer guesses it from a shape.

#include <optional>
#include <span>
#include <vector>

#include "base/config.h"
#include "base/shape.h"
#include "data/categories.h"
#include "data/masks/labels.h"

namespace trainer {

struct Interval {
  double low = 0, high = 0;
};

struct Description {
  enum class Kind {
    unknown,            ///< An output of a model that came without its loss or its data.
    values,             ///< Measurements or quantities.
    image,              ///< Or a volume: a measurement at each position.
    token_ids,          ///< Indices into an Embedding.
    padded_sequence,    ///< Steps that hold nothing but `padding` are masked.
    one_class,          ///< One of several classes, or yes or no, for each row.
    labels,             ///< A yes or no for each of several classes.
    mask,               ///< One class at each position.
    overlapping_masks,  ///< A yes or no for each class at each position.
    points,             ///< Pairs of x and y, in pixels of the stored image.
    relative_points,    ///< The same, as fractions of its width and height.
  };
  Kind kind = Kind::unknown;
  /// A letter for each axis: Z, Y and X in space, T for steps, and C for channels or columns.
  std::string axes;
  /// Of the stored values: 0 to 255 for photographs, and else what a few samples have shown.
  std::optional<Interval> range;
  /// 8 or 16 where the stored values are unsigned whole numbers that need as many, and else 32.
  int bits = 32;
  std::optional<float> padding;
  /// Some values may be missing. Between a column and the batch, those are NaN.
  bool has_gaps = false;

  float scale = 1;                     ///< --rescale, where it applies.
  std::vector<float> mean, deviation;  ///< Along the last axis, after `scale`. Or empty.

  /// For each channel, what stands in for a missing value where the model standardises by itself.
  std::vector<float> filling;
  std::string name;  ///< An output's in training, where an exported file has another.

  Names classes;
  Names class_ids;        ///< What the data calls its classes beside their names, if anything.
  Names columns;          ///< Of a table.
  bool is_white = false;  ///< Its masks were 0 and 255.
  MaskLabels labels;      ///< The value or colour of each class in its masks, by --labels.
  /// Of the columns that hold text. Their numbers are never standardised.
  std::vector<Categories> categories;

  bool has_classes() const { return kind >= Kind::one_class && kind <= Kind::overlapping_masks; }
  bool is_points() const { return kind == Kind::points || kind == Kind::relative_points; }
  bool is_standardized() const { return !mean.empty(); }
  /// Else a plain factor is all that is needed, which can wait, even for the device.
  bool is_prepared_early() const { return is_standardized() || padding; }
  /// From stored values to the model's: it scales and standardises all but the padding.
  void prepare(std::span<float> values, const Shape& shape) const;
  bool is_padding(std::span<const float> step) const;
  void standardize(std::span<float> values) const;
  /// Gives the missing values of a prepared input their mean, or 0 where that is not known.
  void fill(std::span<float> values) const;
  /// Undoes `standardize`, but not `scale`.
  void restore(std::span<float> values) const;

  /// The kinds as job files and checkpoints spell them, in their order.
  static const Names& kind_names();
};

struct Descriptions {
  std::vector<Description> inputs;
  std::vector<Description> targets;  ///< For each of the model's outputs.

  Config to_config() const;
  /// Null gives empty lists.
  static Descriptions from_config(const Config* saved);
};

}  // namespace trainer
