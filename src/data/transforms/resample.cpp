#include "data/transforms/resample.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <numbers>

#include "data/shapes.h"

namespace trainer {
namespace {

template <class Value>
Value narrowed(float value) {
  if constexpr (sizeof(Value) == 1) {
    // No weight is negative, so the value is in range. NOLINTNEXTLINE(bugprone-incorrect-roundings)
    return static_cast<Value>(static_cast<int>(value + 0.5F));
  } else {
    return value;
  }
}

/// For each position of a resized axis, the `width` neighbours that make it up.
struct Taps {
  Taps(std::int64_t from, std::int64_t to, Filter filter) : first(to) {
    const double ratio = static_cast<double>(from) / static_cast<double>(to);
    const double reach = filter == Filter::antialiased ? std::max(ratio, 1.0) : 1;
    width = std::min(from, static_cast<std::int64_t>(std::ceil(2 * reach)));
    weights.resize(to * width);
    for (std::int64_t i = 0; i < to; ++i) {
      const double centre = (static_cast<double>(i) + 0.5) * ratio - 0.5;
      first[i] =
          std::clamp<std::int64_t>(std::llround(std::floor(centre - reach)) + 1, 0, from - width);
      const std::span own(&weights[i * width], width);
      float total = 0;
      for (std::int64_t tap = 0; tap < width; ++tap) {
        const double distance = std::abs(static_cast<double>(first[i] + tap) - centre);
        total += own[tap] = static_cast<float>(std::max(1 - distance / reach, 0.0));
      }
      for (float& weight : own) weight /= total;
    }
  }

  std::int64_t width;
  std::vector<std::int64_t> first;
  std::vector<float> weights;
};

/// Where few values lie between neighbours, as along a row, their sums stay in registers.
template <int kInner, class Value>
void blend_pixels(const Value* from, const Taps& taps, float* to) {
  const float* weight = taps.weights.data();
  for (const std::int64_t first : taps.first) {
    std::array<float, kInner> sums{};
    const Value* pixel = from + first * kInner;
    for (std::int64_t tap = 0; tap < taps.width; ++tap, ++weight, pixel += kInner) {
      for (int c = 0; c < kInner; ++c) sums[c] += *weight * pixel[c];
    }
    for (int c = 0; c < kInner; ++c) *to++ = sums[c];
  }
}

template <class Value>
void blend_lines(const Value* from, const Taps& taps, std::int64_t inner, float* to) {
  const float* weights = taps.weights.data();
  for (const std::int64_t first : taps.first) {
    std::fill_n(to, inner, 0.0F);
    for (std::int64_t tap = 0; tap < taps.width; ++tap) {
      const float weight = *weights++;
      if (weight == 0) continue;
      const Value* line = from + (first + tap) * inner;
      for (std::int64_t i = 0; i < inner; ++i) to[i] += weight * line[i];
    }
    to += inner;
  }
}

template <class Value>
void resize_axis(const Value* from, const Shape& shape, std::size_t axis, const Taps& taps,
                 std::vector<float>& to) {
  const std::int64_t outer = element_count({shape.begin(), shape.begin() + axis});
  const std::int64_t inner = element_count({shape.begin() + axis + 1, shape.end()});
  const std::int64_t written = std::ssize(taps.first) * inner;
  if (std::ssize(to) < outer * written) to.resize(outer * written);
  for (std::int64_t i = 0; i < outer; ++i, from += shape[axis] * inner) {
    if (inner == 1) {
      blend_pixels<1>(from, taps, &to[i * written]);
    } else if (inner == 3) {
      blend_pixels<3>(from, taps, &to[i * written]);
    } else {
      blend_lines(from, taps, inner, &to[i * written]);
    }
  }
}

template <class Value>
void resize_smoothly(Scratch& scratch, std::span<const std::int64_t> size, Filter filter) {
  Shape shape = scratch.sample.shape();
  const float* latest = nullptr;
  for (std::size_t axis = 0; axis < size.size(); ++axis) {
    if (shape[axis] == size[axis]) continue;
    const Taps taps(shape[axis], size[axis], filter);
    std::swap(scratch.planes[0], scratch.planes[1]);
    if (latest) {
      resize_axis(latest, shape, axis, taps, scratch.planes[0]);
    } else {
      resize_axis(scratch.sample.values<Value>().data(), shape, axis, taps, scratch.planes[0]);
    }
    latest = scratch.planes[0].data();
    shape[axis] = size[axis];
  }
  const std::span<Value> result = scratch.sample.make<Value>(shape);
  std::transform(latest, latest + result.size(), result.begin(),
                 [](float value) { return narrowed<Value>(value); });
}

constexpr std::int64_t kOutside = -1;

std::int64_t folded(std::int64_t index, std::int64_t size, Fill fill) {
  if (index >= 0 && index < size) return index;
  if (fill == Fill::constant) return kOutside;
  if (fill == Fill::nearest) return index < 0 ? 0 : size - 1;
  const std::int64_t period = fill == Fill::wrap ? size : 2 * size;
  const std::int64_t phase = (index % period + period) % period;
  return phase < size ? phase : period - 1 - phase;
}

/// The two positions on an axis that a coordinate lies between.
struct Between {
  Between(double coordinate, std::int64_t size, const Sampling& sampling) {
    const double place = sampling.interpolates ? coordinate : coordinate + 0.5;
    const auto truncated = static_cast<std::int64_t>(place);
    const std::int64_t below = place < static_cast<double>(truncated) ? truncated - 1 : truncated;
    if (sampling.interpolates) fraction = static_cast<float>(place - static_cast<double>(below));
    low = folded(below, size, sampling.fill);
    high = fraction == 0 ? low : folded(below + 1, size, sampling.fill);
  }

