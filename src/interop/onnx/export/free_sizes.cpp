#include "interop/onnx/export/free_sizes.h"

#include <algorithm>

namespace trainer::to_onnx {

void FreeSizes::learn(const std::string& value, const Sizes& sizes) {
  for (std::int64_t axis = 0; axis < std::ssize(sizes); ++axis) {
    if (sizes[axis].is_fixed() || std::ranges::count(known_, sizes[axis], &Known::size) > 0) {
      continue;
    }
    known_.push_back({sizes[axis], value, axis});
  }
}

std::string FreeSizes::read(Known& known) {
  if (known.name.empty()) {
    const std::string shape = builder_.add("Shape", {known.value});
    known.name = builder_.add("Gather", {shape, builder_.integers({known.axis})});
  }
  return known.name;
}

std::optional<std::string> FreeSizes::as_product(const Size& size) {
  if (size.is_fixed()) return builder_.integers({size.value()});
  const auto same = std::ranges::find(known_, size, &Known::size);
  if (same != known_.end()) return read(*same);
  for (Known& known : known_) {
    const Size rest = size / known.size;
    if (rest * known.size != size) continue;
    if (const auto factor = as_product(rest)) return builder_.add("Mul", {read(known), *factor});
  }
  return std::nullopt;
}

/// A known size plus a number, or half of that, as at the ends of a centred crop.
std::optional<std::string> FreeSizes::as_shifted(const Size& size) {
  const auto shifted = [&](Known& known, std::int64_t shift) {
    return builder_.add("Add", {read(known), builder_.integers({shift})});
  };
  for (Known& known : known_) {
    if (const Size shift = size - known.size; shift.is_fixed()) {
      return shifted(known, shift.value());
    }
    const std::int64_t least = (size * 2 - known.size).value();
    for (const std::int64_t shift : {least, least + 1}) {
      if ((known.size + shift) / 2 != size) continue;
      return builder_.add("Div", {shifted(known, shift), builder_.integers({2})});
    }
  }
  return std::nullopt;
}

std::optional<std::string> FreeSizes::list(const Sizes& sizes) {
  if (const std::optional<Shape> fixed = fixed_shape(sizes)) return builder_.integers(*fixed);
  Names parts;
  for (const Size& size : sizes) {
    std::optional<std::string> part = as_product(size);
    if (!part) part = as_shifted(size);
    if (!part) return std::nullopt;
    parts.push_back(*part);
  }
  return parts.size() == 1 ? parts[0] : builder_.add("Concat", parts, {{"axis", 0}});
}

}  // namespace trainer::to_onnx
