// The input gradient, or a transposed convolution, for any strides and a small filter. One product
// gives each output's share for its whole window, which is then added where it belongs.

#include <algorithm>

#include "device/cpu/own_routine.h"
#include "device/cpu/product.h"
#include "device/cpu/vectors.h"

namespace trainer {
namespace {

class Scattering : public Routine {
 public:
  Scattering(const Convolution& p, int threads)
      : v_(p),
        threads_(threads),
        patch_(v_.taps() * v_.channels),
        by_position_(multiples(kRun, v_.filters)),
        by_filter_(multiples(v_.filters, 1)) {
    own_.add(v_.filter_count());
    patches_ = own_.add(kRun * patch_);
  }

  std::size_t workspace_bytes() const override { return threads_ * own_.size() * sizeof(float); }

  /// Each thread owns whole lines of dx, so no two add to the same element.
  void run(const Operands& io, std::byte* workspace) override {
    in_parallel(threads_, [&](int part) {
      float* own = reinterpret_cast<float*>(workspace) + part * own_.size();
      transpose(floats(io.in(1)), patch_, v_.filters, own, patch_);
      const Stretch mine(v_.batch * v_.z.input * v_.y.input, part, threads_);
      for (std::int64_t line = mine.begin; line < mine.end; ++line) fill_line(io, line, own);
    });
  }

 private:
  static constexpr std::int64_t kRun = 8 * Product::kBlockRows;

  /// The output whose tap reads this input, or a negative number.
  static std::int64_t reader(const WindowAxis& axis, std::int64_t input, std::int64_t tap) {
    const std::int64_t start = input + axis.pad_before - tap * axis.dilation;
    return start % axis.stride == 0 && start / axis.stride < axis.output() ? start / axis.stride
                                                                           : -1;
  }

  void fill_line(const Operands& io, std::int64_t line, float* own) const {
    const std::int64_t plane = line / v_.y.input;
    float* dx = floats(io.out());
    float* to = dx + line * v_.x.input * v_.channels;
    std::fill_n(to, v_.x.input * v_.channels, 0.0F);
    for (std::int64_t row = 0; row < v_.z.size * v_.y.size; ++row) {
      const std::int64_t z = reader(v_.z, plane % v_.z.input, row / v_.y.size);
      const std::int64_t y = reader(v_.y, line % v_.y.input, row % v_.y.size);
      if (z < 0 || y < 0) continue;
      const std::int64_t from = (plane / v_.z.input * v_.out_depth + z) * v_.out_height + y;
      add_line(floats(io.in(0)) + from * v_.out_width * v_.filters, row, to, own);
    }
    vectorize([&, epilogue = VectorEpilogue(io.epilogue())](auto widest) {
      epilogue.apply_to_rows<widest>(dx, line * v_.x.input, (line + 1) * v_.x.input, v_.channels);
    });
  }

  /// What a line of dy gives through one row of the filter.
  void add_line(const float* dy, std::int64_t row, float* to, float* own) const {
    const std::int64_t channels = v_.channels, width = v_.x.size * channels;
    for (std::int64_t first = 0; first < v_.out_width; first += kRun) {
      const std::int64_t count = std::min(kRun, v_.out_width - first);
      Product{.rows = count,
              .columns = width,
              .depth = v_.filters,
              .a = dy + first * v_.filters,
              .a_rows = by_position_.data(),
              .a_depth = by_filter_.data(),
              .b = own + row * width,
              .b_stride = patch_,
              .c = own + patches_,
              .c_stride = width}
          .run();
      vectorize([&, axis = v_.x](auto widest) {
        const float* share = own + patches_;
        for (std::int64_t out = first; out < first + count; ++out) {
          for (std::int64_t tap = 0; tap < axis.size; ++tap, share += channels) {
            const std::int64_t x = out * axis.stride + tap * axis.dilation - axis.pad_before;
            if (x < 0 || x >= axis.input) continue;
            in_vectors<widest>(channels, [&](auto lanes, std::int64_t c) {
              float* sum = to + x * channels + c;
              store<lanes>(sum, load<lanes>(sum) + load<lanes>(share + c));
            });
          }
        }
      });
    }
  }

  Volume v_;
  int threads_;
  std::int64_t patch_;
  Offsets by_position_, by_filter_;
  Scratch own_;  ///< The transposed filter comes first.
  std::int64_t patches_ = 0;
};

}  // namespace

std::unique_ptr<Routine> make_scattering(const Convolution& p, int threads) {
  constexpr std::int64_t kLargestFilter = 1 << 15;
  if (p.groups != 1 || p.pass != Convolution::Pass::input_gradient ||
      Volume(p).filter_count() > kLargestFilter) {
    return nullptr;
  }
  return std::make_unique<Scattering>(p, threads);
}

}  // namespace trainer
