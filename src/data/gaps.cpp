#include "data/gaps.h"

#include <algorithm>
#include <cmath>

namespace trainer {
namespace {

/// A zero in one band of a photograph is a colour, so there all bands must agree.
void mark(Scratch& scratch, float missing) {
  const bool is_present = scratch.sample.visit(
      [&](auto values) { return std::ranges::find(values, missing) != values.end(); });
  if (!is_present) return;
  const bool is_photograph = scratch.sample.holds_bytes() && scratch.sample.shape().size() > 2;
  const std::size_t together = is_photograph ? scratch.sample.shape().back() : 1;
  scratch.convert_to_floats();
  const std::span<float> values = scratch.sample.values<float>();
  for (std::size_t first = 0; first < values.size(); first += together) {
    const std::span<float> pixel = values.subspan(first, together);
    if (std::ranges::count(pixel, missing) == std::ssize(pixel)) std::ranges::fill(pixel, NAN);
  }
}

}  // namespace

std::optional<float> mark_gaps(Scratch& scratch, Content content, std::optional<float> stated) {
  const std::optional<float> declared = scratch.sample.missing;
  std::optional<float> stray;
  if (!scratch.sample.holds_bytes() && has_gap(scratch.sample.values<float>())) {
    const std::span<float> values = scratch.sample.values<float>();
    const auto is_stray = [&](float value) {
      return std::isnan(value) ? !declared && !stated
                               : std::isinf(value) && value != declared && value != stated;
    };
    if (const auto found = std::ranges::find_if(values, is_stray); found != values.end()) {
      stray = *found;
    }
  }
  // GIS programs tag a mask's background as "no data", so that it is drawn transparent.
  if (declared && !(content == Content::masks && *declared == 0)) mark(scratch, *declared);
  if (stated) mark(scratch, *stated);
  return stray;
}

bool has_gap(std::span<const float> values) {
  int count = 0;  // Without an early exit, the loop is vectorised.
  for (const float value : values) count |= std::abs(value) <= 3.4028235e38F ? 0 : 1;
  return count != 0;
}

void fill_gaps(std::span<float> values, float filling) {
  for (float& value : values) value = std::isnan(value) ? filling : value;
}

}  // namespace trainer
