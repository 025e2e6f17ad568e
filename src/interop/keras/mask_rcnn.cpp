#include "interop/keras/mask_rcnn.h"

#include <algorithm>
#include <set>

#include "base/error.h"

namespace trainer::keras {
namespace {

/// Classes, the groups that Keras 3 names after them, and the layers that have weights.
bool is_sign(const std::string& name) {
  static const Names kSigns{"ProposalLayer",  "PyramidROIAlign",   "DetectionTargetLayer",
                            "proposal_layer", "pyramid_roi_align", "detection_target_layer"};
  return name.starts_with("mrcnn_") || std::ranges::count(kSigns, name) > 0;
}

void collect_signs(const Config& value, std::set<std::string>& signs) {
  if ((value.key == "class_name" || value.key == "name") && is_sign(value.text)) {
    signs.insert(value.text);
  }
  for (const Config& item : value.items) collect_signs(item, signs);
}

void collect_signs(const Hdf5Tree& tree, std::set<std::string>& signs) {
  for (const auto& array : tree.arrays()) {
    for (const std::string& group : split(array.first, '/')) {
      if (is_sign(group)) signs.insert(group);
    }
  }
  for (const char* group : {"proposal_layer", "pyramid_roi_align"}) {
    if (tree.has("layers") && tree.has(std::string("layers/") + group)) signs.insert(group);
  }
}

}  // namespace

void refuse_mask_rcnn(const KerasFile& file) {
  std::set<std::string> signs;
  collect_signs(file.model, signs);
  if (file.model.is_null()) collect_signs(file.open_weights(), signs);
  if (signs.size() < 2) return;  // One name may be chance.
  throw InputError(
      file.path.string() + (file.model.is_null() ? " holds the weights of" : " is") +
          " a Keras Mask R-CNN, whose layers are Python code that the file does not hold.",
      "trainer has its own Mask R-CNN, which starts from a pretrained ResNet and not from this\n"
      "file. Begin with examples/mask-rcnn/job.yaml; docs/detection.md describes the data.");
}

}  // namespace trainer::keras
