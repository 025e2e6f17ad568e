#include "base/log.h"

#include <cstdio>
#include <utility>

namespace trainer {
namespace {

constexpr double kBarSeconds = 0.2;
constexpr double kLineSeconds = 30;
constexpr const char* kEraseLine = "\r\033[K";

}  // namespace

void Log::write(const std::string& line, bool is_shown) {
  if (!speaks_) return;
  if (is_shown) {
    std::fputs(((std::exchange(shows_bar_, false) ? kEraseLine : "") + line + "\n").c_str(),
               stderr);
  }
  keep(line + "\n");
  since_line_.restart();
}

bool Log::wants_standing() const { return speaks_ && since_standing_.seconds() >= kBarSeconds; }

void Log::show(const Standing& standing) {
  since_standing_.restart();
  const int width = is_quiet_ ? 0 : terminal_width();
  if (since_line_.seconds() >= kLineSeconds) write(standing.line(), width == 0 && !is_quiet_);
  if (width == 0) return;
  std::fputs(("\r" + standing.bar(width, !environment("NO_COLOR")) + "\033[K").c_str(), stderr);
  shows_bar_ = true;
}

void Log::hide_bar() {
  if (std::exchange(shows_bar_, false)) std::fputs(kEraseLine, stderr);
}

void Log::attach(const Path& path) {
  {
    const std::scoped_lock lock(file_mutex_);
    file_ = File::append_to(path);
  }
  keep("");
}

void Log::keep(const std::string& text) {
  const std::scoped_lock lock(file_mutex_);
  unwritten_ += text;
  if (!file_) return;
  try {
    file_->write(std::exchange(unwritten_, {}));
  } catch (const RunError&) {
    // A lost line is no reason to stop training. The next checkpoint will report the disk.
  }
}

}  // namespace trainer
