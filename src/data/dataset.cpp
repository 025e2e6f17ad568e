#include "data/dataset.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "base/data_type.h"
#include "base/error.h"

namespace trainer {
namespace {

std::span<float> row_of(const Field& field, std::byte* batch, std::int64_t row) {
  const auto size = static_cast<std::size_t>(element_count(field.sample_shape));
  return {reinterpret_cast<float*>(batch + field.offset) + row * size, size};
}

}  // namespace

Dataset::Dataset(const Source& source, DataNeeds needs)
    : path_(source.path), needs_(std::move(needs)) {
  for (const ArrayEntry& entry : choose_arrays(source, needs_)) {
    columns_.push_back({entry.name, without_batch(entry.shape), entry.open()});
    source_size_ = entry.shape[0];
  }
  subset_ = Subset::all(source_size_);
}

Dataset Dataset::hold_out(double share, SplitRule rule, std::uint64_t seed) {
  // As Keras rounds it.
  const auto kept =
      static_cast<std::int64_t>(std::floor(static_cast<double>(source_size_) * (1 - share)));
  if (kept < 1 || kept == source_size_) {
    throw InputError(fmt::format("a validation split of {} leaves one side of {} empty: it has {}.",
                                 share, path_.string(), counted(source_size_, "sample")),
                     "Change --validation-split, or leave it out.");
  }
  Dataset held_out = *this;
  held_out.needs_.targets.value().class_weights.clear();
  held_out.subset_ = {source_size_, source_size_ - kept, rule, seed, true};
  subset_ = {source_size_, source_size_ - kept, rule, seed, false};
  return held_out;
}

Names Dataset::array_names() const {
  Names names;
  for (const Column& column : columns_) names.push_back(in_quotes(column.name));
  return names;
}

BatchLayout Dataset::layout(std::int64_t capacity, std::size_t header_bytes) const {
  BatchLayout layout{.bytes = aligned(header_bytes)};
  const auto add = [&](const Shape& shape) {
    Field field{shape, layout.bytes};
    layout.bytes += aligned(element_count(with_batch(capacity, shape)) * sizeof(float));
    return field;
  };
  for (const DataNeeds::Input& input : needs_.inputs) layout.inputs.push_back(add(input.shape));
  if (needs_.targets) {
    layout.targets = add(columns_.back().sample_shape);
    if (!needs_.targets->class_weights.empty()) layout.weights = add({needs_.targets->rows()});
  }
  return layout;
}

void Dataset::read(std::int64_t sample, const BatchLayout& layout, std::byte* batch,
                   std::int64_t row) const {
  const std::int64_t index = subset_[sample];
  for (std::size_t i = 0; i < layout.inputs.size(); ++i) {
    const std::span<float> values = row_of(layout.inputs[i], batch, row);
    columns_[i].array->read_floats(index, 1, values.data());
    const float rescale = needs_.rescale;
    if (rescale == 1) continue;
    for (float& value : values) value *= rescale;
  }
  if (!layout.targets) return;
  const std::span<float> targets = row_of(*layout.targets, batch, row);
  columns_.back().array->read_floats(index, 1, targets.data());
  check(index, targets);
  if (layout.weights) needs_.targets->weigh(targets, row_of(*layout.weights, batch, row).data());
}

void Dataset::check(std::int64_t index, std::span<const float> targets) const {
  try {
    needs_.targets->check(targets);
  } catch (const InputError& error) {
    throw InputError(fmt::format("{}: sample {} of {} {}", path_.string(), index,
                                 in_quotes(columns_.back().name), error.what()),
                     error.remedy());
  }
}

void Dataset::check_targets(int part, int parts) const {
  constexpr std::int64_t kMostValues = 1 << 24;
  constexpr std::int64_t kValuesAtOnce = 1 << 16;
  if (!needs_.targets || needs_.targets->kind == TargetRule::Kind::values) return;
  const std::int64_t width = element_count(columns_.back().sample_shape);
  // Of larger ones, the first: a mistake in a mask is seldom in one mask only.
  const std::int64_t checked = std::clamp<std::int64_t>(kMostValues / width, 1, source_size_);
  const std::int64_t step = std::max<std::int64_t>(kValuesAtOnce / width, 1);
  const std::int64_t end = checked * (part + 1) / parts;
  std::vector<float> values(step * width);
  for (std::int64_t first = checked * part / parts; first < end; first += step) {
    const std::int64_t count = std::min(step, end - first);
    columns_.back().array->read_floats(first, count, values.data());
    for (std::int64_t i = 0; i < count; ++i) {
      check(first + i, std::span(values).subspan(i * width, width));
    }
  }
}

std::string Dataset::fingerprint() const {
  constexpr std::int64_t kProbes = 16;
  const std::int64_t probes = std::min(kProbes, source_size_);
  std::uint64_t hash = stable_hash("");
  for (const Column& column : columns_) {
    std::vector<float> values(element_count(column.sample_shape));
    for (std::int64_t probe = 1; probe <= probes; ++probe) {
      column.array->read_floats(probe * source_size_ / probes - 1, 1, values.data());
      hash = stable_hash(
          {reinterpret_cast<const char*>(values.data()), values.size() * sizeof(float)}, hash);
    }
  }
  return fmt::format("{}-{:016x}", source_size_, hash);
}

}  // namespace trainer
