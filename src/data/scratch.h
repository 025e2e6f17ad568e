#pragma once

#include <array>
#include <utility>
#include <vector>

#include "base/sample.h"

namespace trainer {

/// One thread's memory for preparing samples, so that the steady state allocates none.
struct Scratch {
  Sample sample;      ///< The one in hand.
  Shape stored_size;  ///< Its size in its file, without the channels, if it is an image or a mask.
  Sample spare;       ///< A step that cannot work in place writes here, and then calls `advance`.
  std::array<std::vector<float>, 2> planes;
  std::vector<std::byte> record;
  std::vector<std::byte> pair;  ///< Two finished samples, which are to be mixed.
  std::array<std::pair<std::int64_t, std::int64_t>, 2> paired{
      {{-1, 0}, {-1, 0}}};  ///< Their indices and epochs.

  void advance() { std::swap(sample, spare); }
  void convert_to_floats() {
    if (!sample.holds_bytes()) return;
    sample.to_floats(spare.make_floats(sample.shape()).data());
    advance();
  }
};

}  // namespace trainer
