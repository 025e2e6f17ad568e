#pragma once

// What the names of files, folders and columns say about their contents.

#include <optional>
#include <string>
#include <string_view>

#include "data/sources/source.h"

namespace trainer {

/// Its runs of letters and its runs of digits, in lower case: "Scan_07b" gives scan, 07 and b.
Names words_of(std::string_view name);

/// Such as "images" or "img", and such as "masks" or "labels", in lower case.
bool is_word_for_images(std::string_view word);
bool is_word_for_masks(std::string_view word);

/// The part that a word such as "train", "val" or "test" stands for, in lower case.
std::optional<Purpose> part_named(std::string_view word);

/// The part that any word of a name such as "train_images" stands for.
std::optional<Purpose> part_in(std::string_view name);

/// The part to read for `wanted`: its own, or else the nearest that `has` admits.
std::optional<Purpose> part_for(Purpose wanted, const std::function<bool(Purpose)>& has);

}  // namespace trainer
