#include "base/progress_bar.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include <algorithm>
#include <cmath>
#include <filesystem>

namespace trainer {
namespace {

std::string pace(const Standing& standing, const char* unit) {
  std::string text = format_rate(standing.samples_per_second) + unit;
  if (!standing.seconds_left) return text;
  const std::int64_t left = std::llround(std::min(*standing.seconds_left, 1e9));
  return text + (left < 3600 ? fmt::format(", {}:{:02} left", left / 60, left % 60)
                             : fmt::format(", {}:{:02}:{:02} left", left / 3600, left / 60 % 60,
                                           left % 60));
}

int width_of(int descriptor) {
  winsize size{};
  return ioctl(descriptor, TIOCGWINSZ, &size) == 0 ? size.ws_col : 0;
}

}  // namespace

std::string Standing::line() const {
  return fmt::format("{}, {:.0f}%: {}; {}", epoch, std::floor(100 * done), to_string(scores),
                     pace(*this, " samples/s"));
}

std::string Standing::bar(int width, bool in_colour) const {
  constexpr std::int64_t kShortest = 8, kLongest = 40, kWide = 100;
  const auto tail_with = [&](const Scores& shown) {
    return fmt::format(" {:2.0f}% {}, {}", std::floor(100 * done), to_string(shown),
                       pace(*this, width < kWide ? "/s" : " samples/s"));
  };
  const auto room_with = [&](const Scores& shown) {
    return width - 2 - std::ssize(epoch) - std::ssize(tail_with(shown));
  };
  Scores shown = scores;
  while (shown.size() > 1 && room_with(shown) < kShortest) shown.pop_back();
  if (room_with(shown) < 2) return (epoch + tail_with(shown)).substr(0, width - 1);

  const std::int64_t length = std::min(room_with(shown), kLongest);
  const auto filled =
      static_cast<std::int64_t>(std::clamp(done, 0.0, 1.0) * static_cast<double>(length));
  const std::string before(filled, '='), after(length - filled, in_colour ? '-' : '.');
  return epoch +
         (in_colour ? fmt::format(" \033[32m{}\033[0;2m{}\033[0m", before, after)
                    : " " + before + after) +
         tail_with(shown);
}

int terminal_width() {
  if (environment("TERM") == "dumb") return 0;
  if (!environment("OMPI_COMM_WORLD_SIZE")) return width_of(STDERR_FILENO);
  // A rank writes into a pipe to mpirun, so it is mpirun's standard error that counts.
  std::error_code unknown;
  const std::string device =
      std::filesystem::read_symlink(fmt::format("/proc/{}/fd/2", getppid()), unknown);
  if (!device.starts_with("/dev/pts/") && !device.starts_with("/dev/tty")) return 0;
  const int descriptor = ::open(device.c_str(), O_WRONLY | O_NOCTTY | O_NONBLOCK | O_CLOEXEC);
  if (descriptor < 0) return 0;
  const int width = width_of(descriptor);
  ::close(descriptor);
  return width;
}

}  // namespace trainer
