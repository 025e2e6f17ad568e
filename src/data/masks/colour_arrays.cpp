#include "data/masks/colour_arrays.h"

#include "data/depths.h"
#include "data/masks/mask_files.h"
#include "data/shapes.h"
#include "data/sources/spread.h"
#include "data/sources/wrapped_array.h"

namespace trainer {
namespace {

bool could_be_rgb(const Shape& sample) {
  return is_spatial(sample) && (sample.back() == 3 || sample.back() == 4);
}

class JoinedColours : public WrappedArray {
 public:
  using WrappedArray::WrappedArray;

  void read(std::int64_t index, const ReadHint& hint, Sample& sample) const override {
    inner().read(index, hint, sample);
    if (could_be_rgb(sample.shape())) join_colours(sample);
  }
};

}  // namespace

bool holds_colours(const ArrayEntry& entry, const TargetRule& rule, const MaskLabels& labels) {
  const std::size_t rank = rule.output_shape.size();
  const bool takes_numbers =
      rule.kind == TargetRule::Kind::classes || (rule.is_binary() && rule.output_shape.back() == 1);
  if (!is_spatial(rule.output_shape) || !takes_numbers) return false;
  if (!entry.sizes_vary() &&
      (entry.shape.size() != rank + 1 || !could_be_rgb(without_batch(entry.shape)))) {
    return false;
  }
  if (labels.has_colours()) return true;
  const std::unique_ptr<Array> array = entry.open();
  if (entry.sizes_vary() && array->file(0).extension() != ".npy") return false;
  constexpr std::int64_t kProbes = 8;
  Sample sample;
  for (const std::int64_t index : spread_over(entry.shape[0], kProbes)) {
    if (!array->try_read(index, {}, sample)) continue;
    if (sample.shape().size() != rank || !could_be_rgb(sample.shape())) return false;
    if (largest_value(sample) > 1) return true;
  }
  return false;
}

ArrayEntry with_joined_colours(const ArrayEntry& entry) {
  ArrayEntry joined = entry;
  if (!entry.sizes_vary()) joined.shape.back() = 1;
  joined.open = [=] { return std::make_unique<JoinedColours>(entry); };
  joined.reading += " in colours";
  return joined;
}

}  // namespace trainer
