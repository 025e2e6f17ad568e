#pragma once

#include <optional>

#include "detection/scenes.h"

namespace trainer::detection {

/// Writes COCO's results format to --out. If that is a folder, it gets results.json and a picture
/// of each image. Only earlier predictions are replaced, unless --overwrite is given.
class Results {
 public:
  Results(const Job& job, const Scenes& scenes);

  void add(std::int64_t sample, const Objects& found);
  /// Completes "Wrote ...".
  std::string finish();

 private:
  void prepare_folder(const Job& job);
  Path picture_of(std::int64_t sample) const;

  const Scenes& scenes_;
  Path folder_;                    ///< Empty without pictures.
  bool numbers_pictures_ = false;  ///< Where two images have the same name.
  std::optional<Replacement> replacement_;
  std::optional<File> file_;
  std::int64_t objects_ = 0;
};

}  // namespace trainer::detection
