#include "data/masks/chosen_files.h"

#include <algorithm>

#include "base/error.h"
#include "data/masks/class_masks.h"
#include "data/masks/mask_files.h"
#include "data/shapes.h"
#include "data/sources/aligned_array.h"

namespace trainer {
namespace {

void align_files(Choice& choice, Alignment alignment, bool has_spatial_output) {
  const auto first = std::ranges::find_if(choice.inputs, &ArrayEntry::sizes_vary);
  if (first == choice.inputs.end()) return;
  const ArrayEntry leader = *first;
  for (ArrayEntry& input : choice.inputs) {
    input =
        aligned_to(input, leader, alignment, has_spatial_output ? Overlap::exact : Overlap::loose);
  }
  for (std::vector<ArrayEntry>* list : {&choice.targets, &choice.weights}) {
    for (ArrayEntry& entry : *list) entry = aligned_to(entry, leader, alignment);
  }
}

/// Beside masks, an output of one class a sample keeps its own numbers.
bool is_array_of_classes(const ArrayEntry& entry, const MaskRule& rule, const DataNeeds& needs,
                         std::size_t k) {
  return entry.content == Content::numbers && rule.classes > 0 &&
         is_spatial(needs.targets[k].output_shape) == needs.has_spatial_output;
}

}  // namespace

void interpret_files(Choice& choice, const Source& source, const DataNeeds& needs) {
  if (choice.pairing != Pairing::none) return;
  const MaskLabels& labels = source.images.labels;
  align_files(choice, source.images.alignment, needs.has_spatial_output);
  bool is_labelled = false;
  for (std::size_t k = 0; k < choice.targets.size(); ++k) {
    ArrayEntry& entry = choice.targets[k];
    const DataNeeds::Output& output = needs.outputs[k];
    if (entry.content == Content::masks && output.stated_kind == Description::Kind::image) {
      entry.content = Content::images;
    }
    const MaskRule rule(output, entry);
    if (entry.content == Content::masks) {
      entry = with_mask_style(entry, labels, rule.classes > 0 || !labels.empty());
    } else if (labels.empty() || !is_array_of_classes(entry, rule, needs, k)) {
      continue;
    }
    entry = as_classes(entry, rule, labels, source.path, needs);
    is_labelled = true;
  }
  if (labels.empty() || is_labelled || choice.targets.empty()) return;
  throw InputError("--labels is set, but no target is a mask or an array of class numbers.",
                   "Leave it out, or use a loss on classes.");
}

}  // namespace trainer
