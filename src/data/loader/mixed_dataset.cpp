#include "data/loader/mixed_dataset.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <random>

#include "data/shapes.h"
#include "data/transforms/colour.h"

namespace trainer {
namespace {

constexpr std::uint32_t kMixingList = 0xFFFF;

double draw_beta(double alpha, TransformDraws& random) {
  std::gamma_distribution<double> gamma(std::max(alpha, 1e-6));
  const double own = gamma(random), other = gamma(random);
  // With a tiny alpha both may underflow, and all of the mass lies at the two ends.
  return own + other > 0 ? own / (own + other) : static_cast<double>(random.next_below(2));
}

template <class Value>
void blend_values(const std::byte* other, std::byte* own, std::int64_t count, float share) {
  const auto* from = reinterpret_cast<const Value*>(other);
  auto* to = reinterpret_cast<Value*>(own);
  const float rounding = sizeof(Value) == 1 ? 0.5F : 0;
  for (std::int64_t i = 0; i < count; ++i) {
    to[i] = static_cast<Value>(share * to[i] + (1 - share) * from[i] + rounding);
  }
}

/// Returns the fraction of `own` that is left.
float paste_box(const Field& field, const std::byte* other, std::byte* own, double share,
                TransformDraws random, Sample& spare) {
  const Shape size = without_last(field.sample_shape);
  const std::vector sides(size.size(), std::pow(1 - share, 1.0 / static_cast<double>(size.size())));
  const Patch all = Patch::all_of(size), box = random_box(size, sides, random);
  const std::int64_t channels = field.sample_shape.back();
  std::byte* cut = make_values(spare, with_last(box.size, channels), field.type == DataType::u8);
  copy_overlap(other, all, cut, box, channels * size_of(field.type));
  copy_overlap(cut, box, own, all, channels * size_of(field.type));
  return 1 - static_cast<float>(element_count(box.size)) / static_cast<float>(element_count(size));
}

}  // namespace

MixedDataset::MixedDataset(const ArrayDataset& data)
    : data_(data), pair_(data.fields().placed(2, 0)) {}

BatchLayout MixedDataset::fields() const {
  BatchLayout layout = data_.fields();
  for (std::size_t k = 0; k < layout.targets.size(); ++k) {
    const TargetRule& rule = data_.geometry().targets[k].rule;
    if (rule.kind == TargetRule::Kind::classes) layout.targets[k].sample_shape = rule.output_shape;
  }
  return layout;
}

LoaderMemory MixedDataset::memory() const {
  LoaderMemory memory = data_.memory();
  memory.threads += threads() * pair_.bytes;
  return memory;
}

void MixedDataset::read(std::int64_t sample, std::int64_t epoch, const BatchRow& to,
                        Scratch& scratch) const {
  read_at(SampleOrder::shuffled(size(), data_.columns().needs.seed, epoch), sample, epoch, to,
          scratch);
}

BatchRow MixedDataset::prepared(const SampleOrder& order, std::int64_t position, std::int64_t epoch,
                                Scratch& scratch) const {
  scratch.pair.resize(pair_.bytes);
  const BatchRow row{pair_, scratch.pair.data(), position % 2};
  const std::pair wanted(order[position], epoch);
  if (scratch.paired.at(position % 2) != wanted) data_.read(wanted.first, epoch, row, scratch);
  scratch.paired.at(position % 2) = wanted;
  return row;
}

void MixedDataset::read_at(const SampleOrder& order, std::int64_t position, std::int64_t epoch,
                           const BatchRow& to, Scratch& scratch) const {
  const DataNeeds& needs = data_.columns().needs;
  const std::vector<Mixing>& mixings = needs.augmentation.mixings;
  TransformDraws random({needs.seed, epoch, order[position], kMixingList}, 0);
  const Mixing& mixing = mixings[random.next_below(std::ssize(mixings))];
  const bool mixes = random.happens(mixing.probability) && size() > 1;
  const std::int64_t partner =
      position % 2 == 0 && position + 1 < size() ? position + 1 : position - 1;
  const BatchRow own = prepared(order, position, epoch, scratch);
  const BatchRow other = mixes ? prepared(order, partner, epoch, scratch) : own;

  const double drawn = mixes ? draw_beta(random.within(mixing.alpha), random) : 1;
  auto share = static_cast<float>(drawn);
  const auto is_cut = [&](const Field& field) {
    return mixing.cuts && is_spatial(field.sample_shape);
  };
  for (std::size_t i = 0; i < pair_.inputs.size(); ++i) {
    const Field& field = pair_.inputs[i];
    std::byte* mixed = to.memory(to.layout.inputs[i]);
    std::memcpy(mixed, own.memory(field), field.sample_bytes());
    if (!mixes || !is_cut(field)) continue;
    share = paste_box(field, other.memory(field), mixed, drawn, random, scratch.spare);
  }
  for (std::size_t i = 0; i < pair_.inputs.size(); ++i) {
    const Field& field = pair_.inputs[i];
    if (!mixes || is_cut(field)) continue;
    const auto blend =
        field.type == DataType::u8 ? blend_values<std::uint8_t> : blend_values<float>;
    blend(other.memory(field), to.memory(to.layout.inputs[i]), element_count(field.sample_shape),
          share);
  }
  for (std::size_t k = 0; k < pair_.targets.size(); ++k) mix_targets(k, own, other, share, to);
}

/// With weights, a cross-entropy comes out as the sum of the two samples' weighted losses.
void MixedDataset::mix_targets(std::size_t k, const BatchRow& own, const BatchRow& other,
                               float share, const BatchRow& to) const {
  const Field &stored = pair_.targets[k], &mixed = to.layout.targets[k];
  const std::optional<Field>&weights = pair_.weights[k], &mixed_weights = to.layout.weights[k];
  const std::int64_t count = element_count(mixed.sample_shape);
  const std::int64_t rows = data_.geometry().targets[k].rule.rows();
  const bool are_labels = element_count(stored.sample_shape) != count;
  for (std::int64_t i = 0; i < count; ++i) {
    const std::int64_t row = i * rows / count;
    const auto target = [&](const BatchRow& of) {
      const float value = of.floats(stored)[are_labels ? row : i];
      if (!are_labels || std::isnan(value)) return value;
      return value == static_cast<float>(i % (count / rows)) ? 1.0F : 0.0F;
    };
    float part = share;
    if (weights && mixed_weights) {
      const float first = share * own.floats(*weights)[row];
      const float both = first + (1 - share) * other.floats(*weights)[row];
      to.floats(*mixed_weights)[row] = both;
      if (both > 0) part = first / both;
    }
    to.floats(mixed)[i] = part * target(own) + (1 - part) * target(other);
  }
}

}  // namespace trainer
