// The way of one sample from its columns into a batch.

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>
#include <cstring>

#include "base/error.h"
#include "data/array_dataset.h"
#include "data/describe.h"
#include "data/gaps.h"
#include "data/shapes.h"

namespace trainer {
namespace {

// The lists of transforms that a sample meets. Each input's layers have one of their own.
constexpr std::uint32_t kAugmentList = 0;
constexpr std::uint32_t kTwinsAugmentList = 1;
constexpr std::uint32_t kFirstLayersList = 2;
constexpr std::uint32_t kForegroundList = 0xFFFE;

Draws for_list(Draws draws, std::uint32_t list) {
  draws.list = list;
  return draws;
}

/// Images that share a mask must stay aligned with it.
std::uint32_t layers_list(const Columns& columns, std::size_t input) {
  return kFirstLayersList +
         static_cast<std::uint32_t>(columns.needs.has_spatial_output ? 0 : input);
}

void multiply(std::span<float> values, float factor) {
  if (factor == 1) return;
  for (float& value : values) value *= factor;
}

/// Bytes that had gaps have become floats.
void copy_bytes(const Sample& sample, std::byte* to) {
  if (sample.holds_bytes()) {
    std::memcpy(to, sample.memory().data(), sample.size());
    return;
  }
  for (const float value : sample.values<float>()) {
    *to++ = static_cast<std::byte>(std::lrint(value));
  }
}

/// Leaves on the scratch what `augment` would make of the whole sample, but reads only what it
/// needs.
void read_augmented(const Column& column, std::int64_t index, const Transforms& transforms,
                    const Draws& draws, Subject subject, Scratch& scratch) {
  if (std::ranges::none_of(transforms, &Transform::is_crop)) {
    column.read(index, scratch);
    return augment(scratch, transforms, draws, subject);
  }
  const auto choose = [&](const Shape& size) {
    return patch_for(size, transforms, draws, subject);
  };
  augment_patch(scratch, column.read_patch(index, choose, scratch), transforms, draws, subject);
}

}  // namespace

void ArrayDataset::read(std::int64_t sample, std::int64_t epoch, const BatchRow& to,
                        Scratch& scratch) const {
  // Every validation and evaluation meets the same pairs.
  const Draws draws{is_training_ ? columns_->needs.seed : 0, epoch, sample};
  if (script_loader()) return read_stored(columns_->size + sample, draws, to, scratch);
  if (balancing_ == Balancing::by_sampling) {
    return read_stored(selection_[balance_->draw(draws.seed, epoch * size() + sample)], draws, to,
                       scratch);
  }
  if (!pairs_) return read_stored(selection_[sample % selection_.size()], draws, to, scratch);
  const PairDrawer::Pair pair = pairs_->draw(draws.seed, epoch, sample);
  read_inputs({selection_[pair.first], selection_[pair.second]}, draws, to, scratch);
  float* target = to.floats(to.layout.targets[0]);
  *target = pair.same_class == (columns_->pairing == Pairing::same_is_one) ? 1 : 0;
  if (!to.layout.weights[0]) return;
  float* weight = to.floats(*to.layout.weights[0]);
  *weight = 1;
  geometry_.targets[0].rule.weigh({target, 1}, weight);
}

void ArrayDataset::read_stored(std::int64_t index, Draws draws, const BatchRow& to,
                               Scratch& scratch) const {
  if (foreground_.masks && seeks_foreground(geometry_.transforms, for_list(draws, kAugmentList))) {
    draws.focus = foreground_.draw(index, {for_list(draws, kForegroundList), 0}, scratch);
  }
  const Shape image_size = read_inputs({index, index}, draws, to, scratch);
  read_targets(index, draws, image_size, to, scratch);
}

void ArrayDataset::peek(std::int64_t sample, const BatchRow& to, Scratch& scratch) const {
  if (!script_loader()) return read(sample, 0, to, scratch);
  read_stored(sample % columns_->size, {columns_->needs.seed, 0, sample}, to, scratch);
}

void ArrayDataset::check(std::int64_t sample, Scratch& scratch) const {
  const BatchLayout layout = fields().placed(1, 0);
  std::vector<std::byte> batch(layout.bytes);
  const BatchRow row{layout, batch.data(), 0};
  const std::int64_t index = selection_[sample];
  const Shape image_size = read_inputs({index, index}, {}, row, scratch);
  if (!pairs_) read_targets(index, {}, image_size, row, scratch);
}

Shape ArrayDataset::read_inputs(std::array<std::int64_t, 2> indices, Draws draws,
                                const BatchRow& to, Scratch& scratch) const {
  Shape image_size;
  for (std::size_t i = 0; i < columns_->inputs.size(); ++i) {
    const Column& column = columns_->inputs[i];
    const std::int64_t index = indices[i == 0 ? 0 : 1];
    const std::size_t rank = column.probes().usual_shape.size();
    const bool is_image = is_spatial(column.probes().usual_shape);
    if (is_image) {
      read_augmented(column, index, augmentations_[i],
                     for_list(draws, pairs_ && i > 0 ? kTwinsAugmentList : kAugmentList),
                     Subject::input, scratch);
    } else {
      column.read(index, scratch);
    }
    check_indices(i, index, scratch.sample);
    if (i == columns_->leader) image_size = scratch.stored_size;
    if (is_image) resize(scratch, std::span(geometry_.inputs[i]).first(rank - 1), column.filter());
    deliver_input(i, draws, to, scratch);
  }
  return image_size;
}

void ArrayDataset::check_indices(std::size_t input, std::int64_t index,
                                 const Sample& sample) const {
  const std::int64_t limit = columns_->needs.inputs[input].index_limit;
  if (limit == 0) return;
  sample.visit([&](auto values) {
    for (const float value : values) {
      if (value >= 0 && value < static_cast<float>(limit) && value == std::floor(value)) continue;
      refuse_sample(
          fmt::format("{} holds {}, but the model's Embedding takes whole numbers from 0 to {}.",
                      columns_->inputs[input].subject(index), value, limit - 1),
          "Raise its input_dim, or mend the data.");
    }
  });
}

void ArrayDataset::deliver_input(std::size_t input, const Draws& draws, const BatchRow& to,
                                 Scratch& scratch) const {
  const Field& field = to.layout.inputs[input];
  const Description& description = descriptions_.inputs[input];
  const bool is_scaled_first = description.is_prepared_early();
  if (is_scaled_first) {
    scratch.convert_to_floats();
    description.prepare(scratch.sample.values<float>(), scratch.sample.shape());
  }
  if (!scratch.sample.holds_bytes()) description.fill(scratch.sample.values<float>());
  if (is_spatial(scratch.sample.shape())) {
    augment(scratch, layers_[input], for_list(draws, layers_list(*columns_, input)),
            Subject::input);
  }
  ensure(scratch.sample.size() * size_of(field.type) == field.sample_bytes(),
         "a sample fills its field");
  if (field.type == DataType::u8) return copy_bytes(scratch.sample, to.memory(field));
  scratch.sample.to_floats(to.floats(field));
  if (!is_scaled_first) multiply({to.floats(field), scratch.sample.size()}, description.scale);
}

void ArrayDataset::read_targets(std::int64_t index, const Draws& draws, const Shape& image_size,
                                const BatchRow& to, Scratch& scratch) const {
  for (std::size_t k = 0; k < columns_->targets.size(); ++k) {
    const Geometry::Target& target = geometry_.targets[k];
    const Column& column = columns_->targets[k];
    target.follows_input ? follow_input(column, k, index, draws, image_size, scratch)
                         : column.read(index, scratch);
    const Field& field = to.layout.targets[k];
    const std::span values(to.floats(field), scratch.sample.size());
    ensure(values.size_bytes() == field.sample_bytes(), "a target fills its field");
    scratch.sample.to_floats(values.data());
    interpret_target(k, index, values);
    if (const Description& description = descriptions_.targets[k]; description.is_points()) {
      move_with_input(values, description.kind == Description::Kind::points, draws, image_size);
    }

    if (target.weights_follow) {
      follow_input(columns_->weights[k], k, index, draws, image_size, scratch);
    } else if (!columns_->weights.empty()) {
      columns_->weights[k].read(index, scratch);
    }
    if (to.layout.weights[k]) weigh(k, index, to, scratch.sample);
    descriptions_.targets[k].standardize(values);
  }
}

void ArrayDataset::follow_input(const Column& column, std::size_t k, std::int64_t index,
                                const Draws& draws, const Shape& image_size,
                                Scratch& scratch) const {
  const std::size_t leader = *columns_->leader;
  const Subject subject =
      column.filter() == Filter::nearest ? Subject::mask : Subject::image_target;
  read_augmented(column, index, geometry_.transforms, for_list(draws, kAugmentList), subject,
                 scratch);
  const bool is_mask = column.entry().content == Content::masks;
  const bool is_moved = std::ranges::any_of(geometry_.transforms, &Transform::moves_pixels) ||
                        std::ranges::any_of(layers_[leader], &Transform::moves_pixels);
  if (scratch.stored_size != image_size && (is_mask || is_moved)) {
    const auto size = [](const Shape& sizes) { return fmt::format("{}", fmt::join(sizes, "x")); };
    refuse_sample(fmt::format("{} is {}, but its image {} is {}.", column.subject(index),
                              size(scratch.stored_size), columns_->inputs[leader].subject(index),
                              size(image_size)),
                  "Export it again at the size of its image.");
  }
  const Shape input_size = without_last(geometry_.inputs[leader]);
  const Shape output_size = without_last(geometry_.targets[k].rule.output_shape);
  const Shape& covered = geometry_.targets[k].covered;
  const bool keeps_middle = covered != input_size;
  if (keeps_middle || !layers_[leader].empty()) resize(scratch, input_size, column.filter());
  augment(scratch, layers_[leader], for_list(draws, kFirstLayersList), subject);
  if (keeps_middle) crop_centre(scratch, covered);
  resize(scratch, output_size, column.filter());
}

void ArrayDataset::move_with_input(std::span<float> points, bool are_pixels, const Draws& draws,
                                   const Shape& image_size) const {
  if (!is_training_ || !columns_->leader || image_size.size() != 2) return;
  const std::size_t leader = *columns_->leader;
  const auto extent = [&](std::size_t i) { return static_cast<float>(image_size[1 - i % 2]); };
  // A pixel's coordinates are those of its centre.
  for (std::size_t i = 0; are_pixels && i < points.size(); ++i) {
    points[i] = (points[i] + 0.5F) / extent(i);
  }
  move_points(points, without_last(columns_->inputs[leader].shape()), geometry_.transforms,
              for_list(draws, kAugmentList));
  move_points(points, without_last(geometry_.inputs[leader]), layers_[leader],
              for_list(draws, layers_list(*columns_, leader)));
  for (std::size_t i = 0; are_pixels && i < points.size(); ++i) {
    points[i] = points[i] * extent(i) - 0.5F;
  }
}

void ArrayDataset::interpret_target(std::size_t k, std::int64_t index,
                                    std::span<float> values) const {
  const TargetRule& rule = geometry_.targets[k].rule;
  const Column& column = columns_->targets[k];
  for (float& value : class_numbers_[k].empty() ? std::span<float>() : values) {
    if (!std::isnan(value)) value = class_numbers_[k].at(static_cast<std::size_t>(value));
  }
  const Description& description = descriptions_.targets[k];
  if (!description.has_gaps && has_gap(values)) {
    refuse_sample(column.subject(index) + " has missing values, unlike the others.",
                  "Pass --missing-value nan to leave them out of the loss and the metrics.");
  }
  const auto is_black_or_white = [](float value) {
    return !(value > 0 || value < 0) || value == 255;
  };
  multiply(values, description.scale);
  if (description.has_classes() && may_be_white(rule, column) &&
      std::ranges::all_of(values, is_black_or_white)) {
    for (float& value : values) value = value == 255 ? 1 : value;
  }
  try {
    rule.check(values);
  } catch (const InputError& error) {
    throw InputError(column.subject(index) + " " + error.what(), error.remedy());
  }
}

void ArrayDataset::weigh(std::size_t k, std::int64_t index, const BatchRow& to,
                         const Sample& weights) const {
  const TargetRule& rule = geometry_.targets[k].rule;
  const std::span<float> rows(to.floats(*to.layout.weights[k]), rule.rows());
  if (columns_->weights.empty()) {
    std::ranges::fill(rows, 1);
  } else {
    weights.to_floats(rows.data());
    if (weights.size() == 1) std::ranges::fill(rows, +rows[0]);
    for (const float weight : rows) {
      if (weight >= 0 && std::isfinite(weight)) continue;
      refuse_sample(
          fmt::format("{} has the weight {}.", columns_->weights[k].subject(index), weight),
          "Sample weights are finite, and zero or more.");
    }
  }
  if (rule.class_weights.empty()) return;
  const Field& targets = to.layout.targets[k];
  rule.weigh({to.floats(targets), targets.sample_bytes() / sizeof(float)}, rows.data());
}

}  // namespace trainer
