// 3 x 3 and 5 x 5 convolutions with a quarter and a third of the multiplications. A thread takes a
// few dozen tiles from the input to the output within its cache, for a slice of the filters. The
// taps along a volume's depth count as further channels.

#include <algorithm>

#include "device/cpu/own_routine.h"
#include "device/cpu/product.h"
#include "device/cpu/vectors.h"
#include "device/cpu/winograd_transforms.h"

namespace trainer {
namespace {

using Pass = Convolution::Pass;
using winograd::kPoints;
using winograd::kSide;

/// Tiles are taken along a row, so the pixels this far on are needed soon.
constexpr int kAhead = 16;

/// Channels come in multiples of this.
constexpr int kGrain = 8;

template <int N, class Step>
void in_grains(std::int64_t count, const Step& step) {
  std::int64_t first = 0;
  for (; first + N <= count; first += N) step(LaneCount<N>{}, first);
  if constexpr (N > kGrain) {
    if (first < count) step(LaneCount<kGrain>{}, first);
  }
}

/// An input gradient is the convolution of dy with the filter, flipped and transposed.
Convolution as_forward(Convolution p) {
  if (p.pass != Pass::input_gradient) return p;
  std::swap(p.in_channels, p.out_channels);
  for (WindowAxis& axis : p.window) {
    axis = {.input = axis.output(),
            .size = axis.size,
            .pad_before = axis.size - 1 - axis.pad_before,
            .pad_after = axis.size - 1 - axis.pad_after};
  }
  return p;
}

template <int kSize>
class Winograd : public Routine {
 public:
  static constexpr int kOutputs = kSide + 1 - kSize;  ///< Of a tile, along each axis.

  Winograd(const Convolution& p, int threads)
      : pass_(p.pass),
        v_(as_forward(p)),
        depth_(v_.z.size * v_.channels),
        tile_rows_(blocks_in(v_.out_height, kOutputs)),
        tile_columns_(blocks_in(v_.out_width, kOutputs)),
        tiles_(v_.batch * v_.out_depth * tile_rows_ * tile_columns_) {
    const std::int64_t widest = v_.filters >= 128 * threads && depth_ <= 256 ? 128 : 64;
    width_ = std::min(widest, v_.filters);
    while (v_.filters % width_ != 0) width_ -= kGrain;
    panel_ = std::min<std::int64_t>(Product::block_columns(), width_);
    while (width_ % panel_ != 0) panel_ -= kGrain;
    block_ = pass_ != Pass::weight_gradient && depth_ * width_ <= 32 * 64 ? 24 : 48;

    const std::int64_t slices = v_.filters / width_;
    // Threads that share a slice each need a copy of it, so of equally quick ways, take the widest.
    const auto time_with = [&](int parts) {
      const int sharers = threads / parts;
      return static_cast<double>(blocks_in(slices, parts)) / sharers;
    };
    for (int parts = 2; parts <= std::min<std::int64_t>(slices, threads); ++parts) {
      if (time_with(parts) <= time_with(slice_parts_)) slice_parts_ = parts;
    }
    tile_parts_ = static_cast<int>(std::min<std::int64_t>(threads / slice_parts_, tiles_));

    // Strides that are powers of two would put all of a tile into one set of the cache.
    constexpr std::int64_t kSkew = 16;
    input_stride_ = depth_ + (depth_ % 128 == 0 ? kSkew : 0);
    input_plane_ = block_ * input_stride_ + kSkew;
    output_plane_ = block_ * width_ + kSkew;
    filter_plane_ = depth_ * width_ + kSkew;
    by_tile_ = multiples(block_, input_stride_);
    by_channel_ = multiples(depth_, 1);
    inputs_ = own_.add(kPoints * input_plane_);
    outputs_ = own_.add(kPoints * output_plane_);
    filter_ = own_.add(kPoints * filter_plane_);
    if (pass_ == Pass::input_gradient) shared_.add(v_.filter_count());
    if (pass_ == Pass::weight_gradient) {
      shared_.add(tile_parts_ > 1 ? tile_parts_ * v_.filter_count() : 0);
      bias_sums_ = shared_.add(tile_parts_ * v_.filters);
    }
  }

  std::size_t workspace_bytes() const override {
    return (shared_.size() + own_.size() * slice_parts_ * tile_parts_) * sizeof(float);
  }

