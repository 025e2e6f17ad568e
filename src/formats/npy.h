#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "formats/number_format.h"

namespace trainer {

/// The header of NumPy's .npy format, versions 1 to 3.
struct NpyHeader {
  /// Only arrays of records have longer ones.
  static constexpr std::size_t kMaxBytes = 16U << 10U;

  static bool has_signature(std::string_view head) { return head.starts_with("\x93NUMPY"); }
  /// Takes the file's first kMaxBytes, or all that it has. `name` is for messages.
  static NpyHeader parse(std::string_view head, const std::string& name);

  std::optional<NumberFormat> format;  ///< Nothing for text, dates, records and objects.
  bool pickled = false;
  bool column_major = false;
  Shape shape;
  std::uint64_t values_at = 0;
};

}  // namespace trainer
