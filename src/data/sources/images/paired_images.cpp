// Images with masks, or with other companions, in folders side by side or in one folder.

#include <fmt/format.h>

#include <algorithm>

#include "base/error.h"
#include "data/sources/images/image_files.h"
#include "data/sources/names.h"
#include "data/sources/sources.h"
#include "formats/image.h"

namespace trainer {
namespace {

enum class MemberRole { input, mask, other };

struct Member {
  std::string name;
  MemberRole role;
  FileList files;
  std::size_t prefix;  ///< The letters that its folder adds to each name.

  std::string stem(std::int64_t i) const {
    return without_image_ending(files.name(i).substr(prefix));
  }
};

/// Equal for Scan_007.tif and 7_mask.png.
std::uint64_t loose_key(const std::string& stem) {
  std::uint64_t key = stable_hash("");
  for (std::string word : words_of(stem)) {
    if (is_word_for_images(word) || is_word_for_masks(word)) continue;
    word.erase(0, std::min(word.find_first_not_of('0'), word.size() - 1));
    key = stable_hash(word + '/', key);
  }
  return key;
}

/// Finds a file by its image's name: the same name if there is one, or else a like one.
class Matcher {
 public:
  static constexpr std::int64_t kNone = -1;

  explicit Matcher(const Member& member) : member_(member) {
    for (std::int64_t i = 0; i < member.files.size(); ++i) {
      exact_.emplace_back(stable_hash(member.stem(i)), i);
      loose_.emplace_back(loose_key(member.stem(i)), i);
    }
    std::ranges::sort(exact_);
    std::ranges::sort(loose_);
    taken_by_.resize(exact_.size(), kNone);
  }

