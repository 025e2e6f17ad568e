// The conventions for images with masks: folders side by side, nnU-Net's, and a suffix in one
// folder.

#include <fmt/format.h>

#include <algorithm>

#include "data/shapes.h"
#include "data/sources/files/family_roles.h"
#include "data/sources/files/proposals.h"
#include "data/sources/images/file_pairs.h"
#include "data/sources/images/paired_folders.h"
#include "data/sources/names.h"
#include "data/sources/sources.h"

namespace trainer {
namespace {

using Members = std::vector<NamedFiles>;

/// nnU-Net ends each name in its channel: _0000, _0001 and so on. Empty for any other names.
Members channels_of(const NamedFiles& images) {
  constexpr std::size_t kSuffix = 5;
  constexpr std::int64_t kMostChannels = 256;
  std::vector<std::vector<std::int64_t>> indices;
  for (std::int64_t i = 0; i < images.files.size(); ++i) {
    const std::string stem = images.stem(i);
    if (stem.size() <= kSuffix || stem[stem.size() - kSuffix] != '_') return {};
    const std::int64_t channel = parse_integer(stem.substr(stem.size() - kSuffix + 1)).value_or(-1);
    if (channel < 0 || channel >= kMostChannels) return {};
    if (channel >= std::ssize(indices)) indices.resize(channel + 1);
    indices[channel].push_back(i);
  }
  Members channels;
  for (const std::vector<std::int64_t>& own : indices) {
    if (own.empty()) return {};
    const std::string name = fmt::format("{}/{{id}}_{:04}", images.name, channels.size());
    channels.push_back({name, images.use, images.files.select(own), images.prefix, kSuffix});
  }
  return channels;
}

/// Without masks to compare with, frame_0000.png and frame_0001.png could be two samples as well.
bool fill_the_model(const Members& channels, const SourceOptions& options) {
  const std::vector<Shape>& shapes = options.input_shapes;
  if (channels.size() < 2 || shapes.empty()) return false;
  const FileList& first = channels[0].files;
  if (shapes.size() > 1) return shapes.size() == channels.size();
  if (!is_spatial(shapes[0])) return false;
  const Shape found = Looks({first.path(0)}).shape;
  const bool may_be_frames = found.size() < 4 && first.size() == 1 && channels.size() == 3 &&
                             !PartName(first.path(0).parent_path().filename().native()).part;
  return !found.empty() && found.back() * std::ssize(channels) == shapes[0].back() &&
         !may_be_frames;
}

bool has_stem(const NamedFiles& member, const std::string& stem) {
  for (std::int64_t i = 0; i < member.files.size(); ++i) {
    if (member.stem(i) == stem) return true;
  }
  return false;
}

/// The only input becomes one for each channel, if its files are named as nnU-Net's are.
bool split_channels(Members& members, const SourceOptions& options, Source& source) {
  if (source.inputs.size() != 1 || source.targets == source.inputs) return false;
  const Members channels = channels_of(members[0]);
  if (channels.empty()) return false;
  const auto has_mask = [&](const NamedFiles& images) {
    return has_stem(members[1], images.stem(0)) ||
           has_stem(members[1], images.stem(images.files.size() - 1));
  };
  if (members.size() > 1 ? !has_mask(channels[0]) || has_mask(members[0])
                         : !fill_the_model(channels, options)) {
    return false;
  }
  members.erase(members.begin());
  members.insert(members.begin(), channels.begin(), channels.end());
  source.inputs.clear();
  for (const NamedFiles& channel : channels) source.inputs.push_back(channel.name);
  return true;
}

Members members_in_subfolders(const ImageFolder& folder, const SourceOptions& options,
                              Source& source) {
  const PairedFolders chosen(folder, options);
  Members members;
  const auto add = [&](const std::string& name, const FileUse& use, Names& names) {
    const ImageFolder::Subfolder* subfolder = folder.find(name);
    if (subfolder == nullptr) {
      Names known;
      for (const ImageFolder::Subfolder& other : folder.subfolders) known.push_back(other.name);
      const std::string cause = fmt::format("{} has no folder of images named {}.",
                                            source.path.string(), in_quotes(name));
      if (nearest(name, known)) throw InputError(cause, suggest(name, known));
      throw LayoutError(cause, suggest(name, known));
    }
    names.push_back(name);
    if (std::ranges::count(members, name, &NamedFiles::name) > 0) return;
    members.push_back({name, use, folder.files_between(subfolder->first, subfolder->end),
                       subfolder->name.size() + 1});
  };
  for (std::size_t i = 0; i < chosen.inputs.size(); ++i) {
    add(chosen.inputs[i], FileUse::input(options, i), source.inputs);
  }
  for (std::size_t k = 0; k < chosen.targets.size(); ++k) {
    const std::string& name = chosen.targets[k];
    add(name, FileUse::target(options, name, k), source.targets);
  }
  for (const std::string& name : chosen.weights) {
    add(name, FileUse::weights(options), source.weights);
  }
  source.has_validation = source.has_validation || chosen.has_validation;
  if (options.purpose == Purpose::training) refuse_rival_masks(folder, chosen, options);
  return members;
}

/// 7_mask, or its second, 7_mask_1.
bool is_named_as_mask(const Names& words) {
  const std::size_t count = words.size();
  return (count > 0 && is_word_for_masks(words[count - 1])) ||
         (count > 2 && is_word_for_masks(words[count - 2]) && parse_integer(words[count - 1]));
}

/// 7.png beside 7_mask.png, perhaps in a folder for each patient.
Members members_by_suffix(const ImageFolder& folder, const SourceOptions& options, Source& source) {
  std::vector<std::int64_t> images, masks;
  for (std::int64_t i = 0; i < folder.files.size(); ++i) {
    const std::string_view name = folder.files.name(i);
    (is_named_as_mask(words_of(sample_stem(name.substr(name.rfind('/') + 1)))) ? masks : images)
        .push_back(i);
    // Class folders stop here, as they are large more often.
    constexpr std::size_t kEnoughToTell = 1000;
    if (masks.empty() && images.size() == kEnoughToTell) return {};
  }
  if (images.empty() || masks.empty()) return {};
  Members members{{"images", FileUse::input(options), folder.files.select(images)},
                  {"masks", FileUse::target(options, "masks"), folder.files.select(masks)}};
  // with_mask/7_mask.png is a class's image, unless it has a partner.
  const std::uint64_t key = loose_key(words_of(members[1].stem(0)));
  bool has_partner = false;
  for (std::int64_t i = 0; i < std::ssize(images) && !has_partner; ++i) {
    has_partner = loose_key(words_of(members[0].stem(i))) == key;
  }
  if (!has_partner) return {};
  source.inputs = {"images"};
  source.targets = options.target_count > 0 ? Names{"masks"} : Names{};
  if (options.target_count == 0) members.pop_back();
  return members;
}

/// A folder such as imagesTs, given by itself for a prediction.
Members members_by_channel(const ImageFolder& folder, const SourceOptions& options,
                           Source& source) {
  if (options.target_count > 0) return {};
  Members members{{".", FileUse::input(options), folder.files}};
  source.inputs = {"."};
  return split_channels(members, options, source) ? members : Members{};
}

}  // namespace

std::optional<Source> open_paired_images(const ImageFolder& folder, const SourceOptions& options) {
  Source source{.path = folder.files.root(),
                .has_validation = folder.has_validation,
                .remarks = folder.remarks};
  Members members = members_in_subfolders(folder, options, source);
  if (!members.empty()) split_channels(members, options, source);
  // A classifier has no use for masks that lie in its class folders.
  if (members.empty() && !(wants_flat_targets(options) && folder.subfolders.size() > 1)) {
    members = members_by_suffix(folder, options, source);
  }
  if (members.empty()) members = members_by_channel(folder, options, source);
  if (members.empty()) return std::nullopt;

  pair_files(members, options, source);
  const FileList& images = members.front().files;
  for (const NamedFiles& member : members) {
    source.arrays.push_back(file_entry(member.name, {member.files}, member.use, images));
  }
  describe_samples(images, options, source);
  return source;
}

}  // namespace trainer
