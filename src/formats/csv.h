#pragma once

// CSV as spreadsheets save it: RFC 4180's quoting, with any usual separator and line end, in
// UTF-8, UTF-16 or a one-byte encoding.

#include <cstdint>
#include <functional>
#include <string>
#include <string_view>

#include "base/files.h"
#include "base/text.h"

namespace trainer {

struct CsvRow {
  Names cells;                   ///< Without their quotes, and without blanks around them.
  std::int64_t line = 0;         ///< Where it starts, from 1.
  std::int64_t blank_lines = 0;  ///< Just above it.

  /// Up to the last cell that is not empty.
  std::size_t filled_width() const;
};

/// Reads a file of any length a row at a time.
class CsvReader {
 public:
  static constexpr std::size_t kMaxRowBytes = 1U << 20U;
  /// Gives the next piece of text, or nothing at the end.
  using Input = std::function<std::string()>;

  /// These choose the separator that gives most of the first rows the same number of cells. A
  /// space stands for any run of blanks.
  explicit CsvReader(const Path& path);
  CsvReader(Input input, std::string name);

  char separator() const { return separator_; }
  /// Passes over rows whose cells are all empty. False at the end.
  bool next(CsvRow& row);

 private:
  static constexpr int kEnd = -1;

  CsvReader(std::string text, char separator);
  char likeliest_separator() const;
  bool is_split_by_spaces() const;
  int peek();
  int take();
  bool read_cell(std::string& cell);
  bool read_word(std::string& cell);
  void read_quoted(std::string& cell);

  Input input_;
  std::string name_;
  std::string text_;
  std::size_t at_ = 0;
  std::size_t row_bytes_ = 0;
  std::int64_t line_ = 1, row_line_ = 1;
  char separator_ = ',';
};

/// Whether a file's first bytes could be those of a table.
bool looks_like_text(std::string_view head);

/// A cell that a spreadsheet shows as this text, and never runs as a formula.
std::string csv_text(std::string_view text);

}  // namespace trainer