  std::int64_t match(const Member& images, std::int64_t image) {
    std::span<const Key> found = with_hash(exact_, stable_hash(images.stem(image)));
    if (found.empty()) found = with_hash(loose_, loose_key(images.stem(image)));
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

  void remark_on_unmatched(Names& remarks) const {
    const auto first = std::ranges::find(taken_by_, kNone);
    if (first == taken_by_.end()) return;
    remarks.push_back(fmt::format("Ignored {} without an image, such as {}.",
                                  counted(std::ranges::count(taken_by_, kNone), "file"),
                                  in_quotes(member_.files.name(first - taken_by_.begin()))));
  }

 private:
  using Key = std::pair<std::uint64_t, std::int64_t>;

  static std::span<const Key> with_hash(const std::vector<Key>& keys, std::uint64_t hash) {
    return {std::ranges::lower_bound(keys, hash, {}, &Key::first),
            std::ranges::upper_bound(keys, hash, {}, &Key::first)};
  }

  [[noreturn]] static void refuse(const Path& one, const Path& other, const Path& partner) {
    throw InputError(
        fmt::format("both {} and {} go with {}.", one.string(), other.string(), partner.string()),
        "Remove or rename one of them.");
  }

  const Member& member_;
  std::vector<Key> exact_, loose_;
  std::vector<std::int64_t> taken_by_;
};

/// Leaves each member with one file for each image of the first, in the same order.
void align(std::vector<Member>& members, const SourceOptions& options, Source& source) {
  const Member& images = members.front();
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
    const std::string cause = fmt::format("{} has no file of a like name among the {}.",
                                          images.files.path(image).string(),
                                          in_quotes(members[lacking - row.begin()].name));
    if (!options.skip_bad_samples) {
      throw InputError(cause,
                       "Add or rename it, or pass --skip-bad-samples to leave the image out.");
    }
    source.skipped.push_back(cause);
  }
  for (const Matcher& matcher : matchers) matcher.remark_on_unmatched(source.remarks);
  for (std::size_t i = 0; i < members.size(); ++i) {
    members[i].files = members[i].files.select(kept[i]);
  }
}

/// The one sub-folder that has a usual name, such as "masks", or "val_masks" for validation.
Names usual_folder(const ImageFolder& folder, bool (*is_usual)(std::string_view), Purpose purpose) {
  Names found;
  for (const ImageFolder::Subfolder& subfolder : folder.subfolders) {
    Names words = words_of(subfolder.name);
    std::erase_if(words, [](const std::string& word) { return part_named(word).has_value(); });
    if (words.size() == 1 && is_usual(words[0])) found.push_back(subfolder.name);
  }
  const std::optional<Purpose> part =
      part_for(purpose, [&](Purpose one) { return std::ranges::count(found, one, part_in) > 0; });
  if (found.size() > 1) {
    std::erase_if(found, [&](const auto& name) { return part_in(name) != part; });
  }
  return found.size() == 1 ? found : Names{};
}

void require_folders(const Source& source, const SourceOptions& options) {
  if (!source.inputs.empty() && (!source.targets.empty() || options.target_count == 0)) return;
  throw InputError(fmt::format("cannot tell which folders in {} hold the {}.", source.path.string(),
                               source.inputs.empty() ? "inputs" : "targets"),
                   "Name them with --inputs and --targets.");
}

/// A model may bring along names that this data does not have, or those of its training part.
Names choose_folders(const Names& given, const Names& usual, bool exists, Purpose purpose) {
  if (given.empty()) return usual;
  if (purpose == Purpose::training) return given;
  const bool has_counterpart = given.size() == 1 && usual.size() == 1 && part_in(usual[0]) &&
                               part_in(given[0]).value_or(Purpose::training) == Purpose::training;
  return exists && !has_counterpart ? given : usual;
}

std::vector<Member> members_in_subfolders(const ImageFolder& folder, const SourceOptions& options,
                                          Source& source) {
  const auto is_folder = [&](const std::string& name) { return folder.find(name) != nullptr; };
  const bool named = std::ranges::any_of(options.inputs, is_folder) ||
                     std::ranges::any_of(options.targets, is_folder);
  const Names images = usual_folder(folder, is_word_for_images, options.purpose);
  const Names masks = usual_folder(folder, is_word_for_masks, options.purpose);
  source.inputs = choose_folders(options.inputs, images, named, options.purpose);
  source.targets = choose_folders(options.targets, masks, named, options.purpose);
  if (!named && (images.empty() || masks.empty())) return {};
  require_folders(source, options);
  if (options.target_count == 0) source.targets.clear();
  if (options.target_count > 0) source.weights = options.weights;

  Names known;
  for (const ImageFolder::Subfolder& subfolder : folder.subfolders) known.push_back(subfolder.name);
  std::vector<Member> members;
  const auto add = [&](const std::string& name, MemberRole role) {
    const ImageFolder::Subfolder* subfolder = folder.find(name);
    if (subfolder == nullptr) {
      throw InputError(fmt::format("{} has no folder of images named {}.", source.path.string(),
                                   in_quotes(name)),
                       suggest(name, known));
    }
    if (std::ranges::count(members, name, &Member::name) > 0) return;
    members.push_back({name, role, folder.files_between(subfolder->first, subfolder->end),
                       subfolder->name.size() + 1});
  };
  for (const std::string& name : source.inputs) add(name, MemberRole::input);
  for (const std::string& name : source.targets) {
    const bool values = options.targets_are_values && !lower_case(name).starts_with("mask");
    add(name, values ? MemberRole::other : MemberRole::mask);
  }
  for (const std::string& name : source.weights) add(name, MemberRole::other);
  return members;
}

/// 7.png beside 7_mask.png, perhaps in a folder for each patient.
std::vector<Member> members_by_suffix(const ImageFolder& folder, const SourceOptions& options,
                                      Source& source) {
  std::vector<std::int64_t> images, masks;
  for (std::int64_t i = 0; i < folder.files.size(); ++i) {
    const std::string_view name = folder.files.name(i);
    const Names words = words_of(without_image_ending(name.substr(name.rfind('/') + 1)));
    (!words.empty() && is_word_for_masks(words.back()) ? masks : images).push_back(i);
    // Class folders stop here, as they are large more often.
    constexpr std::size_t kEnoughToTell = 1000;
    if (masks.empty() && images.size() == kEnoughToTell) return {};
  }
  if (images.empty() || masks.empty()) return {};
  std::vector<Member> members{{"images", MemberRole::input, folder.files.select(images), 0},
                              {"masks", MemberRole::mask, folder.files.select(masks), 0}};
  // with_mask/7_mask.png is a class's image, unless it has a partner.
  const std::uint64_t key = loose_key(members[1].stem(0));
  bool has_partner = false;
  for (std::int64_t i = 0; i < std::ssize(images) && !has_partner; ++i) {
    has_partner = loose_key(members[0].stem(i)) == key;
  }
  if (!has_partner) return {};
  source.inputs = {"images"};
  source.targets = options.target_count > 0 ? Names{"masks"} : Names{};
  if (options.target_count == 0) members.pop_back();
  return members;
}

}  // namespace

std::optional<Source> open_paired_images(const ImageFolder& folder, const SourceOptions& options) {
  Source source{.path = folder.files.root(),
                .has_validation = folder.has_validation,
                .remarks = folder.remarks};
  std::vector<Member> members = members_in_subfolders(folder, options, source);
  if (members.empty()) members = members_by_suffix(folder, options, source);
  if (members.empty()) return std::nullopt;

  align(members, options, source);
  const FileList& images = members.front().files;
  describe_files(images, options, source);
  for (const Member& member : members) {
    source.arrays.push_back(member.role == MemberRole::mask
                                ? mask_entry(member.name, member.files, images)
                                : image_entry(member.name, member.files));
  }
  return source;
}

}  // namespace trainer
