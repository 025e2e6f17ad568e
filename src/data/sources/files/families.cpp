// A few files serve as seeds. Any run of words in a seed's name, with any of its folders, may be
// its id. The files that hold the same id give one pattern each, and the patterns that then sort
// most files into samples win.

#include "data/sources/files/families.h"

#include <algorithm>
#include <array>
#include <cctype>
#include <set>

#include "data/sources/files/path_pattern.h"
#include "data/sources/names.h"

namespace trainer {
namespace {

using FileIndices = std::vector<std::int64_t>;

constexpr std::size_t kMostFamilies = 32;
constexpr std::size_t kNotFound = std::string_view::npos;

enum class Glyph { other, letter, digit };

Glyph glyph_at(std::string_view text, std::size_t at) {
  if (at >= text.size()) return Glyph::other;
  const auto letter = static_cast<unsigned char>(text[at]);
  if (std::isdigit(letter) != 0) return Glyph::digit;
  return std::isalpha(letter) != 0 || letter > 127 ? Glyph::letter : Glyph::other;
}

bool is_word_boundary(std::string_view text, std::size_t at) {
  const Glyph next = glyph_at(text, at);
  return at == 0 || next == Glyph::other || next != glyph_at(text, at - 1);
}

std::size_t find_words(std::string_view text, std::string_view words, std::size_t from = 0) {
  for (std::size_t at = from; (at = text.find(words, at)) != kNotFound; ++at) {
    if (is_word_boundary(text, at) && is_word_boundary(text, at + words.size())) return at;
  }
  return kNotFound;
}

/// The runs of words in a name, longest first. Of a long name, only its first and last words count.
Names runs_of_words(std::string_view stem) {
  std::vector<std::size_t> starts, ends;
  for (std::size_t at = 0; at <= stem.size(); ++at) {
    if (!is_word_boundary(stem, at)) continue;
    if (at == 0 || glyph_at(stem, at) != Glyph::other) starts.push_back(at);
    if (at == stem.size() || (at > 0 && glyph_at(stem, at - 1) != Glyph::other)) ends.push_back(at);
  }
  constexpr std::ptrdiff_t kAtEachEnd = 5;
  for (std::vector<std::size_t>* cuts : {&starts, &ends}) {
    if (std::ssize(*cuts) <= 2 * kAtEachEnd) continue;
    cuts->erase(cuts->begin() + kAtEachEnd, cuts->end() - kAtEachEnd);
  }
  Names runs;
  for (const std::size_t start : starts) {
    for (const std::size_t end : ends) {
      if (start < end) runs.emplace_back(stem.substr(start, end - start));
    }
  }
  std::ranges::stable_sort(runs, std::greater<>(), &std::string::size);
  return runs;
}

bool lies_in_folder(std::string_view path, const std::string& name) {
  for (std::size_t at = 0; (at = path.find(name, at)) != kNotFound; ++at) {
    const bool is_whole = path.substr(at + name.size()).starts_with('/');
    if (is_whole && (at == 0 || path[at - 1] == '/')) return true;
  }
  return false;
}

/// What a sample's files might have in common. The first is the id.
using Keys = Names;

/// How much of a file's name, beside the keys, is taken to vary from sample to sample.
enum class Looseness { nothing, numbers, all };

std::string loosened(const std::string& name, Looseness looseness) {
  const std::size_t last_key = name.rfind('}');
  const std::size_t tail = last_key == kNotFound ? 0 : last_key + 1;
  std::string loose = name.substr(0, tail);
  for (std::size_t at = tail; at < name.size(); ++at) {
    const Glyph glyph = glyph_at(name, at);
    if (looseness == Looseness::all && glyph != Glyph::other) return loose + '*';
    const bool varies = looseness == Looseness::numbers && glyph == Glyph::digit;
    if (!varies || !loose.ends_with('*')) loose += varies ? '*' : name[at];
  }
  return loose;
}

std::string pattern_of_file(std::string_view path, const Keys& keys, Looseness looseness) {
  constexpr std::array kFields{"{id}", "{folder}", "{folder2}", "{folder3}"};
  const std::string_view stem = sample_stem(path);
  std::string text;
  for (std::size_t at = 0; at < stem.size();) {
    const auto key = std::ranges::find_if(
        keys, [&](const std::string& one) { return find_words(stem, one, at) == at; });
    if (key == keys.end()) {
      text += as_pattern(stem.substr(at++, 1));
      continue;
    }
    text += kFields.at(key - keys.begin());
    at += key->size();
  }
  const std::size_t name = text.rfind('/') + 1;
  return text.substr(0, name) + loosened(text.substr(name), looseness) +
         std::string(path.substr(stem.size()));
}

/// One way to read the names, and how well it does.
struct Reading {
  auto merit() const { return std::tuple(samples, -looseness, files, -fields, -letters); }

