#include "data/sources/image_settings.h"

namespace trainer {
namespace {

// In the order of their enumerators, after `unstated`.
const Names kAlignmentNames{"shown", "stored"};
const Names kPageAxisNames{"depth", "channels"};

}  // namespace

ImageSettings ImageSettings::parse(const Config& settings) {
  const auto choice = [&](const char* key, const Names& names) {
    const Config* value = settings.find(key);
    return value ? value->choice(names) + 1 : 0;
  };
  return {MaskLabels::parse(settings.find("labels")),
          static_cast<Alignment>(choice("alignment", kAlignmentNames)),
          static_cast<PageAxis>(choice("tiff-pages", kPageAxisNames))};
}

void ImageSettings::write(Config& settings) const {
  const auto set = [&](const char* key, const Names& names, std::size_t choice) {
    if (choice > 0) settings.set(key, Config::scalar(names[choice - 1]));
  };
  if (!labels.empty()) settings.set("labels", labels.to_config());
  set("alignment", kAlignmentNames, static_cast<std::size_t>(alignment));
  set("tiff-pages", kPageAxisNames, static_cast<std::size_t>(pages));
}

void ImageSettings::complete(const ImageSettings& other) {
  if (labels.empty()) labels = other.labels;
  if (alignment == Alignment::unstated) alignment = other.alignment;
  if (pages == PageAxis::unstated) pages = other.pages;
}

}  // namespace trainer
