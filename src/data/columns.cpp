#include "data/columns.h"

#include <fmt/format.h>

#include "base/error.h"
#include "data/masks/chosen_files.h"
#include "data/prepared_scans.h"
#include "data/shapes.h"
#include "data/sources/script/loader.h"
#include "formats/byte_order.h"

namespace trainer {
namespace {

int channels_to_decode(std::int64_t wanted) {
  return wanted == 1 || wanted == 3 || wanted == 4 ? static_cast<int>(wanted) : 0;
}

/// With a last axis of size 1 added or removed.
Shape with_rank(Shape shape, std::size_t rank) {
  shape.resize(rank, 1);
  return shape;
}

bool can_be_resized_to(const Shape& found, const Shape& wanted) {
  if (found.size() == wanted.size()) return found.back() == wanted.back() || wanted.back() == kFree;
  // A volume, for an input that has no axis of channels.
  return found.size() == wanted.size() + 1 && found.back() == 1 && wanted.size() == 3 &&
         wanted.back() > 4;
}

/// A segmenter's masks have as many pages as its images, so those are slices.
bool blends_pages(const DataNeeds& needs) {
  return (!needs.augmentation.crops() || needs.augmentation.resizing) &&
         std::ranges::none_of(needs.outputs, [](const DataNeeds::Output& output) {
           return is_spatial(output.shape) &&
                  output.activation != DataNeeds::Output::Activation::other;
         });
}

void hash_names(const Column& column, std::uint64_t& hash) {
  const ArrayEntry& entry = column.entry();
  if (entry.sizes_vary()) {
    for (std::int64_t index = 0; index < entry.shape[0]; ++index) {
      hash = stable_hash(column.array().file(index).filename().native(), hash);
    }
  }
  if (entry.content != Content::labels) return;
  hash = stable_hash(join(entry.classes), hash);
  constexpr std::int64_t kAtOnce = 4096;
  std::vector<float> labels;
  for (std::int64_t first = 0; first < entry.shape[0]; first += kAtOnce) {
    labels.resize(std::min(kAtOnce, entry.shape[0] - first));
    column.array().read_floats(first, std::ssize(labels), labels.data());
    hash = stable_hash(raw_bytes(labels), hash);
  }
}

}  // namespace

Columns::Columns(Source opened, DataNeeds wanted, Purpose purpose)
    : source(std::move(opened)), needs(std::move(wanted)) {
  for (std::size_t k = needs.outputs.size(); k < needs.targets.size(); ++k) {
    const TargetRule& rule = needs.targets[k];
    needs.outputs.push_back({.name = rule.name, .shape = rule.output_shape, .rule = rule});
  }
  Choice choice = choose_arrays(source, needs, purpose);
  interpret_files(choice, source, needs);
  prepare_scans(choice, needs);
  pairing = choice.pairing;
  size = choice.inputs[0].shape[0];
  std::uint64_t hash = stable_hash("");
  for (std::size_t i = 0; i < choice.inputs.size(); ++i) {
    const bool is_twin = i > 0 && pairing != Pairing::none;
    inputs.push_back(is_twin ? inputs[0] : open_input(choice.inputs[i], needs.inputs[i], hash));
    if (!leader && is_spatial(inputs[i].shape())) leader = i;
  }
  for (std::size_t k = 0; k < choice.targets.size(); ++k) {
    targets.push_back(open_target(choice.targets[k], needs.targets[k], hash));
  }
  for (std::size_t k = 0; k < choice.weights.size(); ++k) {
    TargetRule rule = needs.targets[k];
    rule.output_shape.back() = 1;
    rule.shape.reset();
    weights.push_back(open_target(choice.weights[k], rule, hash));
  }
  for (const Column* column : all()) hash_names(*column, hash);
  // A loader's first batch may well be a random one.
  fingerprint = source.loader ? fmt::format("{}-loaded", source.loader->size())
                              : fmt::format("{}-{:016x}", size, hash);
}

std::vector<const Column*> Columns::all() const {
  std::vector<const Column*> columns;
  for (const std::vector<Column>* list : {&inputs, &targets, &weights}) {
    for (const Column& column : *list) {
      if (pairing == Pairing::none || &column != &inputs[1]) columns.push_back(&column);
    }
  }
  return columns;
}

/// The size that all of a column's images are brought to before any transform, if there is one.
Shape Columns::common_size(const Column& column, const Shape& wanted) const {
  const Shape usual = without_last(column.probes().usual_shape);
  const auto& resizing = needs.augmentation.resizing;
  if (resizing && resizing->size.size() <= usual.size()) {
    return with_trailing(Shape(usual.size(), kFree), resizing->size);
  }
  if (needs.augmentation.crops() || !column.entry().sizes_vary()) return {};
  return filled_from({wanted.begin(), wanted.begin() + std::ssize(usual)}, usual);
}

Column Columns::open_input(const ArrayEntry& entry, const DataNeeds::Input& input,
                           std::uint64_t& hash) const {
  const auto& resizing = needs.augmentation.resizing;
  const Filter filter = resizing ? resizing->filter : Filter::antialiased;
  const Shape wanted =
      input.shape.size() == 2 && entry.sizes_vary() ? with_last(input.shape, 1) : input.shape;
  ReadHint hint{.pages = {wanted, blends_pages(needs), source.images.pages}};
  if (entry.sizes_vary() && wanted.size() >= 3) hint.channels = channels_to_decode(wanted.back());
  // Masks and points refer to their image's true size.
  if (wanted.size() == 3 && filter == Filter::antialiased && !needs.has_spatial_output &&
      !needs.has_points()) {
    if (!needs.augmentation.crops() && !has_free_size(wanted)) {
      hint.least_size = without_last(wanted);
    }
    if (resizing && resizing->size.size() == 2) hint.least_size = resizing->size;
  }
  // A table has dealt with its missing cells, and a category may have any number.
  const auto missing_value = entry.categories.empty() ? needs.missing_value : std::nullopt;
  Column column(source.path, entry, hint,
                {needs.skip_bad_samples, missing_value, source.incomplete}, needs.cache,
                needs.threads, hash);
  const Shape found = column.probes().usual_shape;
  if (!entry.sizes_vary()) {
    column.view_as(with_rank(found, wanted.size()));
  } else if (!can_be_resized_to(found, wanted)) {
    throw InputError(
        fmt::format("{} has the shape {}, but the model's input is {}.",
                    column.subject(entry.shape[0] - 1), to_string(found), to_string(input.shape)),
        "Sizes are resized, but the axes and the channels must agree. Change the "
        "model's Input, or choose other data.");
  }
  if (!is_spatial(column.shape())) return column;
  column.fit(common_size(column, wanted), filter, resizing ? resizing->framing : Framing{});
  return column;
}

bool Columns::is_dense(const Column& column, const TargetRule& rule) const {
  if (!leader) return false;
  const std::size_t rank = inputs[*leader].shape().size();
  return rule.output_shape.size() == rank && column.probes().usual_shape.size() == rank;
}

void Columns::fit_dense_target(Column& column, const TargetRule& rule, bool holds_images) const {
  const bool varies = column.entry().sizes_vary();
  const Column& input = inputs[*leader];
  // The larger targets of super-resolution must not pass through the input's size.
  const bool is_resized_alike =
      !holds_images || needs.augmentation.resizing ||
      without_last(rule.output_shape) == without_last(needs.inputs[*leader].shape);
  const bool is_smooth = varies ? holds_images : rule.is_quantity;
  const bool is_fitted = is_resized_alike && (varies || needs.augmentation.resizing);
  column.fit(is_fitted ? input.fitted_size() : Shape{},
             is_smooth ? input.filter() : Filter::nearest,
             {input.framing().way, is_smooth ? input.framing().fill_value : 0});
}

Column Columns::open_target(const ArrayEntry& entry, const TargetRule& rule,
                            std::uint64_t& hash) const {
  const bool holds_images =
      entry.content == Content::images && rule.kind != TargetRule::Kind::classes;
  const ReadHint hint{.channels = holds_images ? channels_to_decode(rule.output_shape.back()) : 0,
                      .pages = {rule.output_shape, false, source.images.pages}};
  // A class's number is never taken for the number that marks a missing measurement.
  const bool is_measured = rule.kind == TargetRule::Kind::values && entry.content != Content::masks;
  const bool may_lack = needs.missing_value && (is_measured || std::isnan(*needs.missing_value));
  Column column(source.path, entry, hint,
                {needs.skip_bad_samples, may_lack ? needs.missing_value : std::nullopt},
                needs.cache, needs.threads, hash);
  const Shape found = column.probes().usual_shape;
  if (rule.shape) return column;
  if (!entry.sizes_vary() && is_spatial(rule.output_shape) &&
      found.size() + 1 == rule.output_shape.size()) {
    column.view_as(with_last(found, 1));
  }
  if (is_dense(column, rule)) {
    fit_dense_target(column, rule, holds_images);
  } else if (entry.sizes_vary()) {
    if (found.size() != rule.output_shape.size()) {
      throw InputError(
          fmt::format("{} has the shape {}, but the loss needs {}.",
                      column.subject(entry.shape[0] - 1), to_string(found), rule.expectation()),
          "Check the model's last layer, or choose other --targets.");
    }
    column.fit(filled_from(without_last(rule.output_shape), found),
               holds_images ? Filter::antialiased : Filter::nearest);
  }
  return column;
}

}  // namespace trainer