  std::vector<Family> families;
  std::int64_t samples = 0, files = 0;
  int looseness = 0;
  std::int64_t fields = 0, letters = 0;
};

class FamilyFinder {
 public:
  FamilyFinder(const FileList& files, const SourceOptions& options)
      : files_(files), options_(options) {}

  void try_seed(std::int64_t seed) {
    const std::string_view path = files_.name(seed);
    Names folders = split(folder_of(path), '/');
    std::erase_if(folders, [](const auto& name) { return name.empty() || part_in(name); });
    constexpr std::ptrdiff_t kMostFolders = 3;
    if (std::ssize(folders) > kMostFolders) {
      folders.erase(folders.begin(), folders.end() - kMostFolders);
    }
    const Names runs = runs_of_words(sample_stem(path.substr(path.rfind('/') + 1)));
    for (unsigned chosen = 0; chosen < 1U << folders.size(); ++chosen) {
      Keys keys;
      for (std::size_t i = 0; i < folders.size(); ++i) {
        if (((chosen >> i) & 1U) != 0) keys.push_back(folders[i]);
      }
      try_ids(keys, runs);
    }
  }

  std::vector<Reading> readings;

 private:
  void try_ids(const Keys& folders, const Names& runs) {
    FileIndices within;
    for (std::int64_t i = 0; i < files_.size(); ++i) {
      const auto holds = [&](const std::string& name) {
        return lies_in_folder(files_.name(i), name);
      };
      if (std::ranges::all_of(folders, holds)) within.push_back(i);
    }
    if (!folders.empty()) try_keys({folders.rbegin(), folders.rend()}, within);
    std::set<FileIndices> seen;
    for (const std::string& run : runs) {
      FileIndices relatives;
      for (const std::int64_t i : within) {
        if (find_words(sample_stem(files_.name(i)), run) != kNotFound) relatives.push_back(i);
        if (relatives.size() > kMostRelatives) break;
      }
      // A shorter run that finds the same files only leaves more of the id spelt out.
      if (!seen.insert(relatives).second) continue;
      Keys keys{run};
      std::ranges::copy_if(folders, std::back_inserter(keys),
                           [&](const std::string& name) { return name != run; });
      try_keys(keys, relatives);
    }
  }

  void try_keys(const Keys& keys, const FileIndices& relatives) {
    if (relatives.size() < 2 || relatives.size() > kMostRelatives) return;
    for (const Looseness looseness : {Looseness::nothing, Looseness::numbers, Looseness::all}) {
      std::set<std::string> patterns;
      for (const std::int64_t i : relatives) {
        patterns.insert(pattern_of_file(files_.name(i), keys, looseness));
      }
      std::erase_if(patterns, [&](const std::string& text) {
        constexpr std::int64_t kMostPieces = 10;
        return std::ranges::count(text, '{') + std::ranges::count(text, '*') > kMostPieces ||
               PathPattern(text).fields().size() != keys.size();
      });
      if (patterns.size() < 2 || patterns.size() > kMostFamilies) continue;
      if (!tried_.insert(patterns).second) continue;
      Reading reading = read_with(patterns);
      reading.looseness = static_cast<int>(looseness);
      reading.fields = std::ssize(keys);
      if (reading.families.size() > 1) readings.push_back(std::move(reading));
    }
  }

