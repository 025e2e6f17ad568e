#include "data/sources/names.h"

#include <algorithm>

namespace trainer {
namespace {

bool is_any_of(std::string_view word, std::initializer_list<std::string_view> words) {
  return std::ranges::find(words, word) != words.end();
}

}  // namespace

Names words_of(std::string_view name) {
  enum class Kind { separator, letter, digit };
  Names words;
  Kind last = Kind::separator;
  for (const char letter : lower_case(name)) {
    Kind kind = letter >= '0' && letter <= '9' ? Kind::digit : Kind::letter;
    if (std::string_view(" _-./").find(letter) != std::string_view::npos) kind = Kind::separator;
    if (kind != Kind::separator && kind != last) words.emplace_back();
    if (kind != Kind::separator) words.back() += letter;
    last = kind;
  }
  return words;
}

bool is_word_for_images(std::string_view word) {
  return is_any_of(word, {"image", "images", "img", "imgs", "imagestr", "jpegimages", "volume",
                          "volumes", "scan", "scans", "input", "inputs"});
}

bool is_word_for_masks(std::string_view word) {
  return is_any_of(
      word, {"mask", "masks", "label", "labels", "labelstr", "seg", "segmentation", "segmentations",
             "segmentationclass", "annotation", "annotations", "gt", "target", "targets"});
}

std::optional<Purpose> part_named(std::string_view word) {
  if (is_any_of(word, {"train", "training"})) return Purpose::training;
  if (is_any_of(word, {"val", "valid", "validation", "dev"})) return Purpose::validation;
  if (is_any_of(word, {"test", "testing"})) return Purpose::testing;
  return std::nullopt;
}

std::optional<Purpose> part_in(std::string_view name) {
  for (const std::string& word : words_of(name)) {
    if (const std::optional<Purpose> part = part_named(word)) return part;
  }
  return std::nullopt;
}

std::optional<Purpose> part_for(Purpose wanted, const std::function<bool(Purpose)>& has) {
  if (has(wanted)) return wanted;
  if (wanted == Purpose::training) return std::nullopt;
  const Purpose other = wanted == Purpose::testing ? Purpose::validation : Purpose::testing;
  if (has(other)) return other;
  // Validating on the training part would look like success.
  if (wanted == Purpose::testing && has(Purpose::training)) return Purpose::training;
  return std::nullopt;
}

}  // namespace trainer
