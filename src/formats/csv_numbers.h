#pragma once

#include <optional>
#include <string_view>

namespace trainer {

/// Whether a cell is empty, or says NA, N/A, #N/A, NaN, null or "?" in any letter case.
bool is_missing_cell(std::string_view cell);

/// Reads the numbers of one table, whatever the locale of the program or of the spreadsheet.
/// A table has one decimal mark, a point or a comma. The other, or a space, may group thousands.
class NumberStyle {
 public:
  explicit NumberStyle(char separator) : separator_(separator) {}

  /// The first cell that only one mark can explain, such as 0,5 or 1.25, settles it for all.
  void learn_from(std::string_view cell);
  /// A finite number, or TRUE or FALSE. Nothing for text, or for "1,234" while the mark is open.
  std::optional<double> parse(std::string_view cell);

  /// With either mark.
  static bool could_be_number(std::string_view cell);
  /// Zero while it is open.
  char decimal_mark() const { return mark_; }

 private:
  char separator_;
  char mark_ = 0;
};

}  // namespace trainer
