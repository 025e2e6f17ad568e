#include "formats/csv.h"

#include <fmt/format.h>
#include <iconv.h>

#include <algorithm>
#include <map>
#include <memory>
#include <utility>

#include "base/error.h"
#include "formats/csv_numbers.h"
#include "formats/images/image.h"

namespace trainer {
namespace {

constexpr std::size_t kTextPieceBytes = 1U << 18U;
constexpr int kRowsCompared = 100;
constexpr std::string_view kByteOrderMark = "\xef\xbb\xbf";

bool is_utf16(std::string_view head) {
  return head.starts_with("\xff\xfe") || head.starts_with("\xfe\xff");
}

/// A file's text piece by piece, with UTF-16 converted to UTF-8.
class TextFile {
 public:
  explicit TextFile(const Path& path) : file_(File::open(path)), size_(file_.size()) {
    if (!is_utf16(file_.head(2))) return;
    iconv_t converter = iconv_open("UTF-8", "UTF-16");
    if (reinterpret_cast<std::intptr_t>(converter) == -1) refuse();
    converter_.reset(converter);
  }

  std::string next_piece() {
    std::string stored(std::min<std::uint64_t>(kTextPieceBytes, size_ - at_), '\0');
    file_.read_at(at_, stored.data(), stored.size());
    if (!converter_ || stored.empty()) {
      at_ += stored.size();
      return stored;
    }
    std::string text(2 * stored.size(), '\0');
    char *from = stored.data(), *to = text.data();
    std::size_t unread = stored.size(), room = text.size();
    iconv(converter_.get(), &from, &unread, &to, &room);
    // A character that this piece cuts in two, or a wrong one, comes first in the next.
    if (unread == stored.size()) refuse();
    at_ += stored.size() - unread;
    text.resize(text.size() - room);
    return text;
  }

 private:
  [[noreturn]] void refuse() const {
    throw InputError(fmt::format("cannot read the UTF-16 text of {}.", file_.path().string()),
                     "Save it as CSV in UTF-8.");
  }

