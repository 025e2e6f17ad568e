#pragma once

// RoIAlign (He et al., "Mask R-CNN", 2017): a box is cut into bins, and each bin is the mean of
// 2 x 2 bilinear samples. Pixel k covers [k, k + 1). A launch serves the boxes of one level.

#include "kernels/boxes.h"

namespace trainer::kernels {

/// The samples of a box along one axis of a feature map.
struct SampledAxis {
  static constexpr int kSamples = 2;
  float first, step;
  int length;

  /// A sample more than a pixel outside the map has no weight.
  struct Taps {
    int lower, upper;
    float lower_weight, upper_weight;

    TRAINER_INLINE float weight_of(int pixel) const {
      return (pixel == lower ? lower_weight : 0) + (pixel == upper ? upper_weight : 0);
    }
  };

  TRAINER_INLINE float place(int sample) const { return first + step * static_cast<float>(sample); }

  TRAINER_INLINE Taps taps(int sample) const {
    const float exact = place(sample);
    const bool is_near = exact >= -1 && exact <= static_cast<float>(length);
    if (!is_near) return {};
    const float inside = clamp(exact, 0, static_cast<float>(length - 1));
    const auto lower = static_cast<int>(inside);
    const float towards_upper = (inside - static_cast<float>(lower)) / kSamples;
    return {lower, lower + 1 < length ? lower + 1 : lower, 1.0F / kSamples - towards_upper,
            towards_upper};
  }

  TRAINER_INLINE float weight(int bin, int pixel) const {
    float sum = 0;
    for (int s = 0; s < kSamples; ++s) sum += taps(bin * kSamples + s).weight_of(pixel);
    return sum;
  }

  /// Whether the pixel is within one of the range that the samples span.
  TRAINER_INLINE bool reaches(int pixel, int bins) const {
    const float last = place(bins * kSamples - 1);
    const auto here = static_cast<float>(pixel);
    return here >= fminf(first, last) - 1 && here <= fmaxf(first, last) + 1;
  }

  /// At least the bins that have a sample within one of the pixel.
  struct Bins {
    int begin, end;
  };
  TRAINER_INLINE Bins bins_near(int pixel, int bins) const {
    // Above this step, rounding moves the bounds by less than their margin of half a sample.
    if (!(step > 0x1p-6F && step < INFINITY)) return {0, bins};
    const float per_pixel = 1 / step;
    const float centre = (static_cast<float>(pixel) - first) * per_pixel;
    const auto bin_at = [&](float sample) {
      return static_cast<int>(fminf(fmaxf(sample / kSamples, 0), static_cast<float>(bins)));
    };
    return {bin_at(centre - per_pixel + 0.5F), bin_at(centre + per_pixel + 0.5F + kSamples)};
  }
};

struct Regions {
  const Box* boxes;
  Values levels;  ///< Null where there is only one.
  float level, scale;
  Divisor per_sample, bins, height, width;
  int channels;

  TRAINER_INLINE bool holds(int box) const { return !levels || levels.get(box) == level; }
  TRAINER_INLINE SampledAxis down(int box) const {
    return between(boxes[box].y1, boxes[box].y2, height.value());
  }
  TRAINER_INLINE SampledAxis across(int box) const {
    return between(boxes[box].x1, boxes[box].x2, width.value());
  }
  TRAINER_INLINE SampledAxis between(float low, float high, int length) const {
    const float step =
        (high - low) * scale / static_cast<float>(bins.value() * SampledAxis::kSamples);
    return {low * scale - 0.5F + step / 2, step, length};
  }
};

/// One row a bin.
struct RoiAlign {
  Regions regions;
  Values x, y;

  TRAINER_DESCRIBE_STORED(x, y)

