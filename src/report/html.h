#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace trainer::html {

/// Safe between tags and in a quoted attribute. Whatever comes from a user's file passes here.
std::string text(std::string_view raw);

std::string png_address(std::string_view png);

/// The style of one of any number of lines. After the colours come the same ones, dashed.
std::string line_style(std::size_t colour);

/// A line chart as SVG, with its legend.
struct Chart {
  struct Line {
    std::string name;
    std::vector<double> values;
    std::optional<std::size_t>
        colour;  ///< Where the page explains it, and the chart has no legend.
  };
  struct Mark {
    double x;
    bool is_best;  ///< Or else a drop of the learning rate.
  };
  std::string title, x_name;
  double first_x = 1;
  std::vector<Line> lines;
  std::vector<Mark> marks;
  bool is_wide = false;

  std::string render() const;
};

}  // namespace trainer::html
