#pragma once

#include "data/choice.h"
#include "data/column.h"

namespace trainer {

/// The arrays that a job has chosen from a source, open. Both sides of a split share them.
struct Columns {
  Columns(Source opened, DataNeeds wanted, Purpose purpose);

  /// Whether the column holds a value for each position of the leading input.
  bool is_dense(const Column& column, const TargetRule& rule) const;
  std::vector<const Column*> all() const;

  Source source;
  DataNeeds needs;
  std::vector<Column> inputs, targets, weights;
  Pairing pairing = Pairing::none;
  /// The first input that is an image or a volume. Masks follow it.
  std::optional<std::size_t> leader;
  std::int64_t size = 0;
  /// Tells data sets apart by their size, a few of their samples, and all names of files and
  /// classes, wherever they lie.
  std::string fingerprint;

 private:
  Column open_input(const ArrayEntry& entry, const DataNeeds::Input& input,
                    std::uint64_t& hash) const;
  Column open_target(const ArrayEntry& entry, const TargetRule& rule, std::uint64_t& hash) const;
  void fit_dense_target(Column& column, const TargetRule& rule, bool holds_images) const;
  Shape common_size(const Column& column, const Shape& wanted) const;
};

}  // namespace trainer
