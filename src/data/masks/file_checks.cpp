#include <fmt/format.h>

#include <algorithm>

#include "base/error.h"
#include "data/depths.h"
#include "data/masks/class_masks.h"
#include "data/shapes.h"
#include "data/sources/spread.h"
#include "data/survey.h"

namespace trainer {
namespace {

/// Calls `check` for this rank's part of up to `most` samples.
void check_some(const ArrayDataset& data, const Part& part, std::int64_t most,
                const std::function<void(std::int64_t index)>& check) {
  const std::vector<std::int64_t> samples = spread_over(data.selection().size(), most);
  for (std::int64_t i = part.first(std::ssize(samples)); i < part.end(std::ssize(samples)); ++i) {
    try {
      check(data.selection()[samples[i]]);
    } catch (const InputError& error) {
      refuse_sample(error.what(), error.remedy());
    }
    part.progress("files", i);
  }
}

void require_one_depth(const Column& column) {
  const Probes& probes = column.probes();
  if (!probes.any_bytes || probes.all_bytes || !is_spatial(probes.usual_shape)) return;
  struct Brightest {
    float value = 0;
    std::int64_t index = 0;
  } of_bytes, of_others;
  Sample sample;
  const std::int64_t total = column.entry().shape[0], count = std::min<std::int64_t>(total, 12);
  for (std::int64_t probe = 1; probe <= count; ++probe) {
    const std::int64_t index = probe * total / count - 1;
    if (!column.array().try_read(index, column.hint(), sample)) continue;
    Brightest& brightest = sample.holds_bytes() ? of_bytes : of_others;
    if (const float most = largest_value(sample); most > brightest.value) brightest = {most, index};
  }
  if (!are_on_other_scales(of_bytes.value, of_others.value)) return;
  throw InputError(
      fmt::format("{} has 8 bits, but {} has more, with values up to {:g}.",
                  column.subject(of_bytes.index), column.subject(of_others.index), of_others.value),
      "Save all of them with the same depth, or they will not be on one scale.");
}

/// Where most masks are bad, the mistake is in the job, and skipping them would drop a class.
void require_most_to_fit(const ArrayDataset& data, const Array& masks, const ReadHint& hint) {
  constexpr std::int64_t kLookedAt = 16;
  const std::vector<std::int64_t> samples = spread_over(data.selection().size(), kLookedAt);
  Sample mask;
  std::size_t bad = 0;
  for (const std::int64_t sample : samples) {
    try {
      masks.read(data.selection()[sample], hint, mask);
    } catch (const InputError&) {
      if (2 * ++bad > samples.size()) throw;
    }
  }
}

void check_mask_values(const ArrayDataset& data, std::size_t k, const Part& part) {
  constexpr std::int64_t kMostValues = 1 << 25, kMostMasks = 2048;
  const Columns& columns = data.columns();
  const Column& column = columns.targets[k];
  const ArrayEntry& entry = column.entry();
  const std::int64_t values = element_count(column.probes().usual_shape);
  if (values > kMostValues / 8) return;  // The probes have seen as many.
  // A plain array is read without this check, which only adds the remedy.
  const std::unique_ptr<Array> masks =
      entry.sizes_vary() || !entry.labels.empty()
          ? entry.open()
          : as_classes(entry, {columns.needs.outputs[k], entry}, {}, data.path(), columns.needs)
                .open();
  if (columns.needs.skip_bad_samples) return require_most_to_fit(data, *masks, column.hint());
  Sample mask;
  check_some(data, part, std::min(kMostValues / values, kMostMasks),
             [&](std::int64_t index) { masks->read(index, column.hint(), mask); });
}

void require_an_object(const ArrayDataset& data, std::size_t k, const Part& part) {
  const Column& column = data.columns().targets[k];
  const auto ignored =
      static_cast<float>(data.columns().needs.targets[k].ignored_class.value_or(0));
  const auto is_object = [&](float value) { return value > 0 && value != ignored; };
  if (is_object(column.probes().most)) return;
  Scratch scratch;
  const Sample& mask = scratch.sample;
  bool is_found = false;
  const auto look = [&] {
    const auto is_labelled = [&](float value) { return is_object(value) && value != mask.missing; };
    is_found |= mask.visit([&](auto values) { return std::ranges::any_of(values, is_labelled); });
  };
  for (std::int64_t sample = 0; sample < data.selection().size(); ++sample) {
    try {
      // A small object may vanish as it is resized. Otherwise the cache saves decoding.
      if (column.fitted_size().empty()) {
        column.read_slabs(data.selection()[sample], scratch, look);
      } else {
        column.array().read(data.selection()[sample], column.hint(), scratch.sample);
        look();
      }
    } catch (const InputError& error) {
      if (data.columns().needs.skip_bad_samples) continue;
      refuse_sample(error.what(), error.remedy());
    }
    if (is_found) return;
    part.progress("masks", sample);
  }
  throw InputError(
      fmt::format("every mask in {} of {} is empty, so there is nothing to learn.",
                  in_quotes(column.entry().name), data.path().string()),
      "Check how the masks were exported, and that their object is not the value that --labels or "
      "the loss ignores.");
}

}  // namespace

void check_files(const ArrayDataset& data, const Part& part) {
  constexpr std::int64_t kMostHeaders = 10'000;
  const Columns& columns = data.columns();
  for (const Column* column : columns.all()) {
    if (column->entry().content != Content::masks) require_one_depth(*column);
    // Under --skip-bad-samples, every sample is read anyway.
    if (columns.needs.skip_bad_samples || !column->entry().sizes_vary()) continue;
    check_some(data, part, kMostHeaders,
               [&](std::int64_t index) { column->array().check_headers(index); });
  }
  for (std::size_t k = 0; k < columns.targets.size() && columns.pairing == Pairing::none; ++k) {
    const Description& description = data.descriptions().targets[k];
    if (!description.has_classes() || !is_spatial(columns.needs.targets[k].output_shape)) continue;
    if (description.scale == 1) check_mask_values(data, k, part);
    if (data.is_training()) require_an_object(data, k, part);
  }
}

}  // namespace trainer
