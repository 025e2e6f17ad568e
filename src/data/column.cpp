#include "data/column.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <map>

#include "base/error.h"
#include "data/gaps.h"
#include "data/shapes.h"

namespace trainer {
namespace {

std::uint64_t hash_values(Workbench& bench, std::uint64_t hash) {
  const std::span<float> values = bench.spare.make_floats(bench.sample.shape());
  bench.sample.to_floats(values.data());
  // The fingerprints in released checkpoints count a voxel that is NaN as 0.
  if (bench.sample.missing && bench.sample.shape().size() == 4) {
    fill_gaps(values, 0);
  }
  return stable_hash({reinterpret_cast<const char*>(values.data()), values.size_bytes()}, hash);
}

}  // namespace

void refuse_sample(const std::string& cause, const std::string& remedy) {
  const bool is_said = remedy.find("--skip-bad-samples") != std::string::npos;
  throw InputError(cause,
                   is_said ? remedy : remedy + " --skip-bad-samples leaves such samples out.");
}

Column::Column(const Path& path, const ArrayEntry& entry, ReadHint hint, Tolerance tolerance,
               std::uint64_t& hash)
    : path_(path),
      entry_(entry),
      array_(entry.open()),
      hint_(std::move(hint)),
      tolerance_(tolerance) {
  probe(hash);
}

void Column::probe(std::uint64_t& hash) {
  // The fingerprints in released checkpoints were made of 16 samples of each plain array.
  const std::int64_t total = entry_.shape[0];
  const std::int64_t count = std::min<std::int64_t>(entry_.sizes_vary() ? 12 : 16, total);
  constexpr std::size_t kMostDecodedValues = 1U << 26U;
  std::map<Shape, int> shapes;
  std::size_t decoded = 0;
  Workbench bench;
  Sample& sample = bench.sample;
  for (std::int64_t probe = 1; probe <= count && decoded < kMostDecodedValues; ++probe) {
    std::int64_t index = probe * total / count - 1;
    for (std::size_t left = tolerance_.incomplete.size();
         left > 0 && std::ranges::binary_search(tolerance_.incomplete, index); --left) {
      index = (index + 1) % total;
    }
    try {
      array_->read(index, hint_, sample);
    } catch (const InputError& error) {
      if (tolerance_.skips_bad_samples && (probe < count || !shapes.empty())) continue;
      refuse_sample(error.what(), error.remedy());
    }
    if (entry_.sizes_vary()) decoded += sample.size();
    ++shapes[sample.shape()];
    hash = hash_values(bench, hash);
    probes_.all_bytes &= sample.holds_bytes();
    probes_.any_bytes |= sample.holds_bytes();
    probes_.has_gaps |= sample.missing || tolerance_.missing_value;
    mark_gaps(bench, entry_.content, tolerance_.missing_value);
    std::as_const(sample).visit([&](auto values) { probes_.take_in(values); });
  }
  probes_.usual_shape =
      std::ranges::max_element(shapes, {}, [](const auto& seen) { return seen.second; })->first;
  probes_.shapes_differ = shapes.size() > 1;
}

void Column::fit(Shape size, Filter filter, const CacheSettings& cache) {
  size_ = std::move(size);
  filter_ = filter;
  if (!entry_.sizes_vary() || cache.bytes == 0) return;
  std::error_code unknown;
  const std::string identity = fmt::format(
      "{} {} {} {} {} {} {} {} missing: {}", std::filesystem::canonical(path_, unknown).string(),
      entry_.name, array_->file(0).string(), static_cast<int>(entry_.content),
      to_string(hint_.least_size), hint_.channels, to_string(size_), static_cast<int>(filter),
      tolerance_.missing_value ? fmt::to_string(*tolerance_.missing_value) : "as tagged");
  cache_ = std::make_shared<SampleCache>(cache, identity, entry_.shape[0]);
}

Shape Column::shape() const {
  const Shape& usual = probes_.usual_shape;
  return size_.empty() ? usual : with_last(filled_from(size_, usual), usual.back());
}

void Column::read(std::int64_t index, Workbench& bench) const {
  // Taken before the file is read, so that a change in between is noticed the next time.
  const std::optional<std::uint64_t> stamp = cache_ ? array_->stamp(index) : std::nullopt;
  if (stamp && cache_->find(index, *stamp, bench)) return;
  decode(index, bench);
  if (stamp) cache_->keep(index, *stamp, bench);
}

void Column::decode(std::int64_t index, Workbench& bench) const {
  try {
    array_->read(index, hint_, bench.sample);
  } catch (const InputError& error) {
    refuse_sample(error.what(), error.remedy());
  }
  const Shape& usual = probes_.usual_shape;
  const Shape& shape = bench.sample.shape();
  if (!entry_.sizes_vary()) {
    bench.sample.reshape(usual);
  } else if (shape.size() != usual.size() || shape.back() != usual.back()) {
    refuse_sample(fmt::format("{} has the shape {}, but others have {}.", subject(index),
                              to_string(shape), to_string(usual)),
                  "Give all of them the same axes and channels.");
  }
  const bool is_measurement =
      entry_.content == Content::images || entry_.content == Content::numbers;
  if (is_measurement && probes_.all_bytes && !bench.sample.holds_bytes()) {
    refuse_sample(subject(index) + " has values of more than 8 bits, unlike the others.",
                  "Save all of them with the same depth, or they will not be on one scale.");
  }
  if (const auto stray = mark_gaps(bench, entry_.content, tolerance_.missing_value)) {
    refuse_sample(fmt::format("{} holds the value {}.", subject(index), *stray),
                  fmt::format("If that means 'no data', pass --missing-value {}.",
                              std::isnan(*stray) ? NAN : *stray));
  }
  if (!is_spatial(usual)) return;
  bench.stored_size.assign(shape.begin(), shape.end() - 1);
  if (!size_.empty()) resize(bench, filled_from(size_, bench.stored_size), filter_);
}

std::string Column::subject(std::int64_t index) const {
  if (const Path file = array_->file(index); !file.empty()) return file.string();
  return fmt::format("{}: sample {} of {}", path_.string(), index, in_quotes(entry_.name));
}

std::optional<std::string> Column::take_note() const {
  return cache_ ? cache_->take_note() : std::nullopt;
}

}  // namespace trainer
