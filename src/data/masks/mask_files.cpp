#include "data/masks/mask_files.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <set>

#include "base/error.h"
#include "data/masks/soft_masks.h"
#include "data/shapes.h"
#include "data/sources/spread.h"
#include "data/sources/wrapped_array.h"
#include "formats/images/image.h"

namespace trainer {
namespace {

using IndexColours = std::map<int, float>;

template <class Value>
float pixel_value(const Value* pixel, std::size_t channels) {
  if (channels < 3 || (pixel[0] == pixel[1] && pixel[0] == pixel[2])) return pixel[0];
  const auto byte = [&](std::size_t c) {
    return static_cast<std::uint8_t>(std::clamp<float>(pixel[c], 0, 65535) /
                                     (std::max({pixel[0], pixel[1], pixel[2]}) > 255 ? 257 : 1));
  };
  return mask_value_of({byte(0), byte(1), byte(2)});
}

/// Replaces each pixel by what `value_of` makes of it, in bytes where they all fit.
template <class ValueOf>
void map_pixels(Sample& mask, const ValueOf& value_of) {
  const std::size_t channels = mask.shape().back();
  const Shape shape = with_last(without_last(mask.shape()), 1);
  Sample mapped;
  const std::span<float> to = mapped.make_floats(shape);
  mask.visit([&](auto values) {
    for (std::size_t i = 0; i < to.size(); ++i) to[i] = value_of(&values[i * channels]);
  });
  const std::optional<float> missing = mask.missing;
  if (mask.holds_bytes() && std::ranges::max(to) <= 255) {
    std::ranges::copy(to, mask.make_bytes(shape).begin());
  } else {
    mask = std::move(mapped);
  }
  mask.missing = missing;
}

/// Of the indices that occur.
IndexColours used_colours(const Sample& mask, const Palette& palette) {
  std::array<bool, 256> is_used{};
  for (const std::uint8_t index : mask.values<std::uint8_t>()) is_used[index] = true;
  IndexColours colours;
  for (int index = 0; index < std::ssize(is_used); ++index) {
    if (!is_used[index]) continue;
    colours[index] = index < std::ssize(palette) ? mask_value_of(palette[index]) : 0;
  }
  return colours;
}

bool has_alpha(const Sample& mask, const ImageFacts& facts) {
  return !facts.has_bands && mask.shape().back() % 2 == 0;
}

/// What is transparent in one file, and what the rest looks like.
struct Transparency {
  explicit Transparency(const Sample& mask) {
    mask.visit([&](auto values) { look_at(values, mask.shape().back()); });
  }

  /// The object would be lost or mistaken without alpha.
  bool is_silhouette() const {
    return is_plain && !(hides_zeros && colour > 0 && !colour_of(colour));
  }

  bool is_blank = true;  ///< All of it is transparent, and the rest is about all pixels.
  bool has_holes = false;
  bool hides_zeros = true;
  bool is_plain = true;  ///< What shows is of one colour.
  bool is_photo = false;
  float colour = 0;

