#pragma once

// Looking through a data set before the first step. Each rank takes a part, and the parts' results
// are added up or joined.

#include "data/array_dataset.h"

namespace trainer {

struct Part {
  int index = 0;
  int count = 1;
  std::function<void(std::string_view things, std::int64_t done)> progress = [](auto, auto) {};

  std::int64_t first(std::int64_t total) const { return total * index / count; }
  std::int64_t end(std::int64_t total) const { return total * (index + 1) / count; }
};

/// For each target, the samples of each class; nothing where a sample has not exactly one.
using ClassCounts = std::vector<std::vector<double>>;

/// Refuses wrong targets, where they are small as labels are. Of larger ones it checks the first:
/// a mistake in a mask is seldom in one mask only.
ClassCounts check_targets(const ArrayDataset& data, const Part& part);

struct BadSample {
  std::int64_t sample;
  std::string cause;
};
/// Reads every sample, which also fills the cache. The result is sorted.
std::vector<BadSample> find_bad_samples(const ArrayDataset& data, const Part& part);

/// For --standardize: counts, sums and sums of squares, channel by channel. Of large data it takes
/// evenly spaced samples.
std::vector<double> sum_moments(const ArrayDataset& data, const Part& part);
Descriptions with_moments(const ArrayDataset& data, std::span<const double> sums);

/// Before the first step, refuses files that do not lie on each other, images of different depths,
/// masks with wrong values, and training masks that are all empty. It reads the headers of up to
/// 10,000 samples and 32 million values of masks. The rest is checked as it is read.
void check_files(const ArrayDataset& data, const Part& part);

}  // namespace trainer
