#pragma once

#include <optional>
#include <string>

#include "base/error.h"
#include "base/files.h"

namespace trainer {

/// Lines for the user, on standard error and in train.log. On all ranks but 0 it is silent.
class Log {
 public:
  explicit Log(bool speaks) : speaks_(speaks) {}

  void say(const std::string& line);
  /// For whatever runs slower or otherwise than the user may think.
  void note(const std::string& line) { say("Note: " + line); }
  /// Only in the file: the program prints the error as it ends.
  void record(const Error& error) { keep(describe(error)); }

  /// From now on, and with all earlier lines, the log also goes to the end of this file.
  void attach(const Path& path);

 private:
  void keep(const std::string& text);

  bool speaks_;
  std::string unwritten_;
  std::optional<File> file_;
};

}  // namespace trainer
