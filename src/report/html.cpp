#include "report/html.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

namespace trainer::html {
namespace {

/// From values to pixels, with ticks at round numbers.
struct Axis {
  double least, most, from, to;

  double operator()(double value) const {
    return from + (value - least) / (most - least) * (to - from);
  }

  std::vector<double> ticks(double smallest_step) const {
    const double rough = (most - least) / 5;
    const double unit = std::pow(10, std::floor(std::log10(rough)));
    const double digit = rough > 5 * unit ? 10 : (rough > 2 * unit ? 5 : 2);
    const double step = std::max(digit * unit, smallest_step);
    std::vector<double> all;
    for (auto i = std::llround(std::ceil(least / step)); static_cast<double>(i) * step <= most;
         ++i) {
      all.push_back(static_cast<double>(i) * step);
    }
    return all;
  }
};

Axis value_axis(const std::vector<Chart::Line>& lines, double from, double to) {
  double least = INFINITY, most = -INFINITY;
  for (const Chart::Line& line : lines) {
    for (const double value : line.values) {
      if (!std::isfinite(value)) continue;
      least = std::min(least, value);
      most = std::max(most, value);
    }
  }
  if (least > most) return {0, 1, from, to};
  const double margin = std::max({0.06 * (most - least), 1e-3 * std::abs(most), 1e-9});
  return {least - margin, most + margin, from, to};
}

/// A long line is thinned, and a short one shows its points.
std::string draw(const Chart::Line& line, std::size_t colour, double first_x, const Axis& x,
                 const Axis& y) {
  constexpr std::size_t kMostPoints = 1000, kMostDots = 25;
  std::string points, dots;
  for (std::size_t i = 0; i < line.values.size(); i += 1 + line.values.size() / kMostPoints) {
    if (!std::isfinite(line.values[i])) continue;
    const double left = x(first_x + static_cast<double>(i)), top = y(line.values[i]);
    points += fmt::format("{:.1f},{:.1f} ", left, top);
    if (line.values.size() <= kMostDots) {
      dots += fmt::format(R"(<circle cx="{:.1f}" cy="{:.1f}" r="2"/>)", left, top);
    }
  }
  return fmt::format(R"(<g class="line {}"><title>{}</title><polyline points="{}"/>{}</g>)",
                     line_style(colour), text(line.name), points, dots);
}

}  // namespace

std::string text(std::string_view raw) {
  std::string safe;
  for (const char letter : raw) {
    if (std::string_view("&<>\"'").find(letter) != std::string_view::npos) {
      safe += fmt::format("&#{};", static_cast<int>(letter));
    } else {
      safe += static_cast<unsigned char>(letter) < ' ' && letter != '\n' ? ' ' : letter;
    }
  }
  return safe;
}

std::string png_address(std::string_view png) {
  constexpr std::string_view kDigits =
      "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
  std::string address = "data:image/png;base64,";
  for (std::size_t at = 0; at < png.size(); at += 3) {
    const std::size_t count = std::min<std::size_t>(3, png.size() - at);
    unsigned bits = 0;
    for (std::size_t i = 0; i < 3; ++i) {
      bits = bits << 8U | (i < count ? static_cast<unsigned char>(png[at + i]) : 0U);
    }
    for (std::size_t i = 0; i < 4; ++i) {
      address += i <= count ? kDigits[bits >> (18 - 6 * i) & 63U] : '=';
    }
  }
  return address;
}

std::string line_style(std::size_t colour) {
  constexpr std::size_t kColours = 7;
  return fmt::format("s{}{}", colour % kColours, colour / kColours % 2 == 1 ? " dashed" : "");
}

std::string Chart::render() const {
  const double width = is_wide ? 720 : 360;
  constexpr double kHeight = 200, kLeft = 48, kBottom = kHeight - 22, kTop = 8;
  double count = 1;
  for (const Line& line : lines) count = std::max(count, static_cast<double>(line.values.size()));
  const Axis x{first_x - 0.5, first_x + count - 0.5, kLeft, width - 8};
  const Axis y = value_axis(lines, kBottom, kTop);

  std::string svg, legend;
  for (const double tick : y.ticks(0)) {
    svg += fmt::format(
        R"(<path class="grid" d="M{} {:.1f}H{}"/><text x="{}" y="{:.1f}" text-anchor="end">{:g}</text>)",
        kLeft, y(tick), x.to, kLeft - 6, y(tick) + 4, tick);
  }
  for (const double tick : x.ticks(1)) {
    svg += fmt::format(R"(<text x="{:.1f}" y="{}" text-anchor="middle">{:g}</text>)", x(tick),
                       kHeight - 6, tick);
  }
  svg += fmt::format(R"(<text x="0" y="{}">{}</text>)", kHeight - 6, text(x_name));
  for (const Mark& mark : marks) {
    svg += fmt::format(R"(<path class="{}" d="M{:.1f} {}V{}"/>)", mark.is_best ? "best" : "drop",
                       x(mark.x), kTop, kBottom);
  }
  for (std::size_t i = 0; i < lines.size(); ++i) {
    svg += draw(lines[i], lines[i].colour.value_or(i), first_x, x, y);
    if (lines[i].colour) continue;
    legend += fmt::format(R"(<span class="key s{}">{}</span>)", i, text(lines[i].name));
  }
  return fmt::format(
      R"(<figure class="chart"><figcaption><b>{}</b>{}</figcaption><svg role="img" viewBox="0 0 {} {}">{}</svg></figure>)",
      text(title), legend, width, kHeight, svg);
}

}  // namespace trainer::html
