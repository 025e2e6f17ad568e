#pragma once

// From a mask's file to one value for each pixel. The classes may be in its greys, its colours,
// its palette's indices or its alpha channel, and one file alone does not always show which.

#include <map>

#include "data/sources/source.h"

namespace trainer {

/// How the files of one array hold their masks.
struct MaskStyle {
  /// Looks at a few of the files, or at a few hundred if those have palettes or alpha.
  static MaskStyle of(const Array& masks, std::int64_t count, const MaskLabels& labels);

  MaskLabels labels;
  bool holds_classes = true;  ///< Else quantities, which may well be soft.

  bool by_colour = false;                ///< A palette's colours count, and not its indices.
  std::map<int, float> colour_of_index;  ///< Where its indices count: as the files agree on it.

  bool alpha_hides_classes = false;    ///< Alpha only marks where there is no label.
  std::optional<float> object_colour;  ///< All that is not transparent has this colour.
  bool has_cut_outs = false;           ///< Or is a piece of a photo.
};

/// Leaves one channel, unless the file holds bands. Colours are spelt by `mask_value_of`.
void read_mask(const Path& path, const ReadHint& hint, Sample& mask);

/// An array of masks that reads them all in the style that they show. Any other stays as it is.
ArrayEntry with_mask_style(const ArrayEntry& entry, const MaskLabels& labels,
                           bool holds_classes = true);

/// From grey or RGB, with or without alpha, which is dropped.
void join_colours(Sample& mask);

}  // namespace trainer
