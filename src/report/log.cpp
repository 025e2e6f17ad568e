#include "report/log.h"

#include <cstdio>
#include <utility>

namespace trainer {

void Log::say(const std::string& line) {
  if (!speaks_) return;
  std::fputs((line + "\n").c_str(), stderr);
  keep(line + "\n");
}

void Log::attach(const Path& path) {
  file_ = File::append_to(path);
  keep("");
}

void Log::keep(const std::string& text) {
  unwritten_ += text;
  if (!file_) return;
  try {
    file_->write(std::exchange(unwritten_, {}));
  } catch (const RunError&) {
    // A lost line is no reason to stop training. The next checkpoint will report the disk.
  }
}

}  // namespace trainer
