#include "data/survey.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <mutex>

#include "base/error.h"
#include "data/gaps.h"
#include "data/loader/loader.h"
#include "data/shapes.h"

namespace trainer {
namespace {

std::int64_t class_count(const TargetRule& rule) {
  if (rule.kind == TargetRule::Kind::values || rule.rows() != 1) return 0;
  const std::int64_t units = rule.output_shape.back();
  if (rule.kind == TargetRule::Kind::classes) return units;
  return units == 1 ? 2 : 0;
}

void require_enough_units(const ArrayDataset& data, std::size_t k) {
  const TargetRule& rule = data.geometry().targets[k].rule;
  const Names& classes = data.descriptions().targets[k].classes;
  if (class_count(rule) == 0 || std::ssize(classes) <= class_count(rule)) return;
  throw InputError(fmt::format("{} has {} classes, from {} to {}, but the model tells {} apart.",
                               data.path().string(), classes.size(), in_quotes(classes.front()),
                               in_quotes(classes.back()), class_count(rule)),
                   fmt::format("Give its last layer {} units and a softmax.", classes.size()));
}

std::vector<double> check_target(const ArrayDataset& data, std::size_t k, const Part& part) {
  constexpr std::int64_t kMostValues = 1 << 24;
  constexpr std::int64_t kValuesAtOnce = 1 << 16;
  const Geometry::Target& target = data.geometry().targets[k];
  const Column& column = data.columns().targets[k];
  if (target.rule.kind == TargetRule::Kind::values || target.follows_input ||
      column.entry().sizes_vary() || data.columns().pairing != Pairing::none) {
    return {};
  }
  require_enough_units(data, k);
  const std::int64_t width = element_count(target.shape);
  const std::int64_t checked = std::clamp<std::int64_t>(kMostValues / width, 1, data.size());
  const std::int64_t step = std::max<std::int64_t>(kValuesAtOnce / width, 1);
  std::vector<double> counts(checked == data.size() ? class_count(target.rule) : 0);
  std::vector<float> block(step * width);
  std::int64_t block_start = -step;
  for (std::int64_t sample = part.first(checked); sample < part.end(checked); ++sample) {
    const std::int64_t index = data.selection()[sample];
    if (index >= block_start + step) {
      block_start = index;
      column.array().read_floats(index, std::min(step, data.columns().size - index), block.data());
      part.progress("labels", sample - part.first(checked));
    }
    const std::span values = std::span(block).subspan((index - block_start) * width, width);
    // A whole read names the sample, if that value is not declared to be missing.
    if (Scratch scratch; has_gap(values)) column.read(index, scratch);
    data.interpret_target(k, index, values);
    const std::int64_t label = class_of(values);
    if (label >= 0 && label < std::ssize(counts)) ++counts[label];
  }
  return counts;
}

/// An input or a target that --standardize covers.
struct Measured {
  const Column* column;
  bool is_input;
  std::size_t position;  ///< Among the model's inputs or outputs.
  std::size_t channels;
  const Description* description;
};

std::vector<Measured> measured_in(const ArrayDataset& data) {
  const Columns& columns = data.columns();
  std::vector<Measured> all;
  for (std::size_t i = 0; i < columns.inputs.size(); ++i) {
    if (columns.needs.inputs[i].index_limit > 0) continue;
    const Column& column = columns.inputs[i];
    const Shape& wanted = columns.needs.inputs[i].shape;
    const bool has_channels =
        is_spatial(column.shape()) || (!wanted.empty() && wanted.back() != kFree);
    all.push_back({&column, true, i,
                   static_cast<std::size_t>(has_channels ? column.shape().back() : 1),
                   &data.descriptions().inputs[i]});
  }
  for (std::size_t k = 0; k < columns.targets.size() && columns.pairing == Pairing::none; ++k) {
    const TargetRule& rule = columns.needs.targets[k];
    const Description& description = data.descriptions().targets[k];
    // An output that ends in a sigmoid or a tanh could not reach standardised targets.
    const bool is_bounded = std::isfinite(columns.needs.outputs[k].reach.high);
    if (!rule.is_quantity || description.has_classes() || is_bounded) continue;
    const Column& column = columns.targets[k];
    all.push_back({&column, false, k,
                   static_cast<std::size_t>(std::max<std::int64_t>(rule.output_shape.back(), 1)),
                   &description});
  }
  return all;
}

constexpr std::size_t kMoments = 3;

/// An Embedding may take their numbers, also after the model has sliced its input.
void spare_categories(Description& description) {
  const std::vector<bool> channels = category_channels(description.columns, description.categories);
  if (channels.size() != description.mean.size()) return;
  for (std::size_t c = 0; c < channels.size(); ++c) {
    if (!channels[c]) continue;
    description.mean[c] = 0;
    description.deviation[c] = description.scale > 0 ? description.scale : 1;
  }
}

void add_moments(Scratch& scratch, const Measured& measured, double* sums) {
  const Description& description = *measured.description;
  if (description.padding) {
    scratch.convert_to_floats();
    const std::span<float> values = scratch.sample.values<float>();
    const std::size_t width = scratch.sample.shape().back();
    for (std::size_t first = 0; first < values.size(); first += width) {
      const std::span<float> step = values.subspan(first, width);
      if (description.is_padding(step)) std::ranges::fill(step, NAN);
    }
  }
  scratch.sample.visit([&](auto values) {
    for (std::size_t c = 0; c < measured.channels; ++c, sums += kMoments) {
      double count = 0, sum = 0, squares = 0;
      for (std::size_t i = c; i < values.size(); i += measured.channels) {
        const double value = values[i] * description.scale;
        if (std::isnan(value)) continue;
        count += 1;
        sum += value;
        squares += value * value;
      }
      sums[0] += count;
      sums[1] += sum;
      sums[2] += squares;
    }
  });
}

std::vector<double> moments_of(const Measured& measured, std::int64_t index, Scratch& scratch) {
  const auto measure = [&] {
    std::vector<double> sums(measured.channels * kMoments);
    measured.column->read_slabs(index, scratch,
                                [&] { add_moments(scratch, measured, sums.data()); });
    return sums;
  };
  const Description& description = *measured.description;
  if (description.padding || !is_spatial(measured.column->probes().usual_shape)) return measure();
  return measured.column->remember(index, fmt::format("moments at {}", description.scale), measure);
}

}  // namespace

ClassCounts check_targets(const ArrayDataset& data, const Part& part) {
  if (data.script_loader()) return ClassCounts(data.columns().targets.size());
  check_files(data, part);
  ClassCounts counts;
  for (std::size_t k = 0; k < data.columns().targets.size(); ++k) {
    counts.push_back(check_target(data, k, part));
  }
  return counts;
}

std::vector<BadSample> find_bad_samples(const ArrayDataset& data, const Part& part) {
  std::vector<BadSample> bad;
  std::mutex mutex;
  const std::int64_t first = part.first(data.size());
  const auto check = [&](std::int64_t offset, Scratch& scratch) {
    try {
      data.check(first + offset, scratch);
    } catch (const InputError& error) {
      const std::scoped_lock lock(mutex);
      bad.push_back({first + offset, error.what()});
    }
  };
  scan(part.end(data.size()) - first, data.threads(), check,
       [&](std::int64_t done) { part.progress("samples", done); });
  std::ranges::sort(bad, {}, &BadSample::sample);
  return bad;
}

std::vector<double> sum_moments(const ArrayDataset& data, const Part& part) {
  constexpr std::int64_t kMostValues = 1 << 27;
  constexpr std::int64_t kFewestSamples = 64;
  std::vector<double> sums;
  Scratch scratch;
  for (const Measured& measured : measured_in(data)) {
    const std::int64_t wanted = kMostValues / element_count(measured.column->shape());
    const std::int64_t count = std::min(std::max(wanted, kFewestSamples), data.size());
    const std::size_t start = sums.size();
    sums.resize(start + measured.channels * kMoments);
    for (std::int64_t i = part.first(count); i < part.end(count); ++i) {
      const std::vector<double> own =
          moments_of(measured, data.selection()[i * data.size() / count], scratch);
      for (std::size_t m = 0; m < own.size(); ++m) sums[start + m] += own[m];
      part.progress("samples", i - part.first(count));
    }
  }
  return sums;
}

Descriptions with_moments(const ArrayDataset& data, std::span<const double> sums) {
  Descriptions result = data.descriptions();
  for (const Measured& measured : measured_in(data)) {
    Description& description =
        (measured.is_input ? result.inputs : result.targets)[measured.position];
    description.mean.clear();
    description.deviation.clear();
    for (std::size_t c = 0; c < measured.channels; ++c, sums = sums.subspan(kMoments)) {
      const double count = std::max(sums[0], 1.0);
      // Nor could a ReLU reach targets that are centred, so those are only divided.
      const bool is_centred =
          measured.is_input || data.columns().needs.outputs[measured.position].reach.low < 0;
      const double mean = is_centred ? sums[1] / count : 0;
      const double deviation = std::sqrt(std::max(sums[2] / count - mean * mean, 0.0));
      // Of a constant channel, only rounding is left.
      const bool varies = deviation > 1e-6 * std::abs(mean) && deviation > 1e-30;
      description.mean.push_back(static_cast<float>(mean));
      description.deviation.push_back(varies ? static_cast<float>(deviation) : 1);
    }
    spare_categories(description);
  }
  return result;
}

}  // namespace trainer