  template <int N>
  TRAINER_INLINE void run(Position at) const {
    constexpr int kSamples = SampledAxis::kSamples;
    int box = at.row;
    const int bin_x = regions.bins.take_digit(box);
    const int bin_y = regions.bins.take_digit(box);
    if (!regions.holds(box)) return;
    const int first_row = regions.per_sample.divide(box) * regions.height.value();
    auto sum = splat<N>(0);
    for (int i = 0; i < kSamples; ++i) {
      const SampledAxis::Taps columns = regions.across(box).taps(bin_x * kSamples + i);
      const auto along = [&](int row) {
        const int start = (first_row + row) * regions.width.value() * regions.channels + at.column;
        return x.load<N>(start + columns.lower * regions.channels) * columns.lower_weight +
               x.load<N>(start + columns.upper * regions.channels) * columns.upper_weight;
      };
      for (int j = 0; j < kSamples; ++j) {
        const SampledAxis::Taps rows = regions.down(box).taps(bin_y * kSamples + j);
        sum = sum + along(rows.lower) * rows.lower_weight + along(rows.upper) * rows.upper_weight;
      }
    }
    y.store(at.index, sum);
  }
};

/// For each line of a sample's feature map, a bit for each of its boxes that reaches the line.
/// The map's rows come first, and then its columns.
struct LineMarks {
  std::uint32_t* bits;  ///< (samples, height + width, words)
  Divisor lines, words;

  TRAINER_INLINE const std::uint32_t* of(int sample, int line) const {
    return bits + std::ptrdiff_t{sample * lines.value() + line} * words.value();
  }
};

/// One row a word.
struct MarkLines : RowKernel {
  Regions regions;
  LineMarks marks;

  TRAINER_INLINE void run(int row) const {
    int sample = row;
    const int first = marks.words.take_digit(sample) * kBoxesInAWord;
    const int line = marks.lines.take_digit(sample);
    const int height = regions.height.value();
    std::uint32_t bits = 0;
    for (int bit = 0; bit < kBoxesInAWord && first + bit < regions.per_sample.value(); ++bit) {
      const int box = sample * regions.per_sample.value() + first + bit;
      if (!regions.holds(box)) continue;
      const bool reaches = line < height
                               ? regions.down(box).reaches(line, regions.bins.value())
                               : regions.across(box).reaches(line - height, regions.bins.value());
      bits |= (reaches ? 1U : 0U) << bit;
    }
    marks.bits[row] = bits;
  }
};

TRAINER_INLINE int lowest_bit(std::uint32_t bits) {
#ifdef __CUDA_ARCH__
  return __ffs(static_cast<int>(bits)) - 1;
#else
  return __builtin_ctz(bits);
#endif
}

/// Each pixel gathers from the boxes that reach both its row and its column, in their order. So it
/// needs no atomics, and is repeatable. One row a pixel.
struct RoiAlignGradient {
  /// A pixel's weights are worked out once for this many vectors.
  static constexpr int kVectors = 4;
  Regions regions;
  LineMarks marks;
  Values dy, dx;

  TRAINER_DESCRIBE_STORED(dy, dx)

  template <int N>
  TRAINER_INLINE void run(Position at) const {
    int sample = at.row;
    const int x = regions.width.take_digit(sample);
    const int y = regions.height.take_digit(sample);
    const std::uint32_t* of_row = marks.of(sample, y);
    const std::uint32_t* of_column = marks.of(sample, regions.height.value() + x);
    auto sum = splat<N>(0);
    for (int word = 0; word < marks.words.value(); ++word) {
      const int first = sample * regions.per_sample.value() + word * kBoxesInAWord;
      for (std::uint32_t bits = of_row[word] & of_column[word]; bits != 0; bits &= bits - 1) {
        gather(first + lowest_bit(bits), y, x, at.column, sum);
      }
    }
    dx.store(at.index, sum);
  }

  template <int N>
  TRAINER_INLINE void gather(int box, int y, int x, int channel, Lanes<N>& sum) const {
    const int bins = regions.bins.value();
    const SampledAxis down = regions.down(box);
    const SampledAxis across = regions.across(box);
    const SampledAxis::Bins rows = down.bins_near(y, bins);
    const SampledAxis::Bins columns = across.bins_near(x, bins);
    for (int bin_y = rows.begin; bin_y < rows.end; ++bin_y) {
      const float row_weight = down.weight(bin_y, y);
      for (int bin_x = columns.begin; row_weight != 0 && bin_x < columns.end; ++bin_x) {
        const float weight = row_weight * across.weight(bin_x, x);
        if (weight == 0) continue;
        const int bin = (box * bins + bin_y) * bins + bin_x;
        sum = lanewise([=](auto total, auto gradient) { return total + gradient * weight; }, sum,
                       dy.load<N>(bin * regions.channels + channel));
      }
    }
  }
};

}  // namespace trainer::kernels
