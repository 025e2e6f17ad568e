#include "data/splits/selection.h"

#include <fmt/format.h>

#include <algorithm>
#include <bit>
#include <cmath>
#include <unordered_map>

#include "base/error.h"
#include "data/sources/named_splits.h"

namespace trainer {
namespace {

/// As in scikit-learn's GroupKFold, the largest group that is left goes to the smallest fold.
std::unordered_map<std::int32_t, std::int64_t> folds_of_groups(
    const std::vector<std::int32_t>& groups, std::int64_t count) {
  std::unordered_map<std::int32_t, std::int64_t> sizes, folds;
  std::vector<std::int32_t> order;
  for (const std::int32_t group : groups) {
    if (sizes[group]++ == 0) order.push_back(group);
  }
  std::ranges::stable_sort(order, std::greater{}, [&](std::int32_t group) { return sizes[group]; });
  std::vector<std::int64_t> filled(count);
  for (const std::int32_t group : order) {
    const auto smallest = std::ranges::min_element(filled);
    *smallest += sizes[group];
    folds[group] = smallest - filled.begin();
  }
  return folds;
}

}  // namespace

std::vector<std::int32_t> groups_of(const Source& source, const std::string& name,
                                    std::int64_t last) {
  if (!source.groups.empty()) return source.groups;
  const std::vector<ArrayEntry> arrays = arrays_for(source, Purpose::training);
  const auto entry = std::ranges::find_if(arrays, [&](const ArrayEntry& candidate) {
    return candidate.name == name || name_within_part(candidate.name) == name;
  });
  if (entry == arrays.end() || entry->sizes_vary() || entry->shape[0] <= last ||
      element_count(entry->shape) != entry->shape[0]) {
    throw InputError(
        fmt::format("{} has nothing named {} with one value for each sample.", source.path.string(),
                    in_quotes(name)),
        "Give --split-by the column, or the array of numbers, that says whose sample it is.");
  }
  std::vector<float> values(entry->shape[0]);
  entry->open()->read_floats(0, entry->shape[0], values.data());
  constexpr float kLargestExact = 1 << 24;
  if (std::ranges::any_of(values, [](float value) { return std::abs(value) >= kLargestExact; })) {
    throw InputError(
        fmt::format("{} in {} has numbers of 16,777,216 or more, too large to tell apart.",
                    in_quotes(entry->name), source.path.string()),
        "Number the groups from 0: numpy.unique(ids, return_inverse=True)[1].");
  }
  std::vector<std::int32_t> groups(values.size());
  std::ranges::transform(values, groups.begin(),
                         [](float value) { return std::bit_cast<std::int32_t>(value); });
  return groups;
}

std::vector<bool> with_overlapping_windows(const Source& source, const std::vector<bool>& flags) {
  std::vector<bool> all = flags;
  if (!source.rows_of) return all;
  std::int64_t last_row = -1, first_row = INT64_MAX;
  for (std::int64_t up = 0, down = std::ssize(flags) - 1; down >= 0; ++up, --down) {
    const RowSpan rising = source.rows_of(up), falling = source.rows_of(down);
    if (flags[up]) last_row = rising.last;
    if (flags[down]) first_row = falling.first;
    if (rising.first <= last_row) all[up] = true;
    if (falling.last >= first_row) all[down] = true;
  }
  return all;
}

Division Division::draw(Selection all, const Source& source, const Selection::Split& split) {
  Selection rest = all.hold_out(source, split);
  return {std::move(all), std::move(rest)};
}

Division Division::of(const Selection& all, const Source& source,
                      const std::vector<bool>& is_held_out) {
  const std::vector<bool> is_touched = with_overlapping_windows(source, is_held_out);
  return {all.where([&](std::int64_t index) { return !is_touched[index]; }),
          all.where([&](std::int64_t index) { return is_held_out[index]; })};
}

Selection::Selection(std::vector<std::int32_t> members)
    : subset_(Subset::all(std::ssize(members))),
      size_(std::ssize(members)),
      members_(std::make_shared<const std::vector<std::int32_t>>(std::move(members))) {}

Selection Selection::where(const std::function<bool(std::int64_t)>& test) const {
  std::vector<std::int32_t> members;
  for (std::int64_t position = 0; position < size_; ++position) {
    const std::int64_t index = (*this)[position];
    if (test(index)) members.push_back(static_cast<std::int32_t>(index));
  }
  return Selection(std::move(members));
}

Selection Selection::without(const std::vector<std::int64_t>& positions) const {
  if (positions.empty()) return *this;
  std::int64_t position = 0;
  return where([&](std::int64_t) { return !std::ranges::binary_search(positions, position++); });
}

Selection Selection::hold_out(const Source& source, const Split& split) {
  if (split.fold.count > 0) return hold_out_fold(source, split);
  if (!split.by.empty()) return hold_out_groups(source, split);
  if (!source.series_starts.empty()) return hold_out_ends(source, split);
  const std::int64_t total = size_;
  const auto require_both_sides = [&] {
    if (size_ > 0 && size_ < total) return;
    throw InputError(fmt::format("a validation split of {} leaves one side of {} empty: it has {}.",
                                 split.fraction, source.path.string(), counted(total, "sample")),
                     "Change --validation-split, or leave it out.");
  };
  // As Keras rounds it.
  size_ = static_cast<std::int64_t>(std::floor(static_cast<double>(total) * (1 - split.fraction)));
  require_both_sides();
  const SplitRule rule = source.rows_of ? SplitRule::last : split.rule;
  Selection rest = *this;
  rest.size_ = total - size_;
  rest.subset_ = {total, rest.size_, rule, split.seed, true};
  subset_ = {total, rest.size_, rule, split.seed, false};
  if (source.rows_of) {
    const std::int64_t boundary = source.rows_of(rest[0]).first;
    while (size_ > 0 && source.rows_of((*this)[size_ - 1]).last >= boundary) --size_;
    require_both_sides();
  }
  return rest;
}

/// The end of each series.
Selection Selection::hold_out_ends(const Source& source, const Split& split) {
  std::vector<std::int32_t> kept, rest;
  for (std::int64_t first = 0, end = 0; first < size_; first = end) {
    const auto next = std::ranges::upper_bound(source.series_starts, (*this)[first]);
    while (end < size_ && (next == source.series_starts.end() || (*this)[end] < *next)) ++end;
    const auto early = static_cast<double>(end - first) * (1 - split.fraction);
    const std::int64_t cut = std::min(first + static_cast<std::int64_t>(early), end - 1);
    const std::int64_t boundary = source.rows_of((*this)[cut]).first;
    for (std::int64_t position = first; position < end; ++position) {
      const auto index = static_cast<std::int32_t>((*this)[position]);
      if (position >= cut) rest.push_back(index);
      if (position < cut && source.rows_of(index).last < boundary) kept.push_back(index);
    }
  }
  if (kept.empty()) {
    throw InputError(
        fmt::format("the series of {} are too short to train on their beginnings and "
                    "validate on their ends.",
                    source.path.string()),
        "Lower --window, or hold out whole series by naming their column in --split-by.");
  }
  *this = Selection(std::move(kept));
  return Selection(std::move(rest));
}

Selection Selection::hold_out_groups(const Source& source, const Split& split) {
  const std::vector<std::int32_t> groups = groups_of(source, split.by, (*this)[size_ - 1]);
  std::unordered_map<std::int32_t, std::size_t> numbers;  // In the order of their first samples.
  std::vector<std::int64_t> sizes;
  for (std::int64_t position = 0; position < size_; ++position) {
    const auto [number, is_new] = numbers.emplace(groups[(*this)[position]], sizes.size());
    if (is_new) sizes.push_back(0);
    ++sizes[number->second];
  }
  const std::int64_t count = std::ssize(sizes);
  if (count < 2) {
    throw InputError(fmt::format("all samples of {} have the same {}, so it cannot split them.",
                                 source.path.string(), in_quotes(split.by)),
                     "Choose another --split-by, or leave it out.");
  }
  // Whole groups, for as long as each brings the fraction nearer to the one asked for.
  const SampleOrder order = split.rule == SplitRule::random
                                ? SampleOrder::shuffled(count, split.seed, -1)
                                : SampleOrder::sequential();
  std::vector<bool> is_held_out(count);
  double missing = split.fraction * static_cast<double>(size_);
  for (std::int64_t place = count - 1; place > 0; --place) {
    const auto size = static_cast<double>(sizes[order[place]]);
    if (place < count - 1 && size > 2 * missing) break;
    is_held_out[order[place]] = true;
    missing -= size;
  }
  const auto is_rest = [&](std::int64_t index) -> bool {
    return is_held_out[numbers[groups[index]]];
  };
  Selection rest = where(is_rest);
  *this = where(std::not_fn(is_rest));
  return rest;
}

Selection Selection::hold_out_fold(const Source& source, const Split& split) {
  if (source.rows_of && split.by.empty()) {
    throw InputError("with --fold, a forecast would train on what comes after its validation.",
                     "Make folds of whole series with --split-by, or use --validation-split.");
  }
  std::vector<std::int32_t> groups;
  if (!split.by.empty()) {
    const std::vector<std::int32_t> all = groups_of(source, split.by, (*this)[size_ - 1]);
    for (std::int64_t position = 0; position < size_; ++position) {
      groups.push_back(all[(*this)[position]]);
    }
  }
  const std::unordered_map<std::int32_t, std::int64_t> folds =
      folds_of_groups(groups, split.fold.count);
  const std::int64_t parts = groups.empty() ? size_ : std::ssize(folds);
  if (parts < split.fold.count) {
    throw InputError(
        fmt::format("{} has {}, which is too few for {} folds.", source.path.string(),
                    counted(parts, groups.empty() ? "sample" : "group"), split.fold.count),
        "Ask for fewer folds.");
  }
  std::vector<std::int32_t> kept, rest;
  for (std::int64_t position = 0; position < size_; ++position) {
    const std::int64_t fold = groups.empty()
                                  ? fold_of(position, size_, split.fold.count, split.rule)
                                  : folds.at(groups[position]);
    (fold == split.fold.number ? rest : kept)
        .push_back(static_cast<std::int32_t>((*this)[position]));
  }
  *this = Selection(std::move(kept));
  return Selection(std::move(rest));
}

}  // namespace trainer
