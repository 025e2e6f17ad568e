#pragma once

#include <string>
#include <vector>

#include "base/config.h"

namespace trainer {

/// How a table's column of text becomes numbers.
struct Categories {
  enum class Encoding {
    number,   ///< The cell's place among `values`.
    one_hot,  ///< A 0 or 1 for each of `values`.
    tags,     ///< The same, for a target whose cells may name several.
  };
  std::string column;
  Names values;
  Encoding encoding = Encoding::number;

  /// How many numbers a cell becomes.
  std::size_t width() const { return encoding == Encoding::number ? 1 : values.size(); }
  bool operator==(const Categories&) const = default;
};

/// Those of a column whose name may differ in letter case, or null.
const Categories* categories_of(const std::string& column, const std::vector<Categories>& all);

/// For each number that `columns` become, whether it stands for a category.
std::vector<bool> category_channels(const Names& columns, const std::vector<Categories>& all);

Config categories_to_config(const std::vector<Categories>& all);
/// Null gives none.
std::vector<Categories> categories_from_config(const Config* list);

}  // namespace trainer
