#include "data/splits/carried_split.h"

#include <fmt/format.h>

#include <algorithm>
#include <unordered_map>

#include "base/error.h"

namespace trainer {
namespace {

/// What earlier runs did with a sample. The later ones outrank the earlier.
enum class Past : char { unseen, held_out, trained };

class PastOfSamples {
 public:
  PastOfSamples(const Population& data, const Division& drawn, const Path& model)
      : data_(data), drawn_(drawn), model_(model), pasts_(data.source_size) {}

  /// False if it has nothing to do with this data.
  bool add(const Exposure& exposure) {
    if (exposure.is_of(data_)) {
      for (std::int64_t index = 0; index < data_.source_size; ++index) {
        const bool is_held_out = !exposure.is_held_out.empty() && exposure.is_held_out[index];
        raise(index, is_held_out ? Past::held_out : Past::trained);
      }
      return true;
    }
    if (!is_related(exposure)) return false;
    add_by_digests(exposure);
    return true;
  }

  /// A window or a group is trained on if any part of it is.
  void spread(const std::string& split_by) {
    std::vector<bool> is_trained(pasts_.size());
    for (std::size_t i = 0; i < pasts_.size(); ++i) is_trained[i] = pasts_[i] == Past::trained;
    is_trained = with_overlapping_windows(*data_.source, is_trained);
    for (std::size_t i = 0; i < pasts_.size(); ++i) {
      if (is_trained[i] && pasts_[i] == Past::unseen) pasts_[i] = Past::trained;
    }
    if (split_by.empty()) return;
    const std::vector<std::int32_t> groups =
        groups_of(*data_.source, split_by, data_.source_size - 1);
    std::unordered_map<std::int32_t, Past> of_group;
    for (std::size_t i = 0; i < pasts_.size(); ++i) {
      of_group[groups[i]] = std::max(of_group[groups[i]], pasts_[i]);
    }
    for (std::size_t i = 0; i < pasts_.size(); ++i) pasts_[i] = of_group[groups[i]];
  }

  Selection with(Past past, const Selection& among) const {
    return among.where([&](std::int64_t index) { return pasts_[index] == past; });
  }

 private:
  void raise(std::int64_t index, Past past) { pasts_[index] = std::max(pasts_[index], past); }

  bool is_related(const Exposure& exposure) {
    const bool is_same_place = exposure.place == place_of(data_.source->path);
    if (exposure.coverage == 0 && is_same_place) {
      throw InputError(
          fmt::format("{0} has trained on {1}, which has changed since, and does not say on which "
                      "of its samples. So a split would validate on some of them.",
                      model_.string(), data_.source->path.string()),
          "Pass other samples as --validation, or do without: --validation-split 0. If all of "
          "these are new, give their file or folder a new name.");
    }
    if (exposure.coverage == 0) return false;
    if (exposure.coverage == 1 && is_same_place) return true;
    if (!validation_) validation_ = Census::quick(data_, drawn_.validation);
    constexpr double kStrayCopies = 0.01;
    const Copies copies(exposure.trained, exposure.coverage, validation_.value());
    return copies.fraction > (exposure.coverage == 1 ? 0 : kStrayCopies);
  }

  /// Equal samples cannot be told apart, so as many count as trained on as then were.
  void add_by_digests(const Exposure& exposure) {
    if (!everything_) everything_ = Census::whole(data_, data_.selection);
    const Census& census = everything_.value();
    const auto count_in = [](const std::vector<std::uint64_t>& sorted, std::uint64_t digest) {
      const auto [first, end] = std::equal_range(sorted.begin(), sorted.end(), digest);
      return end - first;
    };
    std::unordered_map<std::uint64_t, std::int64_t> met;
    for (std::int64_t position = 0; position < data_.selection.size(); ++position) {
      const std::uint64_t digest = census.identities[position].contents;
      const std::int64_t trained = count_in(exposure.trained, digest);
      const std::int64_t known = trained + count_in(exposure.held_out, digest);
      const std::int64_t before = known > 0 ? met[digest]++ : 0;
      Past past = before < trained ? Past::trained : Past::held_out;
      // Of large data only some digests are kept, so any sample without one may be trained on.
      if (before >= known) {
        past = trained == 1 || exposure.coverage < 1 ? Past::trained : Past::unseen;
      }
      raise(data_.selection[position], past);
    }
  }

  const Population& data_;
  const Division& drawn_;
  const Path& model_;
  std::vector<Past> pasts_;
  std::optional<Census> validation_, everything_;
};

/// Nothing where there are too few samples or groups for two sides.
std::optional<Selection> part_of_samples(const Selection& samples, const Source& source,
                                         const Selection::Split& split) {
  if (samples.size() < 2) return std::nullopt;
  try {
    return Division::draw(samples, source, split).validation;
  } catch (const InputError&) {
    return std::nullopt;
  }
}

std::vector<Selection> sides_to_hold_out(const Population& data, const Division& drawn,
                                         const Selection::Split& split, const PastOfSamples& pasts,
                                         double earlier_fraction) {
  const Source& source = *data.source;
  // A forecast is validated on the end, whatever was held out before.
  if (source.rows_of && split.by.empty()) {
    return {pasts.with(Past::held_out, drawn.validation),
            pasts.with(Past::unseen, drawn.validation)};
  }
  Selection old = pasts.with(Past::held_out, data.selection);
  if (split.fraction < earlier_fraction) {
    Selection::Split smaller = split;
    smaller.fraction /= earlier_fraction;
    old = part_of_samples(old, source, smaller).value_or(old);
  }
  const Selection unseen = pasts.with(Past::unseen, data.selection);
  return {old, part_of_samples(unseen, source, split).value_or(old.size() > 0 ? old : unseen)};
}

}  // namespace

std::optional<std::vector<bool>> carry_split(const Population& data, const Division& drawn,
                                             const Selection::Split& split,
                                             const Exposures& earlier, const Path& model) {
  PastOfSamples pasts(data, drawn, model);
  std::optional<double> fraction;
  for (const Exposure& exposure : earlier) {
    if (pasts.add(exposure)) fraction = exposure.fraction;
  }
  if (!fraction) return std::nullopt;
  pasts.spread(split.by);
  if (pasts.with(Past::trained, drawn.validation).size() == 0) return std::nullopt;

  std::vector<bool> is_held_out(data.source_size);
  for (const Selection& side : sides_to_hold_out(data, drawn, split, pasts, *fraction)) {
    for (std::int64_t i = 0; i < side.size(); ++i) is_held_out[side[i]] = true;
  }
  if (std::ranges::count(is_held_out, true) > 0) return is_held_out;
  throw InputError(fmt::format("{} has trained on every {} of {}, so none is left to validate on.",
                               model.string(), split.by.empty() ? "sample" : in_quotes(split.by),
                               data.source->path.string()),
                   "Pass other samples as --validation, or do without: --validation-split 0.");
}

}  // namespace trainer