  File file_;
  std::uint64_t size_, at_ = 0;
  std::unique_ptr<void, int (*)(iconv_t)> converter_{nullptr, iconv_close};
};

bool is_blank(int letter) { return letter == ' ' || letter == '\t'; }

/// Such as "0.5 2", "5.1 setosa" or "cat.png cat", but not "my photo 1 b.png".
bool holds_several_values(const Names& words) {
  if (words.size() < 2) return false;
  if (has_image_extension(words[0])) return true;
  return !has_image_extension(words.back()) &&
         std::ranges::any_of(words, NumberStyle::could_be_number);
}

}  // namespace

std::size_t CsvRow::filled_width() const {
  std::size_t width = cells.size();
  while (width > 0 && cells[width - 1].empty()) --width;
  return width;
}

CsvReader::CsvReader(const Path& path)
    : CsvReader([file = std::make_shared<TextFile>(path)] { return file->next_piece(); },
                path.string()) {}

CsvReader::CsvReader(Input input, std::string name)
    : input_(std::move(input)), name_(std::move(name)) {
  // The separator shows only in whole rows, however wide they are.
  std::int64_t lines = 0;
  for (std::string piece;
       (text_.size() < kTextPieceBytes || (lines < 3 && text_.size() < 3 * kMaxRowBytes)) &&
       !(piece = input_()).empty();) {
    text_ += piece;
    lines += std::ranges::count(piece, '\n');
  }
  if (text_.starts_with(kByteOrderMark)) text_.erase(0, kByteOrderMark.size());
  // Excel reads a first line such as "sep=;", so programs write one for it.
  if (text_.starts_with("sep=") && text_.find_first_of("\r\n") == 5) {
    separator_ = text_[4];
    at_ = 5;
  } else {
    separator_ = likeliest_separator();
  }
}

CsvReader::CsvReader(std::string text, char separator)
    : input_([] { return std::string(); }), text_(std::move(text)), separator_(separator) {}

char CsvReader::likeliest_separator() const {
  // Commas come last: they also stand in numbers and in text. A tab hardly ever does.
  char best = ',';
  int best_agreement = 0;
  for (const char separator : {'\t', ';', '|', ','}) {
    CsvReader trial(text_, separator);
    std::map<std::size_t, int> rows_by_width;
    CsvRow row;
    int rows = 0;
    try {
      for (; rows < kRowsCompared && trial.next(row); ++rows) {
        ++rows_by_width[row.cells[0].starts_with("# ") ? 1 : row.cells.size()];
      }
    } catch (const InputError&) {  // NOLINT(bugprone-empty-catch): the head may end inside quotes.
    }
    for (const auto& [width, agreement] : rows_by_width) {
      if (width == 1 || agreement <= best_agreement || 4 * agreement < rows) continue;
      best = separator;
      best_agreement = agreement;
    }
  }
  return best_agreement == 0 && is_split_by_spaces() ? ' ' : best;
}

/// A single column has spaces too: in its name, in paths, and between groups of digits.
bool CsvReader::is_split_by_spaces() const {
  CsvReader trial(text_, ' ');
  int rows = 0, split = 0;
  try {
    for (CsvRow row; rows < kRowsCompared && trial.next(row);) {
      if (row.cells[0].starts_with('#')) continue;
      if (rows++ == 0 && row.cells.size() == 1) return false;
      split += holds_several_values(row.cells) ? 1 : 0;
    }
  } catch (const InputError&) {  // NOLINT(bugprone-empty-catch): the head may end inside quotes.
  }
  return split > 0 && 2 * split >= rows;
}

int CsvReader::peek() {
  if (at_ == text_.size()) {
    text_ = input_();
    at_ = 0;
    if (text_.empty()) return kEnd;
  }
  return static_cast<unsigned char>(text_[at_]);
}

/// Gives '\n' for each kind of line end.
int CsvReader::take() {
  const int letter = peek();
  if (letter == kEnd) return kEnd;
  ++at_;
  if (++row_bytes_ > kMaxRowBytes) {
    throw InputError(fmt::format("line {} of {} is longer than {}.", row_line_, name_,
                                 format_bytes(kMaxRowBytes)),
                     "Look for a quote that is not closed. Save very wide tables as .npy.");
  }
  if (letter != '\r' && letter != '\n') return letter;
  if (letter == '\r' && peek() == '\n') ++at_;
  ++line_;
  return '\n';
}

void CsvReader::read_quoted(std::string& cell) {
  for (int letter = take(); letter != '"' || peek() == '"'; letter = take()) {
    if (letter == kEnd) {
      throw InputError(fmt::format("a quote in line {} of {} is never closed.", row_line_, name_),
                       "Close it, and double each quote that belongs to the text.");
    }
    if (letter == '"') take();
    cell += static_cast<char>(letter);
  }
}

/// A cell between blanks. False if it was the row's last.
bool CsvReader::read_word(std::string& cell) {
  const auto is_at_end = [&] { return peek() == kEnd || peek() == '\n' || peek() == '\r'; };
  cell.clear();
  while (is_blank(peek())) take();
  if (peek() == '"') {
    take();
    read_quoted(cell);
  }
  while (!is_at_end() && !is_blank(peek())) cell += static_cast<char>(take());
  while (is_blank(peek())) take();
  if (!is_at_end()) return true;
  take();
  return false;
}

/// False if it was the row's last.
bool CsvReader::read_cell(std::string& cell) {
  if (separator_ == ' ') return read_word(cell);
  const int separator = static_cast<unsigned char>(separator_);
  cell.clear();
  while (is_blank(peek()) && peek() != separator) take();
  if (peek() == '"') {
    take();
    read_quoted(cell);
  }
  int letter = take();
  for (; letter != separator && letter != '\n' && letter != kEnd; letter = take()) {
    cell += static_cast<char>(letter);
  }
  while (!cell.empty() && is_blank(cell.back())) cell.pop_back();
  if (!cell.empty() && is_blank(cell[0])) cell.erase(0, cell.find_first_not_of(" \t"));
  return letter == separator;
}

bool CsvReader::next(CsvRow& row) {
  for (row.blank_lines = 0; peek() != kEnd; ++row.blank_lines) {
    row.line = row_line_ = line_;
    row_bytes_ = 0;
    std::size_t count = 0;
    do {
      if (count == row.cells.size()) row.cells.emplace_back();
    } while (read_cell(row.cells[count++]));
    row.cells.resize(count);
    if (row.filled_width() > 0) return true;
  }
  return false;
}

bool looks_like_text(std::string_view head) {
  const auto is_binary = [](unsigned char letter) { return letter < '\t'; };
  return is_utf16(head) || std::ranges::none_of(head, is_binary);
}

std::string csv_text(std::string_view text) {
  const std::size_t first = text.find_first_not_of(' ');
  const bool could_run = first != std::string_view::npos &&
                         std::string_view("=+-@\t\r").find(text[first]) != std::string_view::npos &&
                         !parse_integer(text);
  if (!could_run && text.find_first_of(",;\t\"\r\n") == std::string_view::npos) {
    return std::string(text);
  }
  std::string cell = could_run ? "\"'" : "\"";
  for (const char letter : text) cell.append(letter == '"' ? 2 : 1, letter);
  return cell + '"';
}

}  // namespace trainer
