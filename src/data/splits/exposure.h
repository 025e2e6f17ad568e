#pragma once

// What a model has trained on, in all the runs that led to it. None of that may ever validate it.

#include <string>
#include <vector>

#include "data/splits/identity.h"

namespace trainer {

/// One run's use of one data set.
struct Exposure {
  /// `training` is a census of the samples that it trains on. `held_out` may be empty.
  static Exposure of(const Population& data, const Census& training, const Selection& held_out);

  /// Whether `data` has the very same samples in the same order.
  bool is_of(const Population& data) const;

  std::string fingerprint;
  std::uint64_t place = 0;  ///< A hash of the data's path.
  double fraction = 0;      ///< Its --validation-split.
  bool is_carried = false;  ///< An earlier run has decided its split, and not its own settings.
  std::vector<bool> is_held_out;  ///< By index in the source. Empty where none was.

  /// Sorted digests, which find the samples again in data that has changed.
  std::vector<std::uint64_t> trained, held_out;
  double coverage = 0;  ///< The fraction of the trained samples that has one.
};

/// The oldest first.
using Exposures = std::vector<Exposure>;

std::uint64_t place_of(const Path& data);

/// Adds the newest, and drops those that it covers.
void add_exposure(Exposures& all, Exposure newest);

std::string to_text(const Exposures& all);
/// Short enough for any file's settings, and without the digests, which say something of the data.
std::string to_brief_text(const Exposures& all);
/// `file` is for the message, should the text be damaged.
Exposures parse_exposures(std::string_view text, const Path& file);

/// A flag for each index, as text.
std::string flags_to_text(const std::vector<bool>& flags);
std::vector<bool> flags_from_text(std::string_view text, std::int64_t count);

}  // namespace trainer
