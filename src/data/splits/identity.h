#pragma once

// Which samples two data sets share. A sample is known by its contents, so it stays itself through
// links, copies, packs, lists and shards, and when its data moves or grows.

#include <functional>
#include <vector>

#include "data/scratch.h"
#include "data/splits/selection.h"

namespace trainer {

class ArrayDataset;

struct Identity {
  std::uint64_t contents = 0;  ///< Zero for a sample that cannot be read.
  std::uint64_t file = 0;      ///< Equal only for the very same file. Zero unless it has its own.
};

/// That of a sample which has this digest and lies in that file, if the file exists.
Identity identity_of(std::uint64_t digest, const Path& file);

/// A data set of any task, as far as splitting it goes.
struct Population {
  const Source* source = nullptr;
  std::int64_t source_size = 0;
  Selection selection{0};
  std::string fingerprint;
  /// Takes an index in the source, on any thread.
  std::function<Identity(std::int64_t, Scratch&)> identify;
  /// Whether a sample has so many different values that chance cannot make it twice.
  std::function<bool(std::int64_t)> is_detailed = [](std::int64_t) { return false; };
  std::function<std::string(std::int64_t)> name_of;
  std::int64_t most_identified = kMostFiles;  ///< What a quick look can afford.
  int threads = 1;
  std::function<void(std::int64_t done)> progress = [](std::int64_t) {};

  static constexpr std::int64_t kMostFiles = 1 << 15;
};

/// It keeps what it needs of the data alive.
Population population_of(const ArrayDataset& data);

/// The identities of some samples.
struct Census {
  /// Of all, or of samples that are spread over data too large for that.
  static Census quick(const Population& population, const Selection& selection);
  static Census whole(const Population& population, const Selection& selection);

  /// Sorted, with repeats.
  std::vector<std::uint64_t> digests() const;
  bool is_whole() const { return coverage == 1; }

  std::vector<std::int64_t> positions;  ///< In the selection.
  std::vector<Identity> identities;
  double coverage = 1;  ///< The fraction of the selection that it has seen.
  std::function<bool(std::int64_t position)> is_detailed;
};

/// The positions of `others` whose file is among those of `known`.
std::vector<std::int64_t> in_same_files(const Census& known, const Census& others);

/// The samples of a census that are copies of known ones.
struct Copies {
  /// `known` are sorted digests of the fraction `coverage` of some samples. Data that takes few
  /// values repeats itself by chance, and nothing is found unless there is more than chance
  /// explains.
  Copies(const std::vector<std::uint64_t>& known, double coverage, const Census& others);

  std::vector<std::int64_t> positions;
  double fraction = 0;  ///< Of all the other samples; an estimate, unless both are known in whole.
  bool are_detailed = false;  ///< Then no chance explains them, however often they repeat.
};

}  // namespace trainer