  std::int64_t low, high;
  float fraction = 0;  ///< Of `high`.
};

/// Narrows `patch` along an axis to all that the coordinates from `low` to `high` can touch.
void cover(double low, double high, std::size_t axis, Fill fill, Patch& patch) {
  constexpr double kRounding = 1e-6;
  const std::int64_t size = patch.whole[axis];
  if (high - low > 2 * static_cast<double>(size)) return;
  std::int64_t least = size - 1, most = 0;
  const std::int64_t last = std::llround(std::ceil(high + kRounding));
  for (std::int64_t i = std::llround(std::floor(low - kRounding)); i <= last; ++i) {
    const std::int64_t index = folded(i, size, fill == Fill::constant ? Fill::nearest : fill);
    least = std::min(least, index);
    most = std::max(most, index);
  }
  patch.origin[axis] = least;
  patch.size[axis] = most - least + 1;
}

/// Depth, height and width. An image has the depth `flat`.
struct ThreeAxes {
  ThreeAxes(const Shape& shape, std::int64_t flat)
      : z(shape.size() == 3 ? shape[0] : flat), y(shape.end()[-2]), x(shape.back()) {}

  std::int64_t z, y, x;
};

template <class Value>
class Warper {
 public:
  Warper(const Sample& from, const Patch& held, const Sampling& sampling)
      : values_(from.values<Value>().data()),
        whole_(held.whole, 1),
        origin_(held.origin, 0),
        size_(held.size, 1),
        channels_(from.shape().back()),
        sampling_(sampling),
        outside_(channels_, narrowed<Value>(sampling.fill_value)) {}

  void run(const Warp& map, const Patch& wanted, Value* to) const {
    const ThreeAxes first(wanted.origin, 0), count(wanted.size, 1);
    const bool takes_rows = !sampling_.interpolates && map.y[1] == 0 && map.x[0] == 0;
    const bool copies_rows =
        takes_rows && map.x[1] == 1 && map.x[2] >= 0 && map.x[2] + first.x + count.x <= whole_.x;
    const std::vector<std::int64_t> offsets = takes_rows && !copies_rows
                                                  ? offsets_in_row(map, first.x, count.x)
                                                  : std::vector<std::int64_t>{};
    for (std::int64_t z = first.z; z < first.z + count.z; ++z) {
      const Between slice(map.depth_scale * z + map.depth_shift, whole_.z, sampling_);
      for (std::int64_t y = first.y; y < first.y + count.y; ++y) {
        const double row_y = map.y[0] * y + map.y[2];
        const double row_x = map.x[0] * y + map.x[2];
        const std::int64_t row = Between(row_y, whole_.y, sampling_).low;
        const bool is_inside = row != kOutside && slice.low != kOutside;
        if (copies_rows && is_inside) {
          to = std::copy_n(pixel(slice.low, row, std::llround(row_x) + first.x),
                           count.x * channels_, to);
          continue;
        }
        if (!offsets.empty() && is_inside) {
          const Value* line = pixel(slice.low, row, origin_.x);
          for (const std::int64_t offset : offsets) *to++ = line[offset];
          continue;
        }
        for (std::int64_t x = first.x; x < first.x + count.x; ++x, to += channels_) {
          blend(slice, row_y + map.y[1] * x, row_x + map.x[1] * x, to);
        }
      }
    }
  }

  void run(const Deformation& sources_of, Value* to) const {
    std::vector<Position> sources(whole_.x);
    for (std::int64_t row = 0; row < whole_.z * whole_.y; ++row) {
      sources_of(row / whole_.y, row % whole_.y, sources);
      for (const auto& [x, y, z] : sources) {
        blend({z, whole_.z, sampling_}, y, x, to);
        to += channels_;
      }
    }
  }

