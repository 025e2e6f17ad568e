// Convolutions whose filter is small enough for the nearest cache, as in a first layer. A band of
// the input is padded with zeros, and is then the left side of one product as it lies.

#include <algorithm>

#include "device/cpu/own_routine.h"
#include "device/cpu/product.h"
#include "device/cpu/vectors.h"

namespace trainer {
namespace {

class Direct : public Routine {
 public:
  Direct(const Convolution& p, int threads)
      : writes_filter_(p.pass == Convolution::Pass::weight_gradient), v_(p) {
    constexpr std::int64_t kBandOutputs = 6144;
    band_rows_ =
        std::clamp<std::int64_t>(kBandOutputs / (v_.out_width * v_.filters), 1, v_.out_height);
    bands_ = blocks_in(v_.out_height, band_rows_);
    parts_ = static_cast<int>(std::min<std::int64_t>(threads, v_.batch * v_.out_depth * bands_));
    height_ = (band_rows_ - 1) * v_.y.stride + v_.y.reach();
    width_ = (v_.out_width - 1) * v_.x.stride + v_.x.reach();
    for (std::int64_t i = 0; i < band_rows_ * v_.out_width; ++i) {
      positions_.push_back(
          offset_of(0, i / v_.out_width * v_.y.stride, i % v_.out_width * v_.x.stride));
    }
    for (std::int64_t i = 0; i < v_.taps() * v_.channels; ++i) {
      const std::int64_t tap = i / v_.channels, row = tap / v_.x.size;
      patch_.push_back(offset_of(row / v_.y.size, row % v_.y.size * v_.y.dilation,
                                 tap % v_.x.size * v_.x.dilation) +
                       i % v_.channels);
    }
    own_.add(offset_of(v_.z.size, 0, 0));
    filter_sums_ = own_.add(writes_filter_ ? v_.filter_count() : 0);
    bias_sums_ = own_.add(writes_filter_ ? v_.filters : 0);
  }

  std::size_t workspace_bytes() const override { return parts_ * own_.size() * sizeof(float); }

  void run(const Operands& io, std::byte* workspace) override {
    auto* all = reinterpret_cast<float*>(workspace);
    in_parallel(parts_, [&](int part) {
      float* own = all + part * own_.size();
      std::fill_n(own, own_.size(), 0.0F);
      const Stretch mine(v_.batch * v_.out_depth * bands_, part, parts_);
      for (std::int64_t band = mine.begin; band < mine.end; ++band) run_band(io, band, own);
    });
    if (!writes_filter_) return;
    float* dw = floats(io.out());
    sum_parts(all + filter_sums_, own_.size(), parts_, {dw, dw + v_.filter_count()});
    if (float* bias = floats(io.out(1))) {
      sum_parts(all + bias_sums_, own_.size(), parts_, {bias, bias + v_.filters});
    }
  }

 private:
  std::int32_t offset_of(std::int64_t z, std::int64_t y, std::int64_t x) const {
    return static_cast<std::int32_t>(((z * height_ + y) * width_ + x) * v_.channels);
  }

  /// The padding at the sides stays zero from band to band.
  void copy_band(const float* x, std::int64_t plane, std::int64_t top, float* to) const {
    const std::int64_t count = std::min(v_.x.input, width_ - v_.x.pad_before) * v_.channels;
    for (std::int64_t tap = 0; tap < v_.z.size; ++tap) {
      const std::int64_t z =
          plane % v_.out_depth * v_.z.stride + tap * v_.z.dilation - v_.z.pad_before;
      const std::int64_t first_line = (plane / v_.out_depth * v_.z.input + z) * v_.y.input;
      for (std::int64_t row = 0; row < height_; ++row) {
        const std::int64_t y = top * v_.y.stride + row - v_.y.pad_before;
        float* line = to + offset_of(tap, row, v_.x.pad_before);
        if (z < 0 || z >= v_.z.input || y < 0 || y >= v_.y.input) {
          std::fill_n(line, count, 0.0F);
        } else {
          std::copy_n(x + (first_line + y) * v_.x.input * v_.channels, count, line);
        }
      }
    }
  }

  void run_band(const Operands& io, std::int64_t band, float* own) const {
    const std::int64_t plane = band / bands_, top = band % bands_ * band_rows_;
    const std::int64_t first = (plane * v_.out_height + top) * v_.out_width;
    const std::int64_t count = std::min(band_rows_, v_.out_height - top) * v_.out_width;
    copy_band(floats(io.in(0)), plane, top, own);
    if (writes_filter_) {
      const float* dy = floats(io.in(1)) + first * v_.filters;
      add_column_sums(dy, count, {own + bias_sums_, own + bias_sums_ + v_.filters});
      Product{.rows = std::ssize(patch_),
              .columns = v_.filters,
              .depth = count,
              .a = own,
              .a_rows = patch_.data(),
              .a_depth = positions_.data(),
              .b = dy,
              .b_stride = v_.filters,
              .c = own + filter_sums_,
              .c_stride = v_.filters,
              .accumulates = true}
          .run();
      return;
    }
    float* y = floats(io.out());
    Product{.rows = count,
            .columns = v_.filters,
            .depth = std::ssize(patch_),
            .a = own,
            .a_rows = positions_.data(),
            .a_depth = patch_.data(),
            .b = floats(io.in(1)),
            .b_stride = v_.filters,
            .c = y + first * v_.filters,
            .c_stride = v_.filters}
        .run();
    vectorize([&, epilogue = VectorEpilogue(io.epilogue())](auto widest) {
      epilogue.apply_to_rows<widest>(y, first, first + count, v_.filters);
    });
  }

  bool writes_filter_;
  Volume v_;
  std::int64_t band_rows_ = 0, bands_ = 0;  ///< Of the output, in each plane.
  std::int64_t height_ = 0, width_ = 0;     ///< Of a band's padded input.
  int parts_ = 1;
  Offsets positions_, patch_;
  Scratch own_;
  std::int64_t filter_sums_ = 0, bias_sums_ = 0;
};

}  // namespace

std::unique_ptr<Routine> make_direct(const Convolution& p, int threads) {
  constexpr std::int64_t kLargestFilter = 1 << 15, kLargestBand = 1 << 22;
  const Volume v(p);
  const std::int64_t least_band = v.z.size * v.y.reach() * (v.x.input + v.x.reach()) * v.channels;
  // Product takes fewer than four filters one at a time, which only a small patch can afford.
  const bool is_too_narrow = v.filters < 4 && v.taps() * v.channels > 512;
  if (p.groups != 1 || is_too_narrow || p.pass == Convolution::Pass::input_gradient ||
      v.filter_count() > kLargestFilter || least_band > kLargestBand) {
    return nullptr;
  }
  return std::make_unique<Direct>(p, threads);
}

}  // namespace trainer
