#pragma once

// What the names of files, folders and columns say about their contents.

#include <optional>
#include <string>
#include <string_view>

#include "data/sources/source.h"

namespace trainer {

/// Its runs of letters and its runs of digits, in lower case: "Scan_07b" gives scan, 07 and b.
Names words_of(std::string_view name);

std::string without_digits(std::string_view name);

/// "a/b" for "a/b/c.png", and empty for "c.png".
std::string_view folder_of(std::string_view path);

bool is_numpy_name(std::string_view name);
/// Whether it has the extension of an image, a volume or a .npy file.
bool is_sample_name(std::string_view name);
/// Without that extension.
std::string_view sample_stem(std::string_view name);

/// Such as "images" or "img", and such as "masks" or "labels", in lower case.
bool is_word_for_images(std::string_view word);
bool is_word_for_masks(std::string_view word);

/// Whether masks of that name tell objects apart, and not classes.
bool is_named_for_objects(std::string_view name);

/// The part that a word such as "train", "val" or "test" stands for, in lower case.
std::optional<Purpose> part_named(std::string_view word);

/// The part that any word of a name such as "train_images" stands for.
std::optional<Purpose> part_in(std::string_view name);

/// A folder's name such as "train_frames", "valannot" or "imagesTs", taken apart.
struct PartName {
  explicit PartName(std::string_view name);

  std::optional<Purpose> part;
  std::string rest;       ///< Its other words, in lower case and run together.
  bool is_glued = false;  ///< The word is only the start of one, as it is in "values" too.
};

/// Those that `part_named` knows, longest first.
const Names& words_for(Purpose part);

/// `wanted`, and then those that may stand in for it.
std::vector<Purpose> parts_in_turn(Purpose wanted);

/// The part to read for `wanted`: its own, or else the nearest that `has` admits.
std::optional<Purpose> part_for(Purpose wanted, const std::function<bool(Purpose)>& has);

}  // namespace trainer
