#pragma once

#include <mutex>
#include <optional>
#include <string>

#include "base/error.h"
#include "base/files.h"
#include "base/progress_bar.h"
#include "base/stopwatch.h"

namespace trainer {

/// Lines for the user, on standard error and in train.log. On all ranks but 0 it is silent.
class Log {
 public:
  explicit Log(bool speaks) : speaks_(speaks) {}

  void say(const std::string& line) { write(line, !is_quiet_); }
  /// For whatever runs slower or otherwise than the user may think.
  void note(const std::string& line) { write("Note: " + line, true); }
  /// Only in the file: the program prints the error as it ends. Any thread may call it.
  void record(const Error& error) { keep(describe(error)); }

  /// From now on, only notes reach standard error.
  void be_quiet() { is_quiet_ = true; }
  /// From now on, and with all earlier lines, the log also goes to the end of this file.
  void attach(const Path& path);

  /// Whether it is time for `show`.
  bool wants_standing() const;
  /// As a bar on a terminal, which the next line replaces. And now and then as a line.
  void show(const Standing& standing);
  void hide_bar();

 private:
  void write(const std::string& line, bool is_shown);
  void keep(const std::string& text);

  bool speaks_;
  bool is_quiet_ = false;
  bool shows_bar_ = false;
  Stopwatch since_line_, since_standing_;
  std::mutex file_mutex_;
  std::string unwritten_;
  std::optional<File> file_;
};

}  // namespace trainer
