// PGM and PPM: "P2" or "P5" for grey and "P3" or "P6" for colour, then the width, the height and
// the largest value in decimal. The values follow as text (P2, P3) or big-endian binary (P5, P6).

#include <algorithm>
#include <charconv>

#include "formats/images/decoders.h"
#include "formats/number_format.h"

namespace trainer {
namespace {

constexpr std::string_view kBlank = " \t\r\n\v\f";

class Numbers {
 public:
  explicit Numbers(const ImageFile& file) : file_(file), rest_(file.bytes.substr(2)) {}

  std::uint32_t next() {
    skip_to(rest_.find_first_not_of(kBlank));
    while (rest_.starts_with('#')) {
      skip_to(rest_.find_first_of("\r\n"));
      skip_to(rest_.find_first_not_of(kBlank));
    }
    std::uint32_t number = 0;
    const auto [end, error] = std::from_chars(rest_.data(), rest_.data() + rest_.size(), number);
    if (error != std::errc{}) file_.refuse_damaged("a number is missing");
    skip_to(end - rest_.data());
    return number;
  }

  std::string_view rest() const { return rest_; }

 private:
  void skip_to(std::size_t at) { rest_.remove_prefix(std::min(at, rest_.size())); }

  const ImageFile& file_;
  std::string_view rest_;
};

template <class Value>
void read_text(const ImageFile& file, Numbers& numbers, std::uint32_t largest,
               std::span<Value> values) {
  for (Value& value : values) {
    const std::uint32_t number = numbers.next();
    if (number > largest) file.refuse_damaged("a value is larger than its header allows");
    value = static_cast<Value>(number);
  }
}

}  // namespace

bool is_netpbm(std::string_view head) {
  const std::size_t next = head.find_first_not_of(kBlank, 2);
  return next != std::string_view::npos && next > 2 && head[0] == 'P' &&
         std::string_view("2356").find(head[1]) != std::string_view::npos &&
         std::string_view("#0123456789").find(head[next]) != std::string_view::npos;
}

ImageFacts decode_netpbm(const ImageFile& file, const ImageRequest& /*request*/, Sample& image) {
  const char kind = file.bytes[1];
  const bool binary = kind >= '5';
  Numbers numbers(file);
  const std::int64_t width = numbers.next();
  const Shape shape{numbers.next(), width, kind == '3' || kind == '6' ? 3 : 1};
  const std::uint32_t largest = numbers.next();
  if (largest == 0 || largest > 65535) file.refuse_damaged("its largest value is out of range");
  file.require_within_limit(shape);

  // One blank precedes the values. As text, each takes a blank and at least one digit.
  const NumberFormat format{.bytes = largest > 255 ? 2U : 1U, .big_endian = true};
  const std::uint64_t needed = binary ? 1 + format.bytes_of(shape) : 2 * element_count(shape);
  if (numbers.rest().size() < needed) file.refuse_damaged("it is cut short");
  if (binary) {
    format.to_sample(reinterpret_cast<const std::byte*>(numbers.rest().data()) + 1, shape, image);
  } else if (format.is_byte()) {
    read_text(file, numbers, largest, image.make_bytes(shape));
  } else {
    read_text(file, numbers, largest, image.make_floats(shape));
  }
  return {};
}

}  // namespace trainer
