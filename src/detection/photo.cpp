#include "detection/photo.h"

#include "data/gaps.h"
#include "data/sources/aligned_array.h"
#include "formats/image.h"

namespace trainer::detection {

bool Photo::is_labelled_as_stored() const {
  return alignment && matches_as_stored({{size.height, size.width}}, pose_of(file), *alignment,
                                        "its annotation", file.string());
}

void Photo::read(int channels, Sample& image) const {
  read_image(file, {.channels = channels}, image);
  if (is_labelled_as_stored()) reorient(image, pose_of(file).orientation, 1);
  if (!image.missing || image.holds_bytes()) return;
  Workbench bench{std::move(image)};
  mark_gaps(bench, Content::images, std::nullopt);
  fill_gaps(bench.sample.values<float>(), 0);
  image = std::move(bench.sample);
}

}  // namespace trainer::detection