 private:
  /// Where each value of a row comes from, if all rows are alike. Nothing if one lies outside.
  std::vector<std::int64_t> offsets_in_row(const Warp& map, std::int64_t first,
                                           std::int64_t count) const {
    std::vector<std::int64_t> offsets;
    offsets.reserve(count * channels_);
    for (std::int64_t x = first; x < first + count; ++x) {
      const std::int64_t column = Between(map.x[2] + map.x[1] * x, whole_.x, sampling_).low;
      if (column == kOutside) return {};
      for (std::int64_t c = 0; c < channels_; ++c) {
        offsets.push_back((column - origin_.x) * channels_ + c);
      }
    }
    return offsets;
  }

  const Value* pixel(std::int64_t z, std::int64_t y, std::int64_t x) const {
    if (z == kOutside || y == kOutside || x == kOutside) return outside_.data();
    return values_ +
           (((z - origin_.z) * size_.y + y - origin_.y) * size_.x + x - origin_.x) * channels_;
  }

  std::int64_t nearest(double coordinate, std::int64_t size) const {
    const double place = coordinate + 0.5;
    if (place >= 0 && place < static_cast<double>(size)) return static_cast<std::int64_t>(place);
    return Between(coordinate, size, sampling_).low;
  }

  void blend(const Between& z, double row, double column, Value* to) const {
    if (sampling_.interpolates) {
      return interpolate(z, {row, whole_.y, sampling_}, {column, whole_.x, sampling_}, to);
    }
    const Value* from = pixel(z.low, nearest(row, whole_.y), nearest(column, whole_.x));
    if (channels_ == 3) {
      std::memcpy(to, from, 3 * sizeof(Value));
    } else {
      for (std::int64_t c = 0; c < channels_; ++c) to[c] = from[c];
    }
  }

  void interpolate(const Between& z, const Between& y, const Between& x, Value* to) const {
    using Corners = std::array<const Value*, 4>;
    const auto corners = [&](std::int64_t slice) {
      return Corners{pixel(slice, y.low, x.low), pixel(slice, y.low, x.high),
                     pixel(slice, y.high, x.low), pixel(slice, y.high, x.high)};
    };
    const auto mix = [](float low, float high, float fraction) {
      return low + fraction * (high - low);
    };
    const auto in_slice = [&](const Corners& at, std::int64_t c) {
      return mix(mix(at[0][c], at[1][c], x.fraction), mix(at[2][c], at[3][c], x.fraction),
                 y.fraction);
    };
    const Corners front = corners(z.low);
    const Corners back = z.fraction == 0 ? front : corners(z.high);
    for (std::int64_t c = 0; c < channels_; ++c) {
      const float value = in_slice(front, c);
      to[c] = narrowed<Value>(z.fraction == 0 ? value : mix(value, in_slice(back, c), z.fraction));
    }
  }