 private:
  template <class Value>
  void look_at(std::span<const Value> values, std::size_t channels) {
    float opaque = 0;
    for (std::size_t at = channels - 1; at < values.size(); at += channels) {
      opaque = std::max<float>(opaque, values[at]);
    }
    is_blank = opaque == 0;
    std::int64_t shown = 0, changes = 0;
    for (std::size_t at = 0; at < values.size(); at += channels) {
      const float value = pixel_value(&values[at], channels);
      if (values[at + channels - 1] < opaque / 2) {
        has_holes = true;
        hides_zeros &= value == 0;
        continue;
      }
      changes += shown++ > 0 && value != colour ? 1 : 0;
      colour = value;
    }
    constexpr std::int64_t kFewestChanges = 32;
    is_plain = changes == 0;
    is_photo = changes > kFewestChanges && 2 * changes > shown;
  }
};

void resolve_alpha(Sample& mask, const MaskStyle& style) {
  const Transparency look(mask);
  bool is_object = look.is_blank && (look.is_plain || look.is_photo);
  if (look.is_photo) is_object |= look.has_holes || style.has_cut_outs;
  if (look.is_silhouette() && !style.alpha_hides_classes) {
    const bool is_listed = look.colour != 0 && style.labels.find(look.colour);
    is_object |= !is_listed && (look.has_holes || look.colour == style.object_colour);
  }
  if (!is_object) return join_colours(mask);
  map_pixels(mask, [last = mask.shape().back() - 1](const auto* pixel) { return pixel[last]; });
}

/// A program that shortens palettes gives a colour another index in a file that lacks the others.
float index_by_colour(int index, float colour, const MaskStyle& style, const Path& path) {
  const IndexColours& known = style.colour_of_index;
  const auto usual = known.find(index);
  if (usual == known.end() || usual->second == colour) return static_cast<float>(index);
  const auto other = std::ranges::find(known, colour, &IndexColours::value_type::second);
  if (other != known.end()) return static_cast<float>(other->first);
  throw InputError(
      fmt::format("{} has the colour {} at index {} of its palette, where other masks have {}.",
                  path.string(), format_mask_value(colour), index,
                  format_mask_value(usual->second)),
      R"(List the classes by colour, such as --labels '{"#000000": background, "#ff0000": car}'.)");
}

void resolve_palette(Sample& mask, const Palette& palette, const MaskStyle& style,
                     const Path& path) {
  std::array<float, 256> values{};
  bool changes = false;
  for (const auto& [index, colour] : used_colours(mask, palette)) {
    const auto number = static_cast<float>(index);
    if (style.by_colour) {
      // Among colours, a number may still name an index, such as VOC's 255.
      const bool is_index = style.labels.has_colours() && colour_of(colour) &&
                            !style.labels.find(colour) && index > 0 && style.labels.find(number);
      values[index] = is_index ? number : colour;
    } else {
      values[index] = index_by_colour(index, colour, style, path);
    }
    changes |= values[index] != number;
  }
  if (!changes) return;
  map_pixels(mask, [&](const auto* index) { return values[static_cast<std::uint8_t>(*index)]; });
}

/// Gathers what several files show of their style.
class StyleSurvey {
 public:
  /// Returns whether the file has a palette or alpha.
  bool look_at(const Path& path, Sample& mask) {
    const ImageFacts facts = read_image(path, {.mask = true}, mask);
    if (!facts.palette.empty()) {
      for (const auto& [index, colour] : used_colours(mask, facts.palette)) {
        agrees_ &= indices_.try_emplace(index, colour).first->second == colour;
        colours_.insert(colour);
      }
      example_ = path;
      return true;
    }
    const bool is_transparent = has_alpha(mask, facts);
    if (is_transparent) look_at(Transparency(mask));
    if (facts.has_bands || facts.is_lossy) return false;
    join_colours(mask);
    has_colour_files_ |= !mask.holds_bytes() && colour_of(std::ranges::max(mask.values<float>()));
    if (mask.holds_bytes()) plain_maxima_.insert(std::ranges::max(mask.values<std::uint8_t>()));
    return is_transparent;
  }

  MaskStyle style(const MaskLabels& labels) const {
    MaskStyle style{.labels = labels, .by_colour = goes_by_colour(labels)};
    if (!style.by_colour && agrees_) style.colour_of_index = indices_;
    style.alpha_hides_classes = hides_classes_ || object_colours_.size() > 1;
    if (object_colours_.size() == 1 && !has_opaque_classes_) {
      style.object_colour = *object_colours_.begin();
    }
    style.has_cut_outs = has_cut_outs_;
    if (labels.empty() && agrees_ && indices_ == IndexColours{{0, 255}, {1, 0}}) {
      throw InputError(
          example_.string() + " is black and white, but its palette numbers white 0 and black 1.",
          R"(If the object is white, pass --labels '{"#000000": background, "#ffffff": object}'. )"
          "If it is black, swap the two colours.");
    }
    return style;
  }

 private:
  void look_at(const Transparency& look) {
    if (look.is_blank) return;
    if (look.is_photo) {
      has_cut_outs_ |= look.has_holes;
    } else if (!look.is_plain) {
      (look.has_holes ? hides_classes_ : has_opaque_classes_) = true;
    } else if (look.has_holes) {
      object_colours_.insert(look.colour);
    }
  }

  bool goes_by_colour(const MaskLabels& labels) const {
    if (labels.has_colours()) return true;
    // Some files were left in plain greys, of which the others' palettes were made.
    const bool stands_for_greys = std::ranges::any_of(plain_maxima_, [&](int grey) {
      return colours_.contains(static_cast<float>(grey)) && !indices_.contains(grey);
    });
    const bool are_indices_sound = agrees_ && !has_colour_files_ && !stands_for_greys;
    if (labels.empty()) return !are_indices_sound;
    const auto is_listed = [&](float value) { return labels.find(value).has_value(); };
    const bool lists_indices = std::ranges::all_of(
        indices_, [&](const auto& entry) { return is_listed(static_cast<float>(entry.first)); });
    if (lists_indices && are_indices_sound) return false;
    return std::ranges::all_of(colours_, is_listed) || (!lists_indices && !are_indices_sound);
  }

  IndexColours indices_;
  std::set<float> colours_, object_colours_;
  std::set<int> plain_maxima_;
  Path example_;
  bool agrees_ = true;
  bool has_colour_files_ = false, has_cut_outs_ = false;
  bool hides_classes_ = false, has_opaque_classes_ = false;
};

class StyledMasks : public WrappedArray {
 public:
  StyledMasks(const ArrayEntry& entry, MaskStyle style)
      : WrappedArray(entry), style_(std::move(style)) {}

  void read(std::int64_t index, const ReadHint& hint, Sample& sample) const override {
    ReadHint styled = hint;
    styled.mask_style = &style_;
    inner().read(index, styled, sample);
  }

 private:
  MaskStyle style_;
};

}  // namespace

void join_colours(Sample& mask) {
  const std::size_t channels = mask.shape().back();
  if (channels > 1) {
    map_pixels(mask, [&](const auto* pixel) { return pixel_value(pixel, channels); });
  }
}

MaskStyle MaskStyle::of(const Array& masks, std::int64_t count, const MaskLabels& labels) {
  constexpr std::int64_t kFewestFiles = 8, kMostFiles = 256, kMostValues = 1 << 25;
  StyleSurvey survey;
  Sample mask;
  bool is_doubtful = false;
  std::int64_t values = 0;
  for (const std::int64_t index : spread_over(count, kMostFiles)) {
    const std::optional<Pose> pose = masks.pose(index);
    // Such a volume has no style, and decoding it would delay every start.
    if (!pose || pose->size.size() > 2 || pose->is_grey_stack) break;
    if (!has_image_extension(masks.file(index).native())) break;
    try {
      is_doubtful |= survey.look_at(masks.file(index), mask);
    } catch (const InputError&) {
      continue;  // It is named, or skipped, when it is read.
    }
    // Plain files count for more, so that a few of them end the survey.
    values += std::max<std::int64_t>(element_count(without_last(mask.shape())),
                                     is_doubtful ? 0 : kMostValues / kFewestFiles);
    if (values >= kMostValues || (mask.shape().size() > 3 && !is_doubtful)) break;
  }
  return survey.style(labels);
}

void read_mask(const Path& path, const ReadHint& hint, Sample& mask) {
  static const MaskStyle kPlain;
  const MaskStyle& style = hint.mask_style ? *hint.mask_style : kPlain;
  const ImageFacts facts = read_image(path, {.mask = true, .pages = hint.pages}, mask);
  if (facts.has_bands) return;
  if (facts.is_lossy && style.holds_classes) return sharpen_lossy_mask(mask, path);
  if (!facts.palette.empty()) {
    resolve_palette(mask, facts.palette, style, path);
  } else if (has_alpha(mask, facts)) {
    resolve_alpha(mask, style);
  } else {
    join_colours(mask);
  }
  const bool lists_greys = std::ranges::any_of(
      style.labels.entries, [](const auto& entry) { return entry.high > 1 && entry.low < 255; });
  if (style.holds_classes && !lists_greys) sharpen_smoothed_mask(mask);
}

ArrayEntry with_mask_style(const ArrayEntry& entry, const MaskLabels& labels, bool holds_classes) {
  if (entry.content != Content::masks) return entry;
  MaskStyle style = MaskStyle::of(*entry.open(), entry.shape[0], labels);
  style.holds_classes = holds_classes;
  ArrayEntry styled = entry;
  styled.open = [=] { return std::make_unique<StyledMasks>(entry, style); };
  styled.reading +=
      fmt::format(" style {} {} {} {} {} {}", holds_classes, style.by_colour, style.colour_of_index,
                  style.alpha_hides_classes, style.object_colour.value_or(-1), style.has_cut_outs);
  return styled;
}

}  // namespace trainer
