// After the signature, a version and a length, the header is a Python dictionary such as
// {'descr': '<f4', 'fortran_order': False, 'shape': (60000, 28, 28), }

#include "formats/npy.h"

#include <fmt/format.h>

#include <bit>

#include "base/error.h"
#include "base/text.h"
#include "formats/byte_order.h"

namespace trainer {
namespace {

constexpr std::size_t kNpyMaxRank = 32;

/// From the start of a key's value to the end of the dictionary. Empty if the key is missing.
std::string_view value_of(std::string_view dictionary, std::string_view key) {
  const std::size_t colon = dictionary.find(':', dictionary.rfind(key));
  if (colon == std::string_view::npos) return {};
  return dictionary.substr(
      std::min(dictionary.find_first_not_of(' ', colon + 1), dictionary.size()));
}

/// Such as '<f4': a byte order, a kind and a size, in quotes.
std::optional<NumberFormat> format_of(std::string_view type) {
  using Kind = NumberFormat::Kind;
  if (type.size() < 5 || type[4] != type[0]) return std::nullopt;
  const std::size_t bytes = type[3] - '0';
  if (!std::has_single_bit(bytes) || bytes > 8) return std::nullopt;
  const bool big_endian = type[1] == '>';
  if (type[2] == 'u' || type[2] == 'b') return {{Kind::unsigned_integer, bytes, big_endian}};
  if (type[2] == 'i') return {{Kind::signed_integer, bytes, big_endian}};
  if (type[2] == 'f' && bytes > 1) return {{Kind::floating, bytes, big_endian}};
  return std::nullopt;
}

std::optional<Shape> shape_of(std::string_view tuple) {
  const std::size_t end = tuple.find(')');
  if (!tuple.starts_with('(') || end == std::string_view::npos) return std::nullopt;
  Names sizes = split(tuple.substr(1, end - 1), ',');
  if (sizes.back().empty()) sizes.pop_back();
  Shape shape;
  for (std::string& text : sizes) {
    if (text.ends_with('L')) text.pop_back();  // Python 2's long integers.
    const std::optional<std::int64_t> size = parse_integer(text);
    if (!size || *size < 0 || shape.size() == kNpyMaxRank) return std::nullopt;
    shape.push_back(*size);
  }
  return shape;
}

}  // namespace

NpyHeader NpyHeader::parse(std::string_view head, const std::string& name) {
  const Fields fields{head};
  const bool version_1 = fields.at<std::uint8_t>(6) == 1;
  const std::size_t start = version_1 ? 10 : 12;
  const std::size_t length = version_1 ? fields.at<std::uint16_t>(8) : fields.at<std::uint32_t>(8);
  if (start + length > kMaxBytes) {
    throw InputError(fmt::format("{} has a header of more than {}.", name, format_bytes(kMaxBytes)),
                     "Save a plain array of numbers.");
  }
  const std::string_view dictionary =
      head.size() < start + length ? std::string_view() : head.substr(start, length);
  const std::string_view type = value_of(dictionary, "descr");
  const std::string_view order = value_of(dictionary, "fortran_order");
  const std::optional<Shape> shape = shape_of(value_of(dictionary, "shape"));
  if (!has_signature(head) || type.empty() || !shape ||
      (!order.starts_with("True") && !order.starts_with("False"))) {
    throw InputError(name + " has a damaged .npy header.", "Copy or save it again.");
  }
  return {.format = format_of(type),
          .pickled = type.substr(1).starts_with("|O"),
          .column_major = order.starts_with("True"),
          .shape = *shape,
          .values_at = start + length};
}

}  // namespace trainer