  const Value* values_;
  ThreeAxes whole_, origin_, size_;
  std::int64_t channels_;
  Sampling sampling_;
  std::vector<Value> outside_;
};

}  // namespace

void resize(Scratch& scratch, std::span<const std::int64_t> size, Filter filter) {
  const Shape& shape = scratch.sample.shape();
  if (std::equal(size.begin(), size.end(), shape.begin())) return;
  if (filter != Filter::nearest) {
    return scratch.sample.holds_bytes() ? resize_smoothly<std::uint8_t>(scratch, size, filter)
                                        : resize_smoothly<float>(scratch, size, filter);
  }
  Warp map;
  for (std::size_t axis = 0; axis < size.size(); ++axis) {
    const double ratio = static_cast<double>(shape[axis]) / static_cast<double>(size[axis]);
    map = map.then(Warp::along(size.size() - 1 - axis, ratio, (ratio - 1) / 2));
  }
  warp_patch(scratch.sample, Patch::all_of(without_last(shape)), map,
             Patch::all_of({size.begin(), size.end()}), {.fill = Fill::nearest}, scratch.spare);
  scratch.advance();
}

/// As Keras rounds it.
Shape Framing::frame(Shape from, const Shape& to) const {
  if (way == Way::stretch) return from;
  const ThreeAxes own(from, 1), wanted(to, 1);
  const auto fitted = [&](std::int64_t extent, std::int64_t ideal) {
    if (way == Way::crop) return std::clamp<std::int64_t>(ideal, 1, extent);
    return extent + std::max<std::int64_t>(ideal - extent, 0) / 2 * 2;
  };
  from.end()[-2] = fitted(own.y, own.x * wanted.y / wanted.x);
  from.back() = fitted(own.x, own.y * wanted.x / wanted.y);
  return from;
}

void Framing::apply(Scratch& scratch, const Shape& to) const {
  const Shape from = without_last(scratch.sample.shape()), box = frame(from, to);
  if (box == from) return;
  Shape origin(from.size());
  for (std::size_t axis = 0; axis < from.size(); ++axis) {
    origin[axis] = (from[axis] - box[axis]) / 2;
  }
  const float filling =
      scratch.sample.holds_bytes() ? std::clamp(fill_value, 0.0F, 255.0F) : fill_value;
  warp_patch(scratch.sample, Patch::all_of(from), Warp::to_corner(origin), Patch::all_of(box),
             {.fill = Fill::constant, .fill_value = filling}, scratch.spare);
  scratch.advance();
}

Warp Warp::along(std::size_t axis, double scale, double shift) {
  if (axis == 0) return {.x = {0, scale, shift}};
  if (axis == 1) return {.y = {scale, 0, shift}};
  return {.depth_scale = scale, .depth_shift = shift};
}

Warp Warp::rotation(double turns, const Shape& size) {
  const double cos = std::cos(2 * std::numbers::pi * turns);
  const double sin = std::sin(2 * std::numbers::pi * turns);
  const double y = static_cast<double>(size.end()[-2] - 1) / 2;
  const double x = static_cast<double>(size.back() - 1) / 2;
  return {.y = {cos, sin, y - cos * y - sin * x}, .x = {-sin, cos, x + sin * y - cos * x}};
}

Position Warp::destination_of(const Position& source) const {
  const double determinant = y[0] * x[1] - y[1] * x[0];
  const double across = source[0] - x[2], down = source[1] - y[2];
  return {(y[0] * across - x[0] * down) / determinant, (x[1] * down - y[1] * across) / determinant,
          (source[2] - depth_shift) / depth_scale};
}

Warp Warp::then(const Warp& next) const {
  const auto chained = [&](const Row& row) {
    return Row{row[0] * next.y[0] + row[1] * next.x[0], row[0] * next.y[1] + row[1] * next.x[1],
               row[0] * next.y[2] + row[1] * next.x[2] + row[2]};
  };
  return {chained(y), chained(x), depth_scale * next.depth_scale,
          depth_scale * next.depth_shift + depth_shift};
}

Warp Warp::to_corner(const Shape& origin) {
  Warp map;
  for (std::size_t axis = 0; axis < origin.size(); ++axis) {
    map = map.then(along(origin.size() - 1 - axis, 1, static_cast<double>(origin[axis])));
  }
  return map;
}

Patch source_of(const Patch& wanted, const Warp& map, const Shape& whole, Fill fill) {
  const ThreeAxes first(wanted.origin, 0), count(wanted.size, 1);
  const auto span = [](double factor, std::int64_t start, std::int64_t size) {
    const double one = factor * static_cast<double>(start);
    const double other = factor * static_cast<double>(start + size - 1);
    return std::pair(std::min(one, other), std::max(one, other));
  };
  Patch patch = Patch::all_of(whole);
  std::size_t axis = 0;
  if (whole.size() == 3) {
    const auto [low, high] = span(map.depth_scale, first.z, count.z);
    cover(low + map.depth_shift, high + map.depth_shift, axis++, fill, patch);
  }
  for (const Warp::Row& row : {map.y, map.x}) {
    const auto [top, bottom] = span(row[0], first.y, count.y);
    const auto [left, right] = span(row[1], first.x, count.x);
    cover(top + left + row[2], bottom + right + row[2], axis++, fill, patch);
  }
  return patch;
}

void warp_patch(const Sample& from, const Patch& held, const Warp& map, const Patch& wanted,
                const Sampling& sampling, Sample& to) {
  const Shape shape = with_last(wanted.size, from.shape().back());
  if (from.holds_bytes()) {
    Warper<std::uint8_t>(from, held, sampling).run(map, wanted, to.make_bytes(shape).data());
  } else {
    Warper<float>(from, held, sampling).run(map, wanted, to.make_floats(shape).data());
  }
}

void deform(Scratch& scratch, const Deformation& sources_of, const Sampling& sampling) {
  const Sample& from = scratch.sample;
  const Patch all = Patch::all_of(without_last(from.shape()));
  if (from.holds_bytes()) {
    Warper<std::uint8_t>(from, all, sampling)
        .run(sources_of, scratch.spare.make_bytes(from.shape()).data());
  } else {
    Warper<float>(from, all, sampling)
        .run(sources_of, scratch.spare.make_floats(from.shape()).data());
  }
  scratch.advance();
}

}  // namespace trainer
