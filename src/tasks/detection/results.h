#pragma once

#include <optional>

#include "checkpoint/destination.h"
#include "tasks/detection/scenes.h"

namespace trainer::detection {

/// Writes COCO's results format to --out. If that is a folder, it gets results.json and a picture
/// of each image.
class Results {
 public:
  Results(const Job& job, const Scenes& scenes);

  void add(std::int64_t sample, const Objects& found);
  /// Completes "Wrote ...".
  std::string finish();

 private:
  void claim_pictures();
  Path picture_of(std::int64_t sample) const;

  const Scenes& scenes_;
  Path folder_;  ///< Empty without pictures.
  Path path_;
  Destination destination_;
  bool numbers_pictures_ = false;  ///< Where two images have the same name.
  Replacement replacement_;
  std::optional<File> file_;
  std::int64_t objects_ = 0;
};

}  // namespace trainer::detection
