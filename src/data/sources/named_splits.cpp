#include "data/sources/named_splits.h"

#include <algorithm>

#include "data/sources/names.h"

namespace trainer {
namespace {

/// "XTrain" and "trainy" are two words.
Names array_words(std::string_view name) {
  const auto is_xy = [](char letter) { return letter == 'x' || letter == 'y'; };
  Names words;
  for (const std::string& word : words_of(name)) {
    const std::size_t last = word.size() - 1;
    if (is_xy(word[0]) && part_named(word.substr(1))) {
      words.insert(words.end(), {word.substr(0, 1), word.substr(1)});
    } else if (is_xy(word[last]) && part_named(word.substr(0, last))) {
      words.insert(words.end(), {word.substr(0, last), word.substr(last)});
    } else {
      words.push_back(word);
    }
  }
  return words;
}

bool has_part(const Source& source, Purpose part) {
  return std::ranges::any_of(
      source.arrays, [&](const ArrayEntry& entry) { return part_named_by(entry.name) == part; });
}

}  // namespace

std::optional<Purpose> part_named_by(std::string_view name) {
  for (const std::string& word : array_words(name)) {
    if (const std::optional<Purpose> part = part_named(word)) return part;
  }
  return std::nullopt;
}

std::string name_within_part(std::string_view name) {
  Names words = array_words(name);
  std::erase_if(words, [](const std::string& word) { return part_named(word).has_value(); });
  return join(words, "_");
}

std::vector<ArrayEntry> arrays_for(const Source& source, Purpose purpose) {
  std::vector<ArrayEntry> arrays = source.arrays;
  const std::optional<Purpose> part =
      part_for(purpose, std::bind_front(has_part, std::cref(source)));
  if (!part || (part == Purpose::training && source.find("x"))) return arrays;
  std::erase_if(arrays, [&](const ArrayEntry& entry) { return part_named_by(entry.name) != part; });
  return arrays;
}

bool has_validation_part(const Source& source) {
  const bool has_training = has_part(source, Purpose::training) || source.find("x");
  return source.has_validation || (has_training && has_part(source, Purpose::validation));
}

}  // namespace trainer
