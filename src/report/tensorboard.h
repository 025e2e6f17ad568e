#pragma once

#include "base/files.h"
#include "base/scores.h"
#include "report/gallery.h"

namespace trainer {

/// A run's one event file, whose steps are epochs.
class TensorBoard {
 public:
  /// Keeps what an earlier launch has written for the first `epochs`, and no more.
  TensorBoard(const Path& path, std::int64_t epochs);

  void add(std::int64_t epoch, const Scores& scores);
  void add(std::int64_t epoch, const std::string& tag, const std::vector<Picture>& pictures);

 private:
  File file_;
};

}  // namespace trainer
