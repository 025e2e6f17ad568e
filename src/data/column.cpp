#include "data/column.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <map>
#include <type_traits>

#include "base/error.h"
#include "data/cache/large_samples.h"
#include "data/cache/memo.h"
#include "data/depths.h"
#include "data/gaps.h"
#include "data/shapes.h"
#include "formats/byte_order.h"

namespace trainer {
namespace {

/// A memo of probing starts with this, and goes on with the usual shape.
struct ProbeMemo {
  ProbeFindings findings;
  std::uint64_t hash;  ///< The data's fingerprint so far.
};
static_assert(std::is_trivially_copyable_v<ProbeMemo>);

std::uint64_t hash_values(const Sample& sample, std::uint64_t hash) {
  constexpr std::size_t kAtOnce = 1U << 16U;
  std::vector<float> piece;
  for (std::size_t first = 0; first < sample.size(); first += kAtOnce) {
    sample.visit([&](auto values) {
      const auto part = values.subspan(first, std::min(kAtOnce, values.size() - first));
      piece.assign(part.begin(), part.end());
    });
    // The fingerprints in released checkpoints count a voxel that is NaN as 0.
    if (sample.missing && sample.shape().size() == 4) fill_gaps(piece, 0);
    hash = stable_hash(raw_bytes(piece), hash);
  }
  return hash;
}

}  // namespace

void refuse_sample(const std::string& cause, const std::string& remedy) {
  // Where a setting is missing, every sample would be left out.
  const bool has_flag = remedy.find("--") != std::string::npos;
  throw InputError(cause,
                   has_flag ? remedy : remedy + " --skip-bad-samples leaves such samples out.");
}

Column::Column(const Path& path, const ArrayEntry& entry, ReadHint hint, Tolerance tolerance,
               CacheSettings cache, int threads, std::uint64_t& hash)
    : path_(path),
      entry_(entry),
      array_(entry.open()),
      hint_(std::move(hint)),
      tolerance_(tolerance),
      cache_settings_(std::move(cache)),
      threads_(threads) {
  if (entry.marks_gaps) tolerance_.missing_value.reset();
  probe_or_recall(hash);
}

std::string Column::identity() const {
  std::error_code unknown;
  return fmt::format(
      "{} {} {} {} {} {} {} {} missing: {} {} {} {}",
      std::filesystem::canonical(path_, unknown).string(), entry_.name, array_->file(0).string(),
      static_cast<int>(entry_.content), to_string(hint_.least_size), hint_.channels,
      to_string(size_), static_cast<int>(filter_),
      tolerance_.missing_value ? fmt::to_string(*tolerance_.missing_value) : "as tagged",
      entry_.reading, to_string(hint_.pages.wanted), static_cast<int>(hint_.pages.stated));
}

std::vector<std::int64_t> Column::samples_to_probe() const {
  // The fingerprints in released checkpoints were made of 16 samples of each plain array.
  const std::int64_t total = entry_.shape[0];
  const std::int64_t count = std::min<std::int64_t>(entry_.sizes_vary() ? 12 : 16, total);
  std::vector<std::int64_t> indices;
  for (std::int64_t probe = 1; probe <= count; ++probe) {
    std::int64_t index = probe * total / count - 1;
    for (std::size_t left = tolerance_.incomplete.size();
         left > 0 && std::ranges::binary_search(tolerance_.incomplete, index); --left) {
      index = (index + 1) % total;
    }
    indices.push_back(index);
  }
  return indices;
}

void Column::probe_or_recall(std::uint64_t& hash) {
  bool may_remember = entry_.sizes_vary() || element_count(entry_.shape) >= kValuesWorthRemembering;
  // A version with other fields asks another question.
  std::string question =
      fmt::format("probes of {} bytes: {} {} {} {}", sizeof(ProbeMemo), identity(),
                  to_string(entry_.shape), hash, tolerance_.skips_bad_samples);
  for (const std::int64_t index : samples_to_probe()) {
    const std::optional<std::uint64_t> stamp = may_remember ? array_->stamp(index) : std::nullopt;
    may_remember = stamp.has_value();
    question += fmt::format(" {}:{}", index, stamp.value_or(0));
  }
  if (const auto known = may_remember ? recall_memo(cache_settings_, question) : std::nullopt) {
    const ProbeMemo memo = from_raw_bytes<ProbeMemo>(*known).at(0);
    probes_ = {memo.findings, from_raw_bytes<std::int64_t>(known->substr(sizeof memo))};
    hash = memo.hash;
    was_remembered_ = true;
  } else if (probe(hash) >= kValuesWorthRemembering && may_remember) {
    const std::array memo{ProbeMemo{probes_, hash}};
    keep_memo(cache_settings_, question,
              std::string(raw_bytes(memo)).append(raw_bytes(probes_.usual_shape)));
  }
}

std::int64_t Column::probe(std::uint64_t& hash) {
  constexpr std::int64_t kMostDecodedValues = 1 << 26;
  const std::vector<std::int64_t> indices = samples_to_probe();
  std::map<Shape, int> shapes;
  std::int64_t decoded = 0;
  for (const std::int64_t& index : indices) {
    if (entry_.sizes_vary() && decoded >= kMostDecodedValues) break;
    Scratch scratch;
    Sample& sample = scratch.sample;
    try {
      array_->read(index, hint_, sample);
    } catch (const InputError& error) {
      if (tolerance_.skips_bad_samples && (&index != &indices.back() || !shapes.empty())) continue;
      refuse_sample(error.what(), error.remedy());
    }
    decoded += std::ssize(sample);
    if (sample.memory().size() > probes_.largest.bytes) {
      probes_.largest = {index, sample.memory().size()};
    }
    ++shapes[sample.shape()];
    hash = hash_values(sample, hash);
    probes_.all_bytes &= sample.holds_bytes();
    probes_.any_bytes |= sample.holds_bytes();
    probes_.has_gaps |= sample.missing || tolerance_.missing_value;
    mark_gaps(scratch, entry_.content, tolerance_.missing_value);
    std::as_const(sample).visit([&](auto values) { probes_.take_in(values); });
  }
  probes_.usual_shape =
      std::ranges::max_element(shapes, {}, [](const auto& seen) { return seen.second; })->first;
  probes_.shapes_differ = shapes.size() > 1;
  return decoded;
}

void Column::fit(Shape size, Filter filter, Framing framing) {
  framing_ = framing;
  if (framing.way != Framing::Way::stretch) {
    entry_.reading +=
        fmt::format(" framed {} {}", static_cast<int>(framing.way), framing.fill_value);
  }
  size_ = std::move(size);
  filter_ = filter;
  if (entry_.sizes_vary() && cache_settings_.bytes != 0) {
    cache_ = std::make_shared<SampleCache>(cache_settings_, identity(), entry_.shape[0]);
  }
  prepare_for_large_samples();
}

Shape Column::shape() const {
  const Shape& usual = probes_.usual_shape;
  return size_.empty() ? usual : with_last(filled_from(size_, usual), usual.back());
}

void Column::read(std::int64_t index, Scratch& scratch) const {
  if (large_ && !reads_in_place_ && decoding_bytes_ > kDecodingBytesPerThread) {
    read_patch(index, Patch::all_of, scratch);
    return;
  }
  // Taken before the file is read, so that a change in between is noticed the next time.
  const std::optional<std::uint64_t> stamp = cache_ ? array_->stamp(index) : std::nullopt;
  if (stamp && cache_->find(index, *stamp, scratch)) return;
  decode(index, scratch);
  if (stamp) cache_->keep(index, *stamp, scratch);
}

void Column::decode(std::int64_t index, Scratch& scratch, const Patch* patch) const {
  try {
    if (!patch) {
      array_->read(index, hint_, scratch.sample);
    } else if (!array_->read_patch(index, *patch, scratch.sample)) {
      Sample whole;  // Of a shard that is stored otherwise than the first.
      array_->read(index, hint_, whole);
      cut_patch(whole, *patch, scratch.sample);
    }
  } catch (const InputError& error) {
    refuse_sample(error.what(), error.remedy());
  }
  const Shape& usual = probes_.usual_shape;
  const Shape& shape = scratch.sample.shape();
  if (!entry_.sizes_vary()) {
    scratch.sample.reshape(patch ? with_last(patch->size, usual.back()) : usual);
  } else if (shape.size() != usual.size() || shape.back() != usual.back()) {
    refuse_sample(fmt::format("{} has the shape {}, but others have {}.", subject(index),
                              to_string(shape), to_string(usual)),
                  "Give all of them the same axes and channels.");
  }
  const bool is_measurement =
      entry_.content == Content::images || entry_.content == Content::numbers;
  if (is_measurement && probes_.all_bytes && !scratch.sample.holds_bytes()) {
    refuse_sample(subject(index) + " has values of more than 8 bits, unlike the others.",
                  "Save all of them with the same depth, or they will not be on one scale.");
  }
  if (entry_.content == Content::images && !probes_.any_bytes && scratch.sample.holds_bytes() &&
      are_on_other_scales(largest_value(scratch.sample), probes_.most)) {
    refuse_sample(subject(index) + " has values of only 8 bits, unlike the others.",
                  "Save all of them with the same depth, or they will not be on one scale.");
  }
  if (const auto stray = mark_gaps(scratch, entry_.content, tolerance_.missing_value)) {
    refuse_sample(fmt::format("{} holds the value {}.", subject(index), *stray),
                  fmt::format("If that means 'no data', pass --missing-value {}. Else "
                              "--skip-bad-samples leaves such samples out.",
                              std::isnan(*stray) ? NAN : *stray));
  }
  if (!is_spatial(usual)) return;
  scratch.stored_size = patch ? patch->whole : without_last(shape);
  if (size_.empty()) return;
  const Shape size = filled_from(size_, scratch.stored_size);
  framing_.apply(scratch, size);
  resize(scratch, size, filter_);
}

std::string Column::subject(std::int64_t index) const {
  if (const Path file = array_->file(index); !file.empty()) return file.string();
  return fmt::format("{}: sample {} of {}", path_.string(), index, in_quotes(entry_.name));
}

std::optional<std::string> Column::take_note() const {
  return cache_ ? cache_->take_note() : std::nullopt;
}

}  // namespace trainer
