#include "data/sources/images/paired_folders.h"

#include <fmt/format.h>

#include <algorithm>

#include "data/sources/files/family_roles.h"
#include "data/sources/files/proposals.h"
#include "data/sources/names.h"

namespace trainer {
namespace {

using MaybePart = std::optional<Purpose>;

/// The one sub-folder of that part with a usual name, such as "masks" or "val_masks".
Names usual_folder(const ImageFolder& folder, bool (*is_usual)(std::string_view), MaybePart part) {
  Names found;
  for (const ImageFolder::Subfolder& subfolder : folder.subfolders) {
    const PartName name(subfolder.name);
    if (name.part == part && is_usual(name.rest)) found.push_back(subfolder.name);
  }
  return found.size() == 1 ? found : Names{};
}

/// Of images and of masks.
std::pair<Names, Names> usual_folders(const ImageFolder& folder, const SourceOptions& options) {
  const Names common_images = usual_folder(folder, is_word_for_images, std::nullopt);
  const Names common_masks = usual_folder(folder, is_word_for_masks, std::nullopt);
  const bool has_common_pair = !common_images.empty() && !common_masks.empty();
  for (const Purpose part : parts_in_turn(options.purpose)) {
    Names images = usual_folder(folder, is_word_for_images, part);
    Names masks = usual_folder(folder, is_word_for_masks, part);
    if (!images.empty() && (!masks.empty() || options.target_count == 0)) return {images, masks};
    if (has_common_pair && part == Purpose::training) break;
    // train_images and val_images may share one folder of masks.
    if (!has_common_pair && !images.empty() && !common_masks.empty()) return {images, common_masks};
    if (!has_common_pair && !masks.empty() && !common_images.empty()) return {common_images, masks};
  }
  return {common_images, common_masks};
}

/// Of "train_frames" or "frames", such as "val_frames".
const std::string* counterpart_folder(const ImageFolder& folder, const std::string& name,
                                      Purpose part) {
  const PartName own(name);
  if (own.part.value_or(Purpose::training) != Purpose::training) return nullptr;
  for (const ImageFolder::Subfolder& subfolder : folder.subfolders) {
    const PartName other(subfolder.name);
    if (other.part == part && other.rest == own.rest) return &subfolder.name;
  }
  return nullptr;
}

/// Nothing if one that is named for training has no counterpart.
std::optional<Names> counterpart_folders(const ImageFolder& folder, Names names, Purpose part) {
  for (std::string& name : names) {
    const std::string* other = counterpart_folder(folder, name, part);
    if (other == nullptr && PartName(name).part == Purpose::training) return std::nullopt;
    if (other != nullptr) name = *other;
  }
  return names;
}

/// All move or none, or the images of one part would get the masks of another.
void move_to_part(const ImageFolder& folder, const SourceOptions& options, PairedFolders& chosen) {
  std::vector<Purpose> parts = parts_in_turn(options.purpose);
  if (options.insists_on_inputs) {
    parts = {PartName(chosen.inputs[0]).part.value_or(Purpose::training)};
  }
  for (const Purpose part : parts) {
    if (part == Purpose::training) return;
    const auto inputs = options.insists_on_inputs
                            ? chosen.inputs
                            : counterpart_folders(folder, chosen.inputs, part);
    const auto targets = options.insists_on_targets
                             ? chosen.targets
                             : counterpart_folders(folder, chosen.targets, part);
    if (!inputs || !targets || PartName(inputs->front()).part != part) continue;
    const bool leaves_masks_behind = !PartName(chosen.inputs[0]).part && !targets->empty() &&
                                     targets == chosen.targets && !options.insists_on_targets;
    if (leaves_masks_behind) continue;
    chosen.inputs = *inputs;
    chosen.targets = *targets;
    chosen.weights = counterpart_folders(folder, chosen.weights, part).value_or(Names{});
    return;
  }
}

}  // namespace

PairedFolders::PairedFolders(const ImageFolder& folder, const SourceOptions& options) {
  const auto is_here = [&](const std::string& name) {
    const auto has = [&](Purpose part) {
      return counterpart_folder(folder, name, part) != nullptr;
    };
    return folder.find(name) != nullptr || (options.purpose != Purpose::training &&
                                            (has(Purpose::validation) || has(Purpose::testing)));
  };
  const bool is_named =
      std::ranges::any_of(options.inputs, is_here) || std::ranges::any_of(options.targets, is_here);
  const auto [images, masks] = usual_folders(folder, options);
  const bool is_usual = !images.empty() && (!masks.empty() || PartName(images[0]).part);
  if (!is_named && !is_usual) return;
  // A model may bring along names that this data does not have.
  const bool takes_names = is_named || options.purpose == Purpose::training;
  inputs = takes_names && !options.inputs.empty() ? options.inputs : images;
  if (options.target_count > 0) {
    targets = takes_names && !options.targets.empty() ? options.targets : masks;
    weights = options.weights;
  }
  if (inputs.empty() || (targets.empty() && options.target_count > 0)) {
    throw LayoutError(
        fmt::format("cannot tell which folders in {} hold the {}.", folder.files.root().string(),
                    inputs.empty() ? "inputs" : "targets"),
        "Name them with --inputs and --targets.");
  }
  has_validation = counterpart_folder(folder, inputs[0], Purpose::validation) != nullptr;
  if (options.purpose != Purpose::training) move_to_part(folder, options, *this);
}

void refuse_rival_masks(const ImageFolder& folder, const PairedFolders& chosen,
                        const SourceOptions& options) {
  if (!options.targets.empty() || options.insists_on_targets || chosen.targets.empty()) return;
  const ImageFolder::Subfolder& masks = *folder.find(chosen.targets[0]);
  for (const ImageFolder::Subfolder& other : folder.subfolders) {
    if (&other == &masks || is_among(other.name, chosen.inputs) ||
        is_among(other.name, chosen.weights) || is_named_for_objects(other.name) ||
        lower_case(other.name).starts_with("pred") ||
        PartName(other.name).part != PartName(masks.name).part ||
        2 * (other.end - other.first) <= masks.end - masks.first ||
        !Looks({folder.files.path(other.first), folder.files.path(other.end - 1)}).is_flat) {
      continue;
    }
    const Proposals proposals(folder.files.root(), options);
    if (proposals.kinds_of_masks < 2 || proposals.lines.empty()) return;
    // Patterns start at --data, so open_folder proposes them anew if this folder is one part of it.
    throw LayoutError(
        fmt::format("both {} and {} in {} hold masks of the images.", in_quotes(other.name),
                    in_quotes(masks.name), folder.files.root().string()),
        offer(proposals.lines));
  }
}

}  // namespace trainer