  void run(const Operands& io, std::byte* workspace) override {
    auto* shared = reinterpret_cast<float*>(workspace);
    if (pass_ == Pass::weight_gradient) return run_weight_gradient(io, shared);
    const float* w = floats(io.in(1));
    if (pass_ == Pass::input_gradient) w = flip(w, shared);
    const VectorEpilogue epilogue(io.epilogue());
    for_each_task(shared, [&](const Task& task) {
      transform_filter(w, task);
      for_each_block(task, [&](const Block& block) {
        transform_inputs(floats(io.in(0)), block, task);
        Product{.rows = block.count,
                .columns = panel_,
                .depth = depth_,
                .a = task.own + inputs_,
                .a_rows = by_tile_.data(),
                .a_depth = by_channel_.data(),
                .b = task.own + filter_,
                .b_stride = panel_,
                .c = task.own + outputs_,
                .c_stride = width_,
                .outer = {kPoints, input_plane_, filter_plane_, output_plane_},
                .inner = {width_ / panel_, 0, depth_ * panel_, panel_}}
            .run();
        collect_outputs(floats(io.out()), epilogue, block, task);
      });
    });
    if (pass_ == Pass::forward) mend_blank_windows(v_, io, slice_parts_ * tile_parts_);
  }

 private:
  struct Task {
    std::int64_t first_filter;
    int tile_part;
    float* own;
  };
  struct Block {
    std::int64_t first, count;
  };
  struct Tile {
    std::int64_t sample, z, y, x;  ///< Of its first output.
  };

  void for_each_task(float* shared, const std::function<void(const Task&)>& work) const {
    in_parallel(slice_parts_ * tile_parts_, [&](int part) {
      float* own = shared + shared_.size() + part * own_.size();
      const Stretch slices(v_.filters / width_, part % slice_parts_, slice_parts_);
      for (std::int64_t slice = slices.begin; slice < slices.end; ++slice) {
        work({slice * width_, part / slice_parts_, own});
      }
    });
  }

  template <class Work>
  void for_each_block(const Task& task, const Work& work) const {
    const Stretch mine(tiles_, task.tile_part, tile_parts_);
    for (std::int64_t first = mine.begin; first < mine.end; first += block_) {
      work({first, std::min(block_, mine.end - first)});
    }
  }

  template <class Visit>
  void for_each_tile(const Block& block, const Visit& visit) const {
    const std::int64_t row = block.first / tile_columns_, plane = row / tile_rows_;
    Tile tile{plane / v_.out_depth, plane % v_.out_depth, row % tile_rows_ * kOutputs,
              block.first % tile_columns_ * kOutputs};
    for (std::int64_t t = 0; t < block.count; ++t) {
      visit(t, tile);
      if ((tile.x += kOutputs) < v_.out_width) continue;
      tile.x = 0;
      if ((tile.y += kOutputs) < v_.out_height) continue;
      tile.y = 0;
      if (++tile.z < v_.out_depth) continue;
      tile = {tile.sample + 1};
    }
  }

  std::int64_t output_index(const Tile& tile) const {
    const std::int64_t row = (tile.sample * v_.out_depth + tile.z) * v_.out_height + tile.y;
    return (row * v_.out_width + tile.x) * v_.filters;
  }

  const float* flip(const float* w, float* flipped) const {
    const std::int64_t size = v_.channels * v_.filters;
    const int parts = slice_parts_ * tile_parts_;
    in_parallel(parts, [&](int part) {
      const Stretch taps(v_.taps(), part, parts);
      for (std::int64_t tap = taps.begin; tap < taps.end; ++tap) {
        transpose(w + (v_.taps() - 1 - tap) * size, v_.filters, v_.channels, flipped + tap * size,
                  v_.filters);
      }
    });
    return flipped;
  }

  /// Calls visit(lanes, the first tap's index in the filter, the first point's place).
  template <class Visit>
  void for_each_filter_vector(const Task& task, const Visit& visit) const {
    vectorize([&](auto widest) {
      for (std::int64_t k = 0; k < depth_; ++k) {
        const std::int64_t row = k / v_.channels * kSize * kSize * v_.channels + k % v_.channels;
        for (std::int64_t first = 0; first < width_; first += panel_) {
          in_grains<widest>(panel_, [&](auto lanes, std::int64_t f) {
            visit(lanes, row * v_.filters + task.first_filter + first + f,
                  task.own + filter_ + first * depth_ + k * panel_ + f);
          });
        }
      }
    });
  }

  void transform_filter(const float* w, const Task& task) const {
    const std::int64_t tap = v_.channels * v_.filters, plane = filter_plane_;
    for_each_filter_vector(task, [&](auto lanes, std::int64_t index, float* points) {
      winograd::on_both_axes<kSize>(
          [&](int i, int j) { return load<lanes>(w + index + (i * kSize + j) * tap); },
          [](const auto& line) { return winograd::scale(winograd::evaluate(line)); },
          [&](int i, int j, auto value) { store<lanes>(points + (i * kSide + j) * plane, value); });
    });
  }

