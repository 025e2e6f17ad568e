#pragma once

#include <optional>

#include "tasks/detection/samples.h"

namespace trainer::detection {

/// Writes COCO's results format to --out. If that is a folder, it gets results.json and a picture
/// of each image.
class Results {
 public:
  /// `data` is the path that the samples were opened by.
  Results(const OutputSettings& out, const Path& data, const DetectionSamples& samples);

  void add(std::int64_t sample, const Objects& found);
  /// Completes "Wrote ...".
  std::string finish();

 private:
  void claim_pictures();
  Path picture_of(std::int64_t sample) const;

  const DetectionSamples& samples_;
  Path folder_;  ///< Empty without pictures.
  Path path_;
  Destination destination_;
  bool numbers_pictures_ = false;  ///< Where two images have the same name.
  Replacement replacement_;
  std::optional<File> file_;
  std::int64_t objects_ = 0;
};

}  // namespace trainer::detection
