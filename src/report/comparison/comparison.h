#pragma once

// `trainer compare`: the settings in which runs differ, beside their best scores.

#include "report/comparison/run_record.h"

namespace trainer {

struct RunComparison {
  explicit RunComparison(std::vector<RunRecord> all);

  /// A setting in which some runs differ.
  struct Difference {
    std::string key;
    Names cells;     ///< For each run, the parts that not all runs share, or else a variant's name.
    Names variants;  ///< Those parts, where they are too long for a table.

    static std::string variant_name(std::size_t variant);
  };
  struct Spread {
    double mean = 0,
           deviation = 0;  ///< The sample standard deviation. Each is NaN if it has too few runs.
    std::int64_t count = 0;
  };
  /// Runs that differ only in their folds or seeds, as positions in `runs`.
  using Group = std::vector<std::size_t>;

  /// Over those of the group's runs that came to their end.
  Spread spread(const Group& group, const std::string& score) const;
  /// The group with the best mean of the score that all runs monitor, if there is one.
  std::optional<std::size_t> leader() const;

  std::vector<RunRecord> runs;
  std::vector<Difference> differences;
  std::vector<Group> groups;
  Names scores;  ///< Those worth a column, from the monitored one on.
};

/// The comparison as cells of text.
struct ComparisonTable {
  explicit ComparisonTable(const RunComparison& comparison);

  struct Row {
    Names cells;
    std::size_t group = 0;
    bool is_mean = false, leads = false;
  };
  Names head;
  std::size_t word_columns = 0;  ///< The first ones. The others hold numbers.
  std::vector<Row> rows;
  Names notes;
};

std::string to_text(const RunComparison& comparison);
std::string to_json(const RunComparison& comparison);
std::string to_page(const RunComparison& comparison);

}  // namespace trainer
