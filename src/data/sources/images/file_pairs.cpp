#include "data/sources/images/file_pairs.h"

#include <fmt/format.h>

#include <algorithm>

#include "data/sources/files/proposals.h"
#include "data/sources/names.h"

namespace trainer {
namespace {

/// Finds a file by its image's name: the same name if there is one, or else a like one.
class Matcher {
 public:
  static constexpr std::int64_t kNone = -1;

  explicit Matcher(const NamedFiles& member) : member_(member) {
    for (std::int64_t i = 0; i < member.files.size(); ++i) {
      exact_.emplace_back(stable_hash(member.stem(i)), i);
      loose_.emplace_back(loose_key(words_of(member.stem(i))), i);
    }
    std::ranges::sort(exact_);
    std::ranges::sort(loose_);
    taken_by_.resize(exact_.size(), kNone);
  }

  std::int64_t match(const NamedFiles& images, std::int64_t image) {
    std::span<const KeyedFile> found = with_key(exact_, stable_hash(images.stem(image)));
    if (found.empty()) found = with_key(loose_, loose_key(words_of(images.stem(image))));
    if (found.empty()) return kNone;
    const std::int64_t index = found[0].second;
    if (found.size() > 1) {
      refuse(member_.files.path(index), member_.files.path(found[1].second),
             images.files.path(image));
    }
    if (taken_by_[index] != kNone) {
      refuse(images.files.path(taken_by_[index]), images.files.path(image),
             member_.files.path(index));
    }
    taken_by_[index] = image;
    return index;
  }

  /// 7_mask_2.png has no image of its own, but is no stray file.
  void refuse_second_masks(const NamedFiles& images) const {
    for (std::int64_t i = 0; i < std::ssize(taken_by_); ++i) {
      if (taken_by_[i] != kNone || member_.use.content != Content::masks) continue;
      for (Names words = words_of(member_.stem(i)); !words.empty(); words.pop_back()) {
        for (const auto& [key, first] : with_key(loose_, loose_key(words))) {
          if (taken_by_[first] == kNone ||
              folder_of(member_.files.name(first)) != folder_of(member_.files.name(i))) {
            continue;
          }
          refuse(member_.files.path(first), member_.files.path(i),
                 images.files.path(taken_by_[first]));
        }
      }
    }
  }

  void remark_on_unmatched(Names& remarks) const {
    const auto first = std::ranges::find(taken_by_, kNone);
    if (first == taken_by_.end()) return;
    remarks.push_back(fmt::format("Ignored {} without an image, such as {}.",
                                  counted(std::ranges::count(taken_by_, kNone), "file"),
                                  in_quotes(member_.files.name(first - taken_by_.begin()))));
  }

 private:
  [[noreturn]] static void refuse(const Path& one, const Path& other, const Path& partner) {
    throw LayoutError(
        fmt::format("both {} and {} go with {}.", one.string(), other.string(), partner.string()),
        "Remove or rename one of them.");
  }

  const NamedFiles& member_;
  std::vector<KeyedFile> exact_, loose_;
  std::vector<std::int64_t> taken_by_;
};

}  // namespace

std::string NamedFiles::stem(std::int64_t i) const {
  const std::string_view whole = sample_stem(files.name(i).substr(prefix));
  return std::string(whole.substr(0, whole.size() - suffix));
}

std::uint64_t loose_key(const Names& words) {
  std::uint64_t key = stable_hash("");
  for (std::string word : words) {
    if (is_word_for_images(word) || is_word_for_masks(word)) continue;
    word.erase(0, std::min(word.find_first_not_of('0'), word.size() - 1));
    key = stable_hash(word + '/', key);
  }
  return key;
}

void pair_files(std::vector<NamedFiles>& members, const SourceOptions& options, Source& source) {
  const NamedFiles& images = members.front();
  std::vector<Matcher> matchers(members.begin() + 1, members.end());
  std::vector<std::vector<std::int64_t>> kept(members.size());
  for (std::int64_t image = 0; image < images.files.size(); ++image) {
    std::vector<std::int64_t> row{image};
    for (Matcher& matcher : matchers) row.push_back(matcher.match(images, image));
    const auto lacking = std::ranges::find(row, Matcher::kNone);
    if (lacking == row.end()) {
      for (std::size_t i = 0; i < row.size(); ++i) kept[i].push_back(row[i]);
      continue;
    }
    source.skipped.push_back(fmt::format("{} has no file of a like name among the {}.",
                                         images.files.path(image).string(),
                                         in_quotes(members[lacking - row.begin()].name)));
  }
  if (kept[0].empty()) {
    throw LayoutError(source.skipped.at(0),
                      "Rename them, or name the files by patterns: see docs/sources.md.");
  }
  for (const Matcher& matcher : matchers) matcher.refuse_second_masks(images);
  if (!source.skipped.empty() && !options.skip_bad_samples) {
    throw LayoutError(source.skipped[0],
                      "Add or rename it, or pass --skip-bad-samples to leave the image out.");
  }
  for (const Matcher& matcher : matchers) matcher.remark_on_unmatched(source.remarks);
  for (std::size_t i = 0; i < members.size(); ++i) {
    members[i].files = members[i].files.select(kept[i]);
  }
}

}  // namespace trainer
