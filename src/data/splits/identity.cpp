#include "data/splits/identity.h"

#include <sys/stat.h>

#include <algorithm>
#include <cmath>
#include <unordered_set>

#include "base/error.h"
#include "data/array_dataset.h"
#include "data/loader/loader.h"
#include "data/shapes.h"
#include "data/sources/digest.h"
#include "formats/byte_order.h"

namespace trainer {
namespace {

template <class Number>
std::uint64_t hash_in(Number number, std::uint64_t hash) {
  return stable_hash({reinterpret_cast<const char*>(&number), sizeof number}, hash);
}

bool is_large_image(const Column& column) {
  constexpr std::int64_t kManyValues = 1 << 22;
  return is_spatial(column.shape()) && element_count(column.shape()) > kManyValues;
}

/// The part that stands for a large image or volume: a few rows through its middle.
Shape excerpt_of(const Shape& size) {
  Shape excerpt(size.size(), 1);
  excerpt.end()[-2] = std::min<std::int64_t>(size.end()[-2], 64);
  excerpt.back() = size.back();
  return excerpt;
}

/// Bytes are the same sample when a copy stores them in a wider type.
std::string_view narrowest_bytes(Scratch& scratch) {
  const auto is_byte = [](float value) {
    return value >= 0 && value <= 255 && value == std::floor(value);
  };
  if (!scratch.sample.holds_bytes() &&
      std::ranges::all_of(scratch.sample.values<float>(), is_byte)) {
    std::ranges::transform(scratch.sample.values<float>(),
                           scratch.spare.make_bytes(scratch.sample.shape()).begin(),
                           [](float value) { return static_cast<std::uint8_t>(value); });
    scratch.advance();
  }
  return raw_bytes(scratch.sample.memory());
}

std::uint64_t digest_of_large_image(const Column& column, std::int64_t index, Scratch& scratch) {
  const Shape size = column.size_of(index, scratch), excerpt = excerpt_of(size);
  Shape origin;
  for (std::size_t axis = 0; axis < size.size(); ++axis) {
    origin.push_back((size[axis] - excerpt[axis]) / 2);
  }
  column.read_crop(index, origin, excerpt, scratch);
  if (!is_mostly_blank(narrowest_bytes(scratch))) return stable_hash(narrowest_bytes(scratch));
  std::uint64_t hash = 0;
  column.read_slabs(index, scratch, [&] { hash = stable_hash(narrowest_bytes(scratch), hash); });
  return hash;
}

std::uint64_t digest_of_values(const Column& column, std::int64_t index, Scratch& scratch) {
  if (is_large_image(column)) return digest_of_large_image(column, index, scratch);
  column.array().read(index, {}, scratch.sample);
  const Names& classes = column.entry().classes;
  if (column.entry().content != Content::labels || classes.empty()) {
    return stable_hash(narrowest_bytes(scratch));
  }
  // A class's number depends on which other classes there are.
  float label = 0;
  scratch.sample.to_floats(&label);
  return stable_hash(classes.at(static_cast<std::size_t>(label)));
}

/// The inputs, which stay the same when a sample is labelled anew. But a row of a few numbers is
/// only itself together with its targets.
std::vector<const Column*> telling_columns(const Columns& columns) {
  constexpr std::int64_t kFewValues = 32;
  std::vector<const Column*> telling;
  std::int64_t values = 0;
  for (const Column& input : columns.inputs) {
    telling.push_back(&input);
    values += input.entry().sizes_vary() ? kFewValues : element_count(input.shape());
    if (columns.pairing != Pairing::none) return telling;
  }
  for (const Column& target : columns.targets) {
    if (values < kFewValues) telling.push_back(&target);
  }
  return telling;
}

Identity identify(const std::vector<const Column*>& columns, std::int64_t index, Scratch& scratch) {
  Identity all;
  for (const Column* column : columns) {
    const std::optional<std::uint64_t> digest = column->array().digest(index);
    const Identity one = digest ? identity_of(*digest, column->array().file(index))
                                : Identity{digest_of_values(*column, index, scratch)};
    all.contents = column == columns[0] ? one.contents : hash_in(one.contents, all.contents);
    if (one.file != 0) all.file = hash_in(one.file, all.file);
  }
  if (all.file != 0) all.file = hash_in(all.contents, all.file);
  return all;
}

bool has_many_values(const Column& column, std::int64_t index) {
  constexpr std::size_t kManyValues = 32;
  Sample sample;
  if (!column.array().try_read(index, {}, sample)) return false;
  return sample.visit([](auto values) {
    std::unordered_set<float> different;
    return std::ranges::any_of(values, [&](float value) {
      if (!std::isnan(value)) different.insert(value);
      return different.size() == kManyValues;
    });
  });
}

/// Whether several different samples of the census are both known and detailed.
bool shares_detailed_samples(const std::vector<std::uint64_t>& known, const Census& others) {
  constexpr std::size_t kMostTried = 16;
  constexpr int kSeveral = 4;
  std::unordered_set<std::uint64_t> tried;
  int detailed = 0;
  for (std::size_t i = 0; i < others.positions.size() && tried.size() < kMostTried; ++i) {
    const std::uint64_t digest = others.identities[i].contents;
    if (!std::ranges::binary_search(known, digest) || !tried.insert(digest).second) continue;
    if (others.is_detailed && others.is_detailed(others.positions[i])) ++detailed;
    if (detailed == kSeveral) return true;
  }
  return false;
}

Census take_census(const Population& population, const Selection& selection, std::int64_t most) {
  const std::int64_t total = selection.size(), count = std::min(total, most);
  Census census{std::vector<std::int64_t>(count), std::vector<Identity>(count)};
  if (count < total) census.coverage = static_cast<double>(count) / static_cast<double>(total);
  census.is_detailed = [test = population.is_detailed, selection](std::int64_t position) {
    return test(selection[position]);
  };
  const Subset spread(total, count, SplitRule::random, 0, true);
  constexpr std::int64_t kAtOnce = 16;
  const auto look = [&](std::int64_t part, Scratch& scratch) {
    for (std::int64_t i = part * kAtOnce; i < std::min((part + 1) * kAtOnce, count); ++i) {
      census.positions[i] = spread[i];
      try {
        census.identities[i] = population.identify(selection[census.positions[i]], scratch);
      } catch (const InputError&) {
        // The step that meets this sample will report it.
      }
    }
  };
  scan((count + kAtOnce - 1) / kAtOnce, population.threads, look,
       [&](std::int64_t done) { population.progress(done * kAtOnce); });
  return census;
}

/// Good and Turing's estimate of the chance that a new sample equals one that occurs only once.
double chance_of_a_repeat(const std::vector<std::uint64_t>& known) {
  double pairs = 0;
  bool repeats = false;
  for (auto first = known.begin(); first != known.end();) {
    const auto end = std::upper_bound(first, known.end(), *first);
    pairs += end - first == 2 ? 1 : 0;
    repeats |= end - first > 1;
    first = end;
  }
  return repeats ? 2 * (pairs + 1) / static_cast<double>(known.size()) : 0;
}

}  // namespace

Identity identity_of(std::uint64_t digest, const Path& file) {
  struct stat status {};
  if (file.empty() || ::stat(file.c_str(), &status) != 0) return {digest};
  return {digest, hash_in(status.st_ino, hash_in(status.st_dev, digest))};
}

Population population_of(const ArrayDataset& data) {
  constexpr std::int64_t kMostValues = 1 << 26, kFewestSamples = 64, kMostSamples = 1 << 17;
  const auto kept = std::make_shared<const ArrayDataset>(data);
  const Columns& columns = kept->columns();
  const std::vector<const Column*> telling = telling_columns(columns);
  std::int64_t values = 1, most = kMostSamples;
  for (const Column* column : telling) {
    if (column->entry().sizes_vary()) {
      most = Population::kMostFiles;
    } else {
      values += element_count(is_large_image(*column) ? excerpt_of(without_last(column->shape()))
                                                      : column->shape());
    }
  }
  const auto name_of = [kept](std::int64_t index) {
    const Source& source = kept->columns().source;
    return source.name_of ? source.name_of(index) : kept->columns().inputs[0].subject(index);
  };
  // A periodic series repeats its windows.
  const auto is_detailed = [kept](std::int64_t index) {
    return !kept->columns().source.rows_of && has_many_values(kept->columns().inputs[0], index);
  };
  return {
      .source = &columns.source,
      .source_size = columns.size,
      .selection = data.selection(),
      .fingerprint = columns.fingerprint,
      .identify = [kept, telling](std::int64_t index,
                                  Scratch& scratch) { return identify(telling, index, scratch); },
      .is_detailed = is_detailed,
      .name_of = name_of,
      .most_identified = std::clamp(kMostValues / values, kFewestSamples, most),
      .threads = data.threads()};
}

Census Census::quick(const Population& population, const Selection& selection) {
  return take_census(population, selection, population.most_identified);
}

Census Census::whole(const Population& population, const Selection& selection) {
  return take_census(population, selection, selection.size());
}

std::vector<std::uint64_t> Census::digests() const {
  std::vector<std::uint64_t> all;
  for (const Identity& identity : identities) {
    if (identity.contents != 0) all.push_back(identity.contents);
  }
  std::ranges::sort(all);
  return all;
}

std::vector<std::int64_t> in_same_files(const Census& known, const Census& others) {
  std::unordered_set<std::uint64_t> files;
  for (const Identity& identity : known.identities) {
    if (identity.file != 0) files.insert(identity.file);
  }
  std::vector<std::int64_t> positions;
  for (std::size_t i = 0; i < others.positions.size(); ++i) {
    if (files.contains(others.identities[i].file)) positions.push_back(others.positions[i]);
  }
  return positions;
}

Copies::Copies(const std::vector<std::uint64_t>& known, double coverage, const Census& others) {
  if (known.empty()) return;
  are_detailed = shares_detailed_samples(known, others);
  if (known == others.digests()) {
    positions = others.positions;
    fraction = 1;
    return;
  }
  double of_unique_ones = 0;
  for (std::size_t i = 0; i < others.positions.size(); ++i) {
    const auto [first, end] =
        std::equal_range(known.begin(), known.end(), others.identities[i].contents);
    if (first != end) positions.push_back(others.positions[i]);
    of_unique_ones += end - first == 1 ? 1 : 0;
  }
  const auto count = static_cast<double>(others.positions.size());
  if (are_detailed) {
    fraction = std::min(static_cast<double>(positions.size()) / count / coverage, 1.0);
    return;
  }
  const double by_chance = count * chance_of_a_repeat(known);
  if (of_unique_ones <= 1.5 * by_chance + 3 * std::sqrt(by_chance)) positions.clear();
  if (!positions.empty()) fraction = std::min((of_unique_ones - by_chance) / count / coverage, 1.0);
}

}  // namespace trainer
