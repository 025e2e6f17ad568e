#pragma once

#include <fmt/format.h>

#include "support/source_test.h"

namespace trainer::testing {

/// A test of how files are found. Its pictures have 8 x 8 pixels, whatever their endings say.
class LayoutTest : public SourceTest {
 public:
  static constexpr int kPixels = 64;

  /// Noise, whose first pixel tells it from others.
  void photo(const std::string& name, int first = 7) {
    std::string text = fmt::format("P2 8 8 255 {}", first);
    for (int i = 1; i < kPixels; ++i) text += fmt::format(" {}", random() % 256);
    write(name, text);
  }

  /// Black, but for one pixel.
  void mask(const std::string& name, int pixel = 0, int value = 255) const {
    std::string text = "P2 8 8 255";
    for (int i = 0; i < kPixels; ++i) text += fmt::format(" {}", i == pixel ? value : 0);
    write(name, text);
  }

  /// Of floats that count up from `first`, as numpy.save writes them.
  void npy(const std::string& name, const Shape& shape, float first = 0, float step = 1,
           const char* is_fortran = "False") const {
    std::string sizes;
    for (const std::int64_t size : shape) sizes += fmt::format("{},", size);
    const std::string header = fmt::format(
        "{{'descr': '<f4', 'fortran_order': {}, 'shape': ({}), }}\n", is_fortran, sizes);
    std::string bytes =
        "\x93NUMPY\1" + std::string{0, static_cast<char>(header.size()), 0} + header;
    for (std::int64_t i = 0; i < element_count(shape); ++i) {
      const float value = first + step * static_cast<float>(i);
      bytes.append(reinterpret_cast<const char*>(&value), sizeof value);
    }
    write(name, bytes);
  }

  /// Three of each, with 1, 2 and 3 for every '#'. Photo and mask `i` have that at their pixel.
  void lay_out(const std::string& root, const Names& photos, const Names& masks = {}) {
    for (int i = 1; i <= 3; ++i) {
      const auto numbered = [&](std::string name) {
        std::ranges::replace(name, '#', static_cast<char>('0' + i));
        return (Path(root) / name).string();
      };
      for (const std::string& name : photos) photo(numbered(name), i);
      for (const std::string& name : masks) mask(numbered(name), i);
    }
  }

  /// The lines of a message that are flags.
  static Names proposals_in(const std::string& message) {
    Names lines = split(message, '\n');
    std::erase_if(lines, [](const std::string& line) { return !line.starts_with("--"); });
    return lines;
  }

  /// The files of an array, relative to `root`.
  Names files_of(const Source& source, const std::string& array, const std::string& root) const {
    const ArrayEntry& entry = *source.find(array);
    const std::unique_ptr<Array> opened = entry.open();
    Names names;
    for (std::int64_t i = 0; i < entry.shape[0]; ++i) {
      for (const Path& file : opened->files(i)) {
        names.push_back(file.lexically_relative(path(root)));
      }
    }
    return names;
  }
};

}  // namespace trainer::testing
