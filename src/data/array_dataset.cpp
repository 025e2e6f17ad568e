// Setting a data set up. Reading its samples is in dataset_read.cpp.

#include "data/array_dataset.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "base/error.h"
#include "data/describe.h"
#include "data/gaps.h"
#include "data/shapes.h"
#include "data/sources/script/loader.h"
#include "data/transforms/value_range.h"
#include "data/unfit_transforms.h"

namespace trainer {
namespace {

std::vector<float> renumber(const Names& found, const Names& known, const Path& path) {
  std::vector<float> numbers;
  if (known.empty() || found == known) return numbers;
  for (const std::string& name : found) {
    const auto match = std::ranges::find(known, name);
    if (match == known.end()) {
      throw InputError(fmt::format("{} has the class {}, which the training data does not have.",
                                   path.string(), in_quotes(name)),
                       suggest(name, known));
    }
    numbers.push_back(static_cast<float>(match - known.begin()));
  }
  return numbers;
}

void require_width(const Description& description, const Shape& shape) {
  if (description.mean.size() <= 1 || std::ssize(description.mean) == shape.back()) return;
  throw InputError(fmt::format("the model was standardised for {}, but here it meets the shape {}.",
                               counted(std::ssize(description.mean), "channel"), to_string(shape)),
                   "Use the model that these weights were trained in, with data like its own.");
}

}  // namespace

ArrayDataset::ArrayDataset(Source source, DataNeeds needs, Purpose purpose)
    : columns_(std::make_shared<const Columns>(std::move(source), std::move(needs), purpose)),
      is_training_(purpose == Purpose::training),
      geometry_(*columns_, is_training_),
      selection_(columns_->size),
      descriptions_(describe(*columns_)) {
  if (const auto& incomplete = columns_->source.incomplete; !incomplete.empty()) {
    selection_ = selection_.without(incomplete);
  }
  configure();
  prepare_pairs();
}

void ArrayDataset::leave_out(const std::vector<std::int64_t>& samples) {
  selection_ = selection_.without(samples);
  prepare_pairs();
}

ArrayDataset ArrayDataset::hold_out(const Division& division) {
  ArrayDataset rest = *this;
  selection_ = division.training;
  rest.selection_ = division.validation;
  rest.is_training_ = false;
  rest.geometry_ = Geometry(*columns_, false);
  rest.configure();
  rest.prepare_pairs();
  prepare_pairs();
  return rest;
}

void ArrayDataset::adopt(const Descriptions& trained) {
  descriptions_ = describe(*columns_, trained);
  configure();
}

void ArrayDataset::balance(Balancing way) {
  if (way == Balancing::none) return;
  const char* subject =
      way == Balancing::by_weights ? "'class-weight: balanced'" : "'sampling: balanced'";
  if (columns_->targets.size() != 1 ||
      descriptions_.targets[0].kind != Description::Kind::one_class ||
      geometry_.targets[0].rule.rows() != 1 || pairs_ || script_loader()) {
    throw InputError(
        fmt::format("{} needs one class for each sample, from files or arrays.", subject),
        columns_->needs.has_spatial_output
            ? "For masks, use DiceLoss, or a RandomCrop with 'foreground'."
            : "Leave it out, or give weights with --sample-weights.");
  }
  const Geometry::Target& target = geometry_.targets[0];
  const std::int64_t width = element_count(target.shape);
  const std::int64_t step = std::max<std::int64_t>((1 << 16) / width, 1);
  std::vector<float> block(step * width);
  std::vector<std::int32_t> labels(selection_.size());
  for (std::int64_t sample = 0, first = -step; sample < selection_.size(); ++sample) {
    const std::int64_t index = selection_[sample];
    if (index >= first + step) {
      first = index;
      columns_->targets[0].array().read_floats(first, std::min(step, columns_->size - first),
                                               block.data());
    }
    const std::span row = std::span(block).subspan((index - first) * width, width);
    interpret_target(0, index, row);
    const bool counts = !has_gap(row) && class_of(row) != target.rule.ignored_class;
    labels[sample] = counts ? static_cast<std::int32_t>(class_of(row)) : -1;
  }
  balance_ = std::make_shared<const ClassBalance>(labels);
  balancing_ = balance_->empty() ? Balancing::none : way;
  configure();
}

void ArrayDataset::repeat(std::int64_t times) {
  repeats_ = times;
  if (size() <= kMaxElements) return;
  throw InputError(
      fmt::format("--repeat {} makes an epoch of {}.", times, counted(size(), "sample")),
      fmt::format("Lower it: the most is {}.", with_commas(kMaxElements)));
}

ArrayDataset ArrayDataset::joined(const Shape& image_size,
                                  const std::vector<Shape>& whole_outputs) const {
  ArrayDataset whole = *this;
  whole.geometry_ = geometry_.joined(*columns_, image_size, whole_outputs);
  whole.configure();
  return whole;
}

void ArrayDataset::fit_transforms(std::size_t i) {
  const DataNeeds& needs = columns_->needs;
  const Description& description = descriptions_.inputs[i];
  const bool is_prepared = description.is_prepared_early();
  for (const Transform& layer : needs.inputs[i].layers) {
    layers_[i].push_back(layer.before_scaling(is_prepared ? 1 : description.scale, 0));
  }
  if (description.kind != Description::Kind::image) return;
  const Interval seen{columns_->inputs[i].probes().least, columns_->inputs[i].probes().most};
  augmentations_[i] = fit_value_ranges(augmentations_[i], description, seen, false);
  if (columns_->inputs[i].probes().all_bytes &&
      std::ranges::all_of(augmentations_[i], &Transform::keeps_bytes)) {
    // Bytes are always within their range, so a crop need not look at the rest of them.
    for (Transform& one : augmentations_[i]) one.clipping = Transform::Clipping::always;
  }
  // Before its statistics are known, a standardised input has no units yet.
  if (needs.standardizes && !is_prepared) return;
  layers_[i] = fit_value_ranges(layers_[i], description, seen, is_prepared);
}

void ArrayDataset::configure() {
  const DataNeeds& needs = columns_->needs;
  for (std::size_t k = 0; k < geometry_.outputs.size(); ++k) {
    require_width(descriptions_.targets[k], geometry_.outputs[k]);
  }
  augmentations_.assign(needs.inputs.size(), geometry_.transforms);
  layers_.assign(needs.inputs.size(), {});
  for (std::size_t i = 0; i < needs.inputs.size(); ++i) {
    require_width(descriptions_.inputs[i], geometry_.inputs[i]);
    if (is_training_) fit_transforms(i);
  }
  class_numbers_.clear();
  for (std::size_t k = 0; k < needs.targets.size(); ++k) {
    TargetRule& rule = geometry_.targets[k].rule;
    rule.class_weights = needs.targets[k].weights_for(descriptions_.targets[k].classes);
    if (balancing_ == Balancing::by_weights) rule.class_weights = balance_->weights();
    if (!is_training_) rule.class_weights.clear();
    class_numbers_.push_back(
        renumber(columns_->targets[k].entry().classes, descriptions_.targets[k].classes, path()));
  }
  if (std::ranges::none_of(geometry_.transforms, &Transform::foreground)) return;
  if (const std::optional<std::size_t> k = first_mask(*columns_)) {
    foreground_ = {&columns_->targets[*k], needs.targets[*k].ignored_class,
                   descriptions_.targets[*k].kind == Description::Kind::mask};
  }
}

void ArrayDataset::prepare_pairs() {
  if (columns_->pairing == Pairing::none || size() == 0) return;
  std::vector<float> all(columns_->size);
  columns_->targets[0].array().read_floats(0, columns_->size, all.data());
  std::vector<std::int32_t> labels(size());
  for (std::int64_t sample = 0; sample < size(); ++sample) {
    const float label = all[selection_[sample]];
    if (label != std::floor(label) || std::abs(label) > 1e9F) {
      throw InputError(fmt::format("{} has the class {}.",
                                   columns_->targets[0].subject(selection_[sample]), label),
                       "Pairs are drawn by class, and classes are whole numbers.");
    }
    labels[sample] = static_cast<std::int32_t>(label);
  }
  pairs_ = std::make_shared<const PairDrawer>(std::move(labels));
}

std::int64_t ArrayDataset::size() const {
  return script_loader() ? script_loader()->size() : selection_.size() * repeats_;
}

void ArrayDataset::begin_epoch(std::int64_t epoch) const {
  if (script_loader()) {
    script_loader()->begin_epoch(is_training_ ? std::optional(epoch) : std::nullopt);
  }
}

BatchLayout ArrayDataset::fields() const {
  const DataNeeds& needs = columns_->needs;
  BatchLayout layout;
  for (std::size_t i = 0; i < needs.inputs.size(); ++i) {
    Field& field = layout.inputs.emplace_back(Field{geometry_.inputs[i]});
    if (columns_->inputs[i].probes().all_bytes && needs.inputs[i].index_limit == 0 &&
        !descriptions_.inputs[i].is_prepared_early() &&
        std::ranges::all_of(geometry_.transforms, &Transform::keeps_bytes) &&
        std::ranges::all_of(layers_[i], &Transform::keeps_bytes)) {
      field.type = DataType::u8;
      field.scale = needs.rescale;
    }
  }
  for (std::size_t k = 0; k < geometry_.targets.size(); ++k) {
    const Geometry::Target& target = geometry_.targets[k];
    layout.targets.push_back(
        {.sample_shape = target.shape, .has_gaps = descriptions_.targets[k].has_gaps});
    layout.weights.emplace_back();
    layout.units.emplace_back();
    if (!columns_->weights.empty() || !target.rule.class_weights.empty()) {
      layout.weights.back() = Field{{target.rule.rows()}};
    }
    if (descriptions_.targets[k].is_standardized()) {
      const Field vector{{target.rule.output_shape.back()}};
      layout.units.back() = Units{vector, vector};
    }
  }
  return layout;
}

void ArrayDataset::begin_batch(const BatchLayout& layout, std::byte* batch) const {
  const BatchRow first{layout, batch, 0};
  for (std::size_t k = 0; k < layout.units.size(); ++k) {
    if (!layout.units[k]) continue;
    const Description& description = descriptions_.targets[k];
    for (std::int64_t c = 0; c < layout.units[k]->mean.sample_shape[0]; ++c) {
      first.floats(layout.units[k]->deviation)[c] =
          description.deviation[c % description.mean.size()];
      first.floats(layout.units[k]->mean)[c] = description.mean[c % description.mean.size()];
    }
  }
}

int ArrayDataset::threads() const {
  // One thread copies small samples faster than any step takes them, and disturbs it the least.
  constexpr std::int64_t kSmallSample = 1 << 14;
  const auto is_costly = [](const Column& input) {
    return input.entry().sizes_vary() || element_count(input.shape()) > kSmallSample;
  };
  const bool is_busy = std::ranges::any_of(columns_->inputs, is_costly) ||
                       !geometry_.transforms.empty() ||
                       !std::ranges::all_of(layers_, &Transforms::empty);
  return is_busy || columns_->needs.insists_on_threads ? columns_->needs.threads : 1;
}

Names ArrayDataset::take_notes() const {
  Names notes;
  for (const Column* column : columns_->all()) {
    const std::optional<std::string> note = column->take_note();
    if (note && std::ranges::count(notes, *note) == 0) notes.push_back(*note);
  }
  return notes;
}

}  // namespace trainer
