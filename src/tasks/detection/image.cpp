#include "formats/images/image.h"

#include "data/gaps.h"
#include "data/sources/aligned_array.h"
#include "tasks/detection/dataset.h"

namespace trainer::detection {

bool DetectionImage::is_labelled_as_stored() const {
  return alignment && matches_as_stored({{size.height, size.width}}, pose_of(file), *alignment,
                                        "its annotation", file.string());
}

void DetectionImage::read(int channels, Sample& image) const {
  read_image(file, {.channels = channels}, image);
  if (is_labelled_as_stored()) reorient(image, pose_of(file).orientation, 1);
  if (!image.missing || image.holds_bytes()) return;
  Scratch scratch{std::move(image)};
  mark_gaps(scratch, Content::images, std::nullopt);
  fill_gaps(scratch.sample.values<float>(), 0);
  image = std::move(scratch.sample);
}

}  // namespace trainer::detection
