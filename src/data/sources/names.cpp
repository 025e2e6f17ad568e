#include "data/sources/names.h"

#include <algorithm>
#include <array>

#include "formats/images/image.h"

namespace trainer {
namespace {

bool is_any_of(std::string_view word, std::initializer_list<std::string_view> words) {
  return std::ranges::find(words, word) != words.end();
}

constexpr std::array kAllParts{Purpose::training, Purpose::validation, Purpose::testing};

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

std::string without_digits(std::string_view name) {
  std::string text(name);
  std::erase_if(text, [](char letter) { return letter >= '0' && letter <= '9'; });
  return text;
}

std::string_view folder_of(std::string_view path) {
  const std::size_t slash = path.rfind('/');
  return path.substr(0, slash == std::string_view::npos ? 0 : slash);
}

bool is_numpy_name(std::string_view name) {
  return name.ends_with(".npy") || name.ends_with(".NPY");
}

bool is_sample_name(std::string_view name) {
  return is_numpy_name(name) || has_image_extension(name);
}

std::string_view sample_stem(std::string_view name) {
  return name.substr(0,
                     is_numpy_name(name) ? name.rfind('.') : without_image_extension(name).size());
}

bool is_word_for_images(std::string_view word) {
  return is_any_of(word, {"image", "images", "img", "imgs", "jpegimages", "volume", "volumes",
                          "scan", "scans", "input", "inputs"});
}

bool is_word_for_masks(std::string_view word) {
  return is_any_of(word,
                   {"mask", "masks", "label", "labels", "seg", "segmentation", "segmentations",
                    "segmentationclass", "annotation", "annotations", "gt", "target", "targets"});
}

bool is_named_for_objects(std::string_view name) {
  const std::string lower = lower_case(name);
  return lower.find("instance") != std::string::npos || lower.find("object") != std::string::npos;
}

const Names& words_for(Purpose part) {
  static const std::array<Names, 3> kWords{
      {{"training", "train"}, {"validation", "valid", "val", "dev"}, {"testing", "test"}}};
  return kWords.at(static_cast<std::size_t>(part));
}

std::optional<Purpose> part_named(std::string_view word) {
  for (const Purpose part : kAllParts) {
    if (is_among(word, words_for(part))) return part;
  }
  return std::nullopt;
}

PartName::PartName(std::string_view name) {
  if (name.ends_with('/')) name.remove_suffix(1);
  // nnU-Net's imagesTr and imagesTs, and the imagesVal that people add.
  constexpr std::array<std::string_view, 3> kSuffixes{"sTr", "sVal", "sTs"};
  for (const Purpose one : kAllParts) {
    const std::string_view suffix = kSuffixes.at(static_cast<std::size_t>(one));
    if (!name.ends_with(suffix)) continue;
    part = one;
    name.remove_suffix(suffix.size() - 1);
  }
  for (const std::string& word : words_of(name)) {
    if (part || !part_named(word)) {
      rest += word;
    } else {
      part = part_named(word);
    }
  }
  for (const Purpose one : kAllParts) {
    for (const std::string& word : words_for(one)) {
      if (part || !rest.starts_with(word)) continue;
      part = one;
      rest.erase(0, word.size());
      is_glued = true;
    }
  }
}

std::vector<Purpose> parts_in_turn(Purpose wanted) {
  if (wanted == Purpose::training) return {wanted, Purpose::validation, Purpose::testing};
  return {wanted, wanted == Purpose::testing ? Purpose::validation : Purpose::testing,
          Purpose::training};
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
