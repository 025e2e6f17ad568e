#pragma once

// From a mask's values to the classes that a loss takes.

#include "data/needs.h"
#include "data/sources/source.h"

namespace trainer {

/// The values that an output allows in a mask without --labels.
struct MaskRule {
  MaskRule(const DataNeeds::Output& output, const ArrayEntry& entry);

  /// The first value that it does not allow.
  std::optional<float> stray_in(const Sample& mask) const;
  bool allows(float value) const;

  std::int64_t classes = 2;  ///< Zero for a quantity, which allows any number.
  bool takes_fractions = true;
  bool takes_white = true;  ///< A mask of nothing but 0 and 255 is one of 0 and 1.
  std::optional<int> ignored;
};

/// Gives class numbers by `labels`, or the stored values if there are none. A value that does not
/// fit is refused with the --labels line for all of the array's masks.
ArrayEntry as_classes(const ArrayEntry& entry, const MaskRule& rule, const MaskLabels& labels,
                      const Path& source, const DataNeeds& needs);

}  // namespace trainer
