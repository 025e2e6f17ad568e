#include "data/sources/files/family_roles.h"

#include <fmt/format.h>

#include <cmath>
#include <map>
#include <set>

#include "base/error.h"
#include "data/sources/files/numpy_files.h"
#include "data/sources/files/path_pattern.h"
#include "data/sources/names.h"
#include "formats/images/image.h"

namespace trainer {
namespace {

void take_in_picture(const Sample& sample, bool has_channels, Looks& looks) {
  constexpr std::size_t kMostPixels = 1U << 16U, kFewValues = 64;
  constexpr float kJpegNoise = 24;
  const std::size_t width = has_channels ? sample.shape().back() : 1;
  const std::size_t pixels = sample.size() / width, step = (pixels / kMostPixels) | 1U;
  std::set<float> seen;
  std::size_t count = 0, extreme = 0, white = 0;
  sample.visit([&](auto values) {
    for (std::size_t pixel = 0; pixel < pixels; pixel += step, ++count) {
      const auto channels = values.subspan(pixel * width, std::min<std::size_t>(width, 3));
      float code = 0;
      for (const float value : channels) code = code * 256 + value;
      const float first = channels[0];
      if (!std::isnan(code) && seen.size() <= kFewValues) seen.insert(code);
      looks.is_coloured |= std::ranges::count(channels, channels[0]) < std::ssize(channels);
      const bool is_white = std::abs(first - 255) < kJpegNoise;
      white += is_white ? 1 : 0;
      extreme += is_white || std::abs(first) < kJpegNoise ? 1 : 0;
    }
  });
  const bool is_binary = seen.size() <= 2 || (white > 0 && 20 * extreme >= 19 * count);
  looks.values = std::max(looks.values, seen.size());
  looks.is_binary &= is_binary;
  looks.is_flat &= is_binary || seen.size() <= std::min(kFewValues, count / 3);
}

/// A capital starts a word too, as in leftImg8bit.
bool has_word_for(const std::string& pattern, bool (*is_meant)(std::string_view)) {
  std::string spaced;
  for (const char letter : pattern) {
    if (letter >= 'A' && letter <= 'Z') spaced += ' ';
    spaced += letter;
  }
  return std::ranges::any_of(words_of(pattern), is_meant) ||
         std::ranges::any_of(words_of(spaced), is_meant);
}

/// Above zero for what is probably a mask. Names weigh more than looks.
int likeness_to_masks(const SortedFamilies::Member& member) {
  const std::string& pattern = member.family.pattern;
  return (has_word_for(pattern, is_word_for_masks) ? 4 : 0) -
         (has_word_for(pattern, is_word_for_images) ? 4 : 0) + (member.looks.is_flat ? 2 : 0) -
         (member.looks.is_coloured ? 1 : 0);
}

/// The first few of each kind of name in each folder, so that an image still has its mask.
FileList first_of_each_kind(const FileList& files) {
  constexpr int kOfEachKind = 8, kOfEachFolder = 64;
  constexpr std::size_t kMost = 400;
  std::vector<std::int64_t> chosen;
  std::map<std::string, int> of_kinds;
  int of_folder = 0;
  for (std::int64_t i = 0; i < files.size() && chosen.size() < kMost; ++i) {
    if (i > 0 && folder_of(files.name(i)) != folder_of(files.name(i - 1))) of_folder = 0;
    if (of_folder == kOfEachFolder || ++of_kinds[without_digits(files.name(i))] > kOfEachKind) {
      continue;
    }
    ++of_folder;
    chosen.push_back(i);
  }
  return files.select(chosen);
}

/// Every job on class folders comes here, so files are opened only where their names differ in
/// words. Line drawings in a folder of their own are images, unless their name says otherwise.
std::vector<PathPattern> masks_within_class(const FileList& files, const SourceOptions& options) {
  constexpr std::size_t kMostKinds = 6, kFewestValues = 16;
  const std::vector<std::vector<Family>> readings = find_families(files, options);
  const auto differs_in_words = [](const std::vector<Family>& families) {
    return families.size() <= kMostKinds &&
           without_digits(families.front().pattern) != without_digits(families.back().pattern);
  };
  const auto reading = std::ranges::find_if(readings, differs_in_words);
  if (reading == readings.end()) return {};
  const SortedFamilies sorted(*reading);
  std::vector<PathPattern> patterns;
  for (const auto& [family, looks] : sorted.masks) {
    const auto& image = sorted.images.front();
    const std::string_view folder = folder_of(family.pattern);
    const bool is_named = has_word_for(family.pattern, is_word_for_masks);
    const bool is_beside = folder == folder_of(image.family.pattern) && !image.looks.is_flat &&
                           looks.values <= kFewestValues && !looks.is_coloured;
    if (!looks.is_flat || !(is_named || is_beside)) continue;
    const std::string stem(sample_stem(family.pattern));
    const std::size_t kept = stem.find_last_not_of("0123456789") + 1;
    const bool has_suffix = !stem.ends_with('}') && kept > stem.rfind('}') + 2;
    patterns.emplace_back(has_suffix
                              ? stem.substr(0, kept) + '*' + family.pattern.substr(stem.size())
                              : family.pattern);
  }
  return patterns;
}

}  // namespace

Looks::Looks(const std::vector<Path>& files) {
  Sample sample;
  for (std::size_t i = 0; i < files.size() && is_flat; ++i) {
    const bool is_numpy = is_numpy_name(files[i].native());
    try {
      if (is_numpy) {
        read_numpy_sample(files[i], sample);
      } else {
        read_image(files[i], {}, sample);
      }
    } catch (const InputError&) {
      is_flat = is_binary = false;
      return;
    }
    if (i == 0) shape = sample.shape();
    take_in_picture(sample, !is_numpy || (sample.shape().size() > 2 && sample.shape().back() <= 4),
                    *this);
  }
}

SortedFamilies::SortedFamilies(const std::vector<Family>& families) {
  if (families.empty()) return;
  std::vector<Member> members;
  std::vector<int> likeness;
  likeness.reserve(families.size());
  for (const Family& family : families) {
    likeness.push_back(
        likeness_to_masks(members.emplace_back(Member{family, Looks(family.examples)})));
  }
  // A word that all of them have, such as the name of the data set, tells nothing.
  int bar = std::max(std::ranges::min(likeness), 0);
  if (std::ranges::max(likeness) <= 0 || bar > 2) {
    const int least = std::ranges::min(likeness);
    bar = least + (std::ranges::max(likeness) - least >= 2 ? 1 : 2);
  }
  for (std::size_t i = 0; i < members.size(); ++i) {
    const bool is_mask = likeness[i] > bar && (likeness[i] > 0 || members[i].looks.is_flat);
    (is_mask ? masks : images).push_back(members[i]);
  }
}

std::vector<SortedFamilies> SortedFamilies::among(const FileList& files,
                                                  const SourceOptions& options) {
  constexpr std::size_t kMost = 3;
  const std::vector<std::vector<Family>> readings = find_families(files, options);
  std::vector<SortedFamilies> likeliest;
  for (std::size_t i = 0; i < readings.size() && likeliest.size() < kMost; ++i) {
    if (SortedFamilies sorted(readings[i]); !sorted.masks.empty()) likeliest.push_back(sorted);
  }
  if (likeliest.empty() && !readings.empty()) likeliest.emplace_back(readings.front());
  return likeliest;
}

std::vector<std::int64_t> without_masks(const FileList& files,
                                        const std::vector<std::int32_t>& classes,
                                        const SourceOptions& options, Names& remarks) {
  std::vector<std::vector<std::int64_t>> members;
  for (std::int64_t i = 0; i < files.size(); ++i) {
    if (classes[i] >= std::ssize(members)) members.resize(classes[i] + 1);
    members[classes[i]].push_back(i);
  }
  std::vector<bool> is_mask(files.size());
  std::int64_t masks = 0;
  for (std::size_t c = 0; c < members.size(); ++c) {
    constexpr std::size_t kEnoughToTell = 4;
    if (c == kEnoughToTell && masks == 0) break;
    const FileList own = files.select(members[c]);
    for (const PathPattern& pattern : masks_within_class(first_of_each_kind(own), options)) {
      for (const std::int64_t i : members[c]) {
        if (is_mask[i] || !pattern.match(files.name(i))) continue;
        is_mask[i] = true;
        ++masks;
      }
    }
  }
  std::vector<std::int64_t> kept;
  for (std::int64_t i = 0; i < files.size(); ++i) {
    if (!is_mask[i]) kept.push_back(i);
  }
  if (masks == 0) return kept;
  const auto first = std::find(is_mask.begin(), is_mask.end(), true) - is_mask.begin();
  remarks.push_back(fmt::format("Left out {} of these images, such as {}.", counted(masks, "mask"),
                                in_quotes(files.name(first))));
  return kept;
}

}  // namespace trainer
