// Convolutions with one filter for each channel. Each line of the output meets a line of the input
// once for each tap, while both are in the cache.

#include <algorithm>

#include "device/cpu/own_routine.h"
#include "device/cpu/vectors.h"

namespace trainer {
namespace {

using Pass = Convolution::Pass;

class Depthwise : public Routine {
 public:
  Depthwise(const Convolution& p, int threads) : pass_(p.pass), v_(p), threads_(threads) {}

  std::size_t workspace_bytes() const override {
    return pass_ == Pass::weight_gradient ? threads_ * v_.taps() * v_.channels * sizeof(float) : 0;
  }

  void run(const Operands& io, std::byte* workspace) override {
    auto* partial = reinterpret_cast<float*>(workspace);
    const std::int64_t filter = v_.taps() * v_.channels;
    in_parallel(threads_, [&](int part) {
      const Stretch samples(v_.batch, part, threads_);
      float* out = floats(io.out());
      if (pass_ == Pass::forward) {
        return sweep<Pass::forward>(floats(io.in(0)), floats(io.in(1)), out, samples);
      }
      if (pass_ == Pass::input_gradient) {
        return sweep<Pass::input_gradient>(out, floats(io.in(1)), floats(io.in(0)), samples);
      }
      std::fill_n(partial + part * filter, filter, 0.0F);
      sweep<Pass::weight_gradient>(floats(io.in(0)), partial + part * filter, floats(io.in(1)),
                                   samples);
    });
    if (pass_ != Pass::weight_gradient) return;
    sum_parts(partial, filter, threads_, {floats(io.out()), floats(io.out()) + filter});
  }

 private:
  /// The pass adds the products of two of x, w and y to the third.
  template <Pass kPass>
  void sweep(float* x, float* w, float* y, Stretch samples) const {
    const std::int64_t in_line = v_.x.input * v_.channels, out_line = v_.out_width * v_.channels;
    for (std::int64_t sample = samples.begin; sample < samples.end; ++sample) {
      float* image = x + sample * v_.y.input * in_line;
      if (kPass == Pass::input_gradient) std::fill_n(image, v_.y.input * in_line, 0.0F);
      for (std::int64_t row = 0; row < v_.out_height; ++row) {
        float* line = y + (sample * v_.out_height + row) * out_line;
        if (kPass == Pass::forward) std::fill_n(line, out_line, 0.0F);
        for (std::int64_t tap = 0; tap < v_.taps(); ++tap) {
          const std::int64_t in =
              row * v_.y.stride + tap / v_.x.size * v_.y.dilation - v_.y.pad_before;
          if (in < 0 || in >= v_.y.input) continue;
          meet<kPass>(image + in * in_line, w + tap * v_.channels, line,
                      tap % v_.x.size * v_.x.dilation - v_.x.pad_before);
        }
      }
    }
  }

  template <Pass kPass>
  void meet(float* x, float* w, float* y, std::int64_t shift) const {
    const std::int64_t channels = v_.channels, stride = v_.x.stride;
    const std::int64_t begin = blocks_in(std::max<std::int64_t>(-shift, 0), stride);
    const std::int64_t end = std::min(v_.out_width, blocks_in(v_.x.input - shift, stride));
    vectorize([&](auto widest) {
      for (std::int64_t column = begin; column < end; ++column) {
        float* in = x + (column * stride + shift) * channels;
        float* out = y + column * channels;
        float* sum = kPass == Pass::forward ? out : (kPass == Pass::input_gradient ? in : w);
        const float* first = kPass == Pass::input_gradient ? out : in;
        const float* second = kPass == Pass::weight_gradient ? out : w;
        in_vectors<widest>(channels, [&](auto lanes, std::int64_t c) {
          store<lanes>(sum + c,
                       load<lanes>(sum + c) + load<lanes>(first + c) * load<lanes>(second + c));
        });
      }
    });
  }

  Pass pass_;
  Volume v_;
  int threads_;
};

}  // namespace

std::unique_ptr<Routine> make_depthwise(const Convolution& p, int threads) {
  const bool is_depthwise = p.groups > 1 && p.groups == p.in_channels && p.groups == p.out_channels;
  if (!is_depthwise || p.window.size() > 2 || p.batch < threads) return nullptr;
  return std::make_unique<Depthwise>(p, threads);
}

}  // namespace trainer
