#include "tasks/detection/mask_rcnn/settings.h"

namespace trainer::mask_rcnn {
namespace {

constexpr std::int64_t kMaxCount = 16'384;
constexpr std::size_t kMaxListed = 16;

std::int64_t read_count(Arguments& arguments, const std::string& key, std::int64_t fallback) {
  const Config* count = arguments.find(key);
  return count ? count->integer(1, kMaxCount) : fallback;
}

std::vector<float> read_list(Arguments& arguments, const std::string& key,
                             const std::vector<float>& fallback, double least, double most) {
  const Config* list = arguments.find(key);
  if (!list) return fallback;
  std::vector<float> numbers;
  for (const Config& item : list->elements()) {
    numbers.push_back(static_cast<float>(item.number(least, most)));
  }
  if (numbers.empty() || numbers.size() > kMaxListed) list->refuse("a list of 1 to 16 numbers");
  return numbers;
}

}  // namespace

Settings::Settings(Arguments& arguments)
    : classes(arguments.require("classes").integer(1, kMaxCount)),
      max_objects(read_count(arguments, "max_objects", 100)),
      channels(read_count(arguments, "channels", 256)),
      box_units(read_count(arguments, "box_units", 1024)),
      anchor_sizes(read_list(arguments, "anchor_sizes", {}, 1, kMaxCount)),
      aspect_ratios(read_list(arguments, "aspect_ratios", {0.5F, 1, 2}, 0.01, 100)),
      candidates(read_count(arguments, "candidates", 1000)),
      proposals(read_count(arguments, "proposals", 1000)),
      sampled_anchors(read_count(arguments, "sampled_anchors", 256)),
      sampled_regions(read_count(arguments, "sampled_regions", 512)),
      sampled_masks(read_count(arguments, "sampled_masks", 32)),
      detections(read_count(arguments, "detections", 100)),
      proposal_overlap(static_cast<float>(arguments.fraction("proposal_overlap", 0.7))),
      detection_overlap(static_cast<float>(arguments.fraction("detection_overlap", 0.5))),
      min_score(static_cast<float>(arguments.fraction("min_score", 0.05))) {}

}  // namespace trainer::mask_rcnn