  void collect_filter(float* dw, const Task& task) const {
    const std::int64_t tap = v_.channels * v_.filters, plane = filter_plane_;
    for_each_filter_vector(task, [&](auto lanes, std::int64_t index, const float* points) {
      winograd::on_both_axes<kSide>(
          [&](int i, int j) { return load<lanes>(points + (i * kSide + j) * plane); },
          [](const auto& line) { return winograd::collect<kSize>(winograd::scale(line)); },
          [&](int i, int j, auto value) {
            store<lanes>(dw + index + (i * kSize + j) * tap, value);
          });
    });
  }

  template <int N, class IsInside>
  void transform_input(const float* x, std::int64_t corner, float* to, IsInside is_inside) const {
    const std::int64_t channels = v_.channels, line = v_.x.input * channels, plane = input_plane_;
    in_grains<N>(channels, [&](auto lanes, std::int64_t c) {
      winograd::on_both_axes<kSide>(
          [&](int i, int j) {
            __builtin_prefetch(x + (corner + i * line + (j + kAhead) * channels + c));
            return is_inside(i, j) ? load<lanes>(x + (corner + i * line + j * channels + c))
                                   : Vector<lanes>{};
          },
          [](const auto& six) { return winograd::spread(six); },
          [&](int i, int j, auto value) { store<lanes>(to + (i * kSide + j) * plane + c, value); });
    });
  }

  /// A bit for each of the six positions from `first` on that lies within `size`.
  static unsigned inside(std::int64_t first, std::int64_t size) {
    const auto below = [](std::int64_t count) {
      return (1U << static_cast<unsigned>(std::clamp<std::int64_t>(count, 0, kSide))) - 1;
    };
    return below(size - first) & ~below(-first);
  }

  void transform_inputs(const float* x, const Block& block, const Task& task) const {
    constexpr unsigned kAll = (1U << kSide) - 1;
    vectorize([&](auto widest) {
      for_each_tile(block, [&](std::int64_t t, const Tile& tile) {
        const std::int64_t top = tile.y - v_.y.pad_before, left = tile.x - v_.x.pad_before;
        const unsigned columns = inside(left, v_.x.input);
        for (std::int64_t tap = 0; tap < v_.z.size; ++tap) {
          const std::int64_t z = tile.z + tap - v_.z.pad_before;
          const unsigned rows = z >= 0 && z < v_.z.input ? inside(top, v_.y.input) : 0;
          const std::int64_t corner =
              (((tile.sample * v_.z.input + z) * v_.y.input + top) * v_.x.input + left) *
              v_.channels;
          float* to = task.own + inputs_ + t * input_stride_ + tap * v_.channels;
          if ((rows & columns) == kAll) {
            transform_input<widest>(x, corner, to, [](int, int) { return true; });
          } else {
            transform_input<widest>(x, corner, to, [=](unsigned i, unsigned j) {
              return (rows >> i & columns >> j & 1U) != 0;
            });
          }
        }
      });
    });
  }

  /// Calls visit(lanes, filter, the first point's place, locate) for each vector of a tile's
  /// outputs. locate(i, j) gives an index in y, or a negative one beyond its edge.
  template <class Visit>
  void for_each_output_vector(const Block& block, const Task& task, const Visit& visit) const {
    const std::int64_t filters = v_.filters, line = v_.out_width * filters;
    vectorize([&](auto widest) {
      for_each_tile(block, [&](std::int64_t t, const Tile& tile) {
        const std::int64_t rows = v_.out_height - tile.y, columns = v_.out_width - tile.x;
        const std::int64_t corner = output_index(tile);
        in_grains<widest>(width_, [&](auto lanes, std::int64_t f) {
          const std::int64_t filter = task.first_filter + f;
          visit(lanes, filter, task.own + outputs_ + t * width_ + f, [&](int i, int j) {
            return i < rows && j < columns ? corner + i * line + j * filters + filter : -1;
          });
        });
      });
    });
  }

  void collect_outputs(float* y, VectorEpilogue epilogue, const Block& block,
                       const Task& task) const {
    const std::int64_t plane = output_plane_;
    for_each_output_vector(
        block, task, [=](auto lanes, std::int64_t filter, const float* points, auto locate) {
          winograd::on_both_axes<kSide>(
              [&](int i, int j) { return load<lanes>(points + (i * kSide + j) * plane); },
              [](const auto& six) { return winograd::collect<kOutputs>(six); },
              [&](int i, int j, auto value) {
                const std::int64_t index = locate(i, j);
                if (index >= 0)
                  store<lanes>(y + index, epilogue.apply<lanes>(value, index, filter));
              });
        });
  }

