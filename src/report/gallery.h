#pragma once

// What the model does, as the report and TensorBoard show it.

#include <cstdint>
#include <string>
#include <vector>

#include "base/text.h"

namespace trainer {

struct Picture {
  int width = 0, height = 0;
  std::string png;  ///< Empty where the sample is no image.
  std::string caption;
};

struct Gallery {
  std::int64_t samples = 0;  ///< The validation samples that it comes from.

  std::vector<Picture> drawn;  ///< A generative model's samples.

  // A classifier's.
  Names classes;
  std::vector<std::int64_t> confusion;  ///< A row for each true class.
  std::vector<Picture> mistakes;

  // A segmenter's: an image, its target and its prediction, in turn.
  std::vector<Picture> triples;

  // A forecaster's, in the order of the data.
  std::string quantity;
  std::vector<double> truths, forecasts;
};

}  // namespace trainer