  struct Placed {
    auto operator<=>(const Placed&) const = default;  // NOLINT(modernize-use-nullptr): misfires

    std::uint64_t id;
    std::size_t family;
    std::int64_t file;
  };

  std::vector<Placed> place_all(const std::vector<PathPattern>& patterns) const {
    std::vector<Placed> placed;
    for (std::int64_t i = 0; i < files_.size(); ++i) {
      options_.progress("files", files_.size());
      for (std::size_t family = 0; family < patterns.size(); ++family) {
        const auto values = patterns[family].match(files_.name(i));
        if (!values) continue;
        std::uint64_t id = 0;
        for (std::size_t f = 0; f < values->size(); ++f) {
          id ^= stable_hash((*values)[f], stable_hash(patterns[family].fields()[f]));
        }
        placed.push_back({id, family, i});
        break;
      }
    }
    std::sort(placed.begin(), placed.end());
    return placed;
  }

  Reading read_with(const std::set<std::string>& texts) const {
    std::vector<PathPattern> patterns(texts.begin(), texts.end());
    std::ranges::stable_sort(patterns, std::greater<>(), &PathPattern::letters);
    const std::vector<Placed> placed = place_all(patterns);

    Reading reading;
    std::vector<FileIndices> shared(patterns.size());  // A file for each id that others have too.
    for (std::size_t first = 0, end = 0; first < placed.size(); first = end) {
      while (end < placed.size() && placed[end].id == placed[first].id) ++end;
      if (placed[first].family == placed[end - 1].family) continue;
      ++reading.samples;
      for (std::size_t i = first; i < end; ++i) {
        if (i > first && placed[i].family == placed[i - 1].family) continue;
        shared[placed[i].family].push_back(placed[i].file);
      }
    }
    for (std::size_t family = 0; family < patterns.size(); ++family) {
      FileIndices& own = shared[family];
      if (2 * std::ssize(own) <= reading.samples) continue;
      std::ranges::sort(own);
      reading.files += std::ssize(own);
      reading.letters += std::ssize(patterns[family].text());
      reading.families.push_back(
          {patterns[family].text(),
           {files_.path(own.front()), files_.path(own[own.size() / 2]), files_.path(own.back())}});
    }
    std::ranges::sort(reading.families, precedes_naturally, &Family::pattern);
    return reading;
  }

  static constexpr std::size_t kMostRelatives = 2000;

  const FileList& files_;
  const SourceOptions& options_;
  std::set<std::set<std::string>> tried_;
};

}  // namespace

std::string as_pattern(std::string_view literal) {
  std::string text(literal);
  std::ranges::replace_if(
      text, [](char letter) { return std::string_view("{},\\\n").find(letter) != kNotFound; }, '*');
  return text;
}

std::string pattern_with_id(std::string_view path, std::string_view id, const std::string& field) {
  if (find_words(sample_stem(path), id) == kNotFound) return "";
  std::string text = pattern_of_file(path, {std::string(id)}, Looseness::nothing);
  for (std::size_t at = 0; (at = text.find("{id}", at)) != kNotFound; at += field.size()) {
    text.replace(at, std::string_view("{id}").size(), field);
  }
  return text;
}

std::vector<std::vector<Family>> find_families(const FileList& files,
                                               const SourceOptions& options) {
  FamilyFinder finder(files, options);
  constexpr std::int64_t kMostSeeds = 7;
  const std::int64_t seeds = std::min(kMostSeeds, files.size());
  for (std::int64_t i = 0; i < seeds; ++i) {
    finder.try_seed(i * (files.size() - 1) / std::max<std::int64_t>(seeds - 1, 1));
  }
  std::ranges::stable_sort(finder.readings, std::greater<>(), &Reading::merit);
  constexpr std::size_t kMostReadings = 8;
  std::vector<std::vector<Family>> best;
  for (Reading& reading : finder.readings) {
    // One with far fewer samples has found a corner of the data.
    if (best.size() == kMostReadings || 8 * reading.samples < finder.readings[0].samples) break;
    best.push_back(std::move(reading.families));
  }
  return best;
}

}  // namespace trainer
