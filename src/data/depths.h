#pragma once

// Telling whether samples of 8 bits can stand beside wider ones.

#include "base/sample.h"

namespace trainer {

/// At least 0, and neither NaN nor the value for "no data".
inline float largest_value(const Sample& sample) {
  float most = 0;
  sample.visit([&](auto values) {
    for (const float value : values) most = value > most && value != sample.missing ? value : most;
  });
  return most;
}

/// By their largest values. Floats from 0 to 255 are on the scale of bytes.
inline bool are_on_other_scales(float of_bytes, float of_others) {
  return of_bytes > 1 && (of_others > 2 * 255 || (of_others > 0 && of_others <= 1));
}

}  // namespace trainer