  void transform_gradients(const float* dy, float* sums, const Block& block,
                           const Task& task) const {
    const std::int64_t plane = output_plane_;
    for_each_output_vector(
        block, task, [=](auto lanes, std::int64_t filter, float* points, auto locate) {
          Vector<lanes> sum{};
          winograd::on_both_axes<kOutputs>(
              [&](int i, int j) {
                const std::int64_t index = locate(i, j);
                const Vector<lanes> value = index >= 0 ? load<lanes>(dy + index) : Vector<lanes>{};
                sum += value;
                return value;
              },
              [](const auto& line) { return winograd::evaluate(line); },
              [&](int i, int j, auto value) {
                store<lanes>(points + (i * kSide + j) * plane, value);
              });
          store<lanes>(sums + filter, sum + load<lanes>(sums + filter));
        });
  }

  void run_weight_gradient(const Operands& io, float* shared) const {
    float* dw = floats(io.out());
    for_each_task(shared, [&](const Task& task) {
      float* sums = shared + bias_sums_ + task.tile_part * v_.filters;
      std::fill_n(sums + task.first_filter, width_, 0.0F);
      bool accumulates = false;
      for_each_block(task, [&](const Block& block) {
        transform_inputs(floats(io.in(0)), block, task);
        transform_gradients(floats(io.in(1)), sums, block, task);
        Product{.rows = depth_,
                .columns = panel_,
                .depth = block.count,
                .a = task.own + inputs_,
                .a_rows = by_channel_.data(),
                .a_depth = by_tile_.data(),
                .b = task.own + outputs_,
                .b_stride = width_,
                .c = task.own + filter_,
                .c_stride = panel_,
                .accumulates = std::exchange(accumulates, true),
                .outer = {kPoints, input_plane_, output_plane_, filter_plane_},
                .inner = {width_ / panel_, 0, panel_, depth_ * panel_}}
            .run();
      });
      collect_filter(tile_parts_ > 1 ? shared + task.tile_part * v_.filter_count() : dw, task);
    });
    if (tile_parts_ > 1) {
      sum_parts(shared, v_.filter_count(), tile_parts_, {dw, dw + v_.filter_count()});
    }
    if (float* bias = floats(io.out(1))) {
      sum_parts(shared + bias_sums_, v_.filters, tile_parts_, {bias, bias + v_.filters});
    }
  }

  Pass pass_;
  Volume v_;
  std::int64_t depth_;  ///< Of the products: the channels of all taps in depth.
  std::int64_t tile_rows_, tile_columns_, tiles_;
  std::int64_t width_ = 0;  ///< The filters of a slice. They lie in panels, as Product takes them.
  std::int64_t panel_ = 0;
  std::int64_t block_ = 0;  ///< The tiles that are taken at once.
  int slice_parts_ = 1, tile_parts_ = 1;
  std::int64_t input_stride_ = 0, input_plane_ = 0, output_plane_ = 0, filter_plane_ = 0;
  Offsets by_tile_, by_channel_;
  Scratch shared_, own_;
  std::int64_t bias_sums_ = 0, inputs_ = 0, outputs_ = 0, filter_ = 0;
};

}  // namespace

std::unique_ptr<Routine> make_winograd(const Convolution& p, int threads) {
  const Volume v(p);
  const auto is_plain = [](const WindowAxis& axis) {
    return axis.stride == 1 && axis.dilation == 1 && axis.pad_before < axis.size &&
           axis.pad_after < axis.size;
  };
  // In a tiny image, most of a tile is padding.
  constexpr std::int64_t kSmallestSide = 4;
  if (p.groups != 1 || !std::ranges::all_of(p.window, is_plain) || v.y.size != v.x.size ||
      v.channels % kGrain != 0 || v.filters % kGrain != 0 ||
      std::min(v.out_height, v.out_width) < kSmallestSide) {
    return nullptr;
  }
  std::unique_ptr<Routine> routine;
  if (v.x.size == 3) routine = std::make_unique<Winograd<3>>(p, threads);
  if (v.x.size == 5) routine = std::make_unique<Winograd<5>>(p, threads);
  // Its workspace grows with the threads and with the filter, and must not dwarf the tensors.
  constexpr std::size_t kAlwaysAllowed = 32U << 20U;
  const std::size_t y_bytes = TensorSpec{output_shape(p.window, p.batch, p.out_channels)}.bytes();
  if (routine && routine->workspace_bytes() > std::max(kAlwaysAllowed, y_bytes)) routine.reset();
  return routine;
}

}  // namespace trainer
