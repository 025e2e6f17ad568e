// 3 x 3 and 5 x 5 convolutions with a quarter and a third of the multiplications. A thread takes a
// few dozen tiles from the input to the output within its cache, for a slice of the filters. The
// taps along a volume's depth count as further channels, and tiles are taken along the depth first,
// so that they share their transformed inputs.
//
// A 4 x 4 filter with strides of two is four of 2 x 2, one for each phase of the larger image: its
// pixels with the same remainders by the strides. They need two fifths of the multiplications. The
// phases count as further channels, or in an input gradient as further slices.

#include <algorithm>
#include <array>
#include <utility>

#include "device/cpu/own_routine.h"
#include "device/cpu/product.h"
#include "device/cpu/winograd_transforms.h"

namespace trainer {
namespace {

using Pass = Convolution::Pass;

/// The filter is read in short pieces, which the processor would not prefetch by itself.
constexpr int kChannelsAhead = 4;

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

/// An input gradient is the convolution of dy with the filter, flipped and transposed. With
/// strides, dy's pixels lie that far apart, with zeros between them.
Convolution as_forward(Convolution p) {
  if (p.pass != Pass::input_gradient) return p;
  std::swap(p.in_channels, p.out_channels);
  for (WindowAxis& axis : p.window) {
    axis = {.input = axis.output(),
            .size = axis.size,
            .pad_before = axis.size - 1 - axis.pad_before,
            .pad_after = axis.input + axis.pad_before - axis.output()};
  }
  return p;
}

/// Tiles of the input have kSide x kSide pixels.
template <int kSide, int kStride>
class Winograd : public Routine {
 public:
  Winograd(const Convolution& p, int threads)
      : pass_(p.pass),
        v_(as_forward(p)),
        spacing_(pass_ == Pass::input_gradient ? p.window.back().stride : 1),
        size_(v_.x.size / kStride),
        outputs_((kSide + 1 - size_) * spacing_),
        layers_(v_.z.size * step() * step()),
        depth_(layers_ * v_.channels),
        tile_rows_(blocks_in(v_.out_height, outputs_)),
        tile_columns_(blocks_in(v_.out_width, outputs_)),
        tiles_(v_.batch * v_.out_depth * tile_rows_ * tile_columns_) {
    choose_parts(threads);
    const std::int64_t mine = blocks_in(tiles_, tile_parts_);
    block_ = pass_ != Pass::weight_gradient && depth_ * width_ <= 32 * 64 ? 24 : 48;
    if (mine <= kMostTiles) block_ = mine;
    // With one block, the filter is transformed a chunk at a time, as it is needed. Each chunk adds
    // to the outputs' points, which only long chunks repay once those are too many for the cache.
    keeps_filter_ = block_ < mine;
    const bool adds_far =
        !keeps_filter_ && pass_ != Pass::weight_gradient && mine > Product::kRowGrain;
    const std::int64_t chunk_words = adds_far ? 4 * kChunkWords : kChunkWords;
    chunk_ = std::min(even_part(v_.channels, chunk_words / (kPoints * width_), 16), v_.channels);
    kept_depth_ = keeps_filter_ ? depth_ : chunk_;

    // Strides that are powers of two would put all of a tile into one set of the cache.
    constexpr std::int64_t kSkew = 16;
    const std::int64_t columns = blocks_in(block_ - 1, v_.out_depth) + 1;
    input_stride_ = v_.channels + (v_.channels % 128 == 0 ? kSkew : 0);
    const auto plane = [](std::int64_t words) { return round_up(words, 2 * kSkew) + kSkew; };
    input_plane_ = plane((block_ + columns * (layers_ - 1)) * input_stride_);
    output_plane_ = plane(block_ * width_);
    filter_plane_ = plane(Panels::size_for(kept_depth_, width_));
    for (std::int64_t k = 0; k < depth_; ++k) {
      by_channel_.push_back(
          static_cast<std::int32_t>(k / v_.channels * input_stride_ + k % v_.channels));
    }
    own_.add(kPoints * input_plane_);
    output_points_ = own_.add(kPoints * output_plane_);
    filter_points_ = own_.add(kPoints * filter_plane_);
    flipped_ = own_.add(pass_ == Pass::input_gradient ? size_ * size_ * chunk_ * width_ : 0);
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
    in_parallel(slice_parts_ * tile_parts_, [&](int part) {
      const Stretch mine(slices(), part % slice_parts_, slice_parts_);
      const int tile_part = part / slice_parts_;
      Task task{.tiles = Stretch(tiles_, tile_part, tile_parts_),
                .own = shared + shared_.size() + part * own_.size()};
      for (std::int64_t slice = mine.begin; slice < mine.end; ++slice) {
        task.first_filter = slice * width_ % v_.filters;
        const std::int64_t phase = slice * width_ / v_.filters;
        if (std::exchange(task.phase, phase) != phase) task.first_tile = -1;
        if (pass_ == Pass::weight_gradient) {
          float* dw = tile_parts_ > 1 ? shared + tile_part * v_.filter_count() : floats(io.out());
          sum_slice(io, dw, shared + bias_sums_ + tile_part * v_.filters, task);
        } else {
          convolve_slice(io, task);
        }
      }
    });
    if (pass_ != Pass::weight_gradient) {
      return mend_blank_windows(v_, spacing_, io, slice_parts_ * tile_parts_);
    }
    if (tile_parts_ > 1) {
      sum_parts(shared, v_.filter_count(), tile_parts_, v_.filter_count(), io.out());
    }
    if (io.out(1).values) {
      sum_parts(shared + bias_sums_, v_.filters, tile_parts_, v_.filters, io.out(1));
    }
  }

 private:
  static constexpr int kPoints = kSide * kSide;
  static constexpr std::int64_t kMostTiles = 72;
  static constexpr std::int64_t kChunkWords = kCacheWords * 3 / 4;

  /// One thread's work on one slice of the filters.
  struct Task {
    Stretch tiles;
    float* own;
    std::int64_t first_filter = 0, phase = 0;
    std::int64_t first_tile = -1, count = 0;         ///< Of the block whose inputs are transformed.
    std::array<std::int32_t, kMostTiles> by_tile{};  ///< Where each of its tiles has them.
  };
  struct Tile {
    std::int64_t sample, z, y, x;  ///< Of its first output.
  };
  /// Some channels of one layer.
  struct Chunk {
    std::int64_t layer, channel, channels;
    std::int64_t first;  ///< Within the products' depth.
  };

  /// The taps that a layer has in a task's phase, and the pixels under them.
  struct Taps {
    std::int64_t first;    ///< In the filter. The others follow kStride apart along both axes.
    std::int64_t z, y, x;  ///< The pixel under it, for the first output.
  };

  /// Between the pixels of a tile of the input.
  std::int64_t step() const { return kStride == 1 ? 1 : kStride / spacing_; }
  std::int64_t slices() const { return v_.filters / width_ * spacing_ * spacing_; }

  /// The place in the input that goes with a tile's first output, apart from the padding.
  std::int64_t source(std::int64_t output) const {
    return spacing_ == 1 ? output * kStride : output / kStride;
  }

  Taps taps_of(std::int64_t layer, const Task& task) const {
    const auto along = [&](const WindowAxis& axis, std::int64_t phase) {
      if (spacing_ == 1) return std::pair(phase, phase - axis.pad_before);
      return std::pair((axis.pad_before - phase) % kStride, (phase - axis.pad_before) / kStride);
    };
    const std::int64_t z = kStride == 1 ? layer : 0, phase = layer - z + task.phase;
    const auto [row, y] = along(v_.y, phase / kStride);
    const auto [column, x] = along(v_.x, phase % kStride);
    return {(z * v_.y.size + row) * v_.x.size + column, z - v_.z.pad_before, y, x};
  }

  /// A bit for each of a tile's pixels from `first` on that lies within `size`.
  unsigned inside(std::int64_t first, std::int64_t size) const {
    const auto below = [&](std::int64_t end) {
      const std::int64_t count = step() == 1 ? end : blocks_in(end, kStride);
      return (1U << static_cast<unsigned>(std::clamp<std::int64_t>(count, 0, kSide))) - 1;
    };
    return below(size - first) & ~below(-first);
  }

  void choose_parts(int threads) {
    const bool has_few_tiles = tiles_ <= kMostTiles;
    const bool is_wide = !has_few_tiles && v_.filters >= 128 * threads && depth_ <= 256;
    // With few tiles, the threads should split the filter's transform among them.
    const bool is_narrow = has_few_tiles && v_.filters < 64 * threads;
    width_ = std::min<std::int64_t>(is_wide ? 128 : (is_narrow ? 32 : 64), v_.filters);
    while (v_.filters % width_ != 0) width_ -= kGrain;
    // Threads that share a slice each need a copy of it, so of equally quick ways, take the widest.
    const auto time_with = [&](int parts) {
      const int sharers = threads / parts;
      return static_cast<double>(blocks_in(slices(), parts)) / sharers;
    };
    for (int parts = 2; parts <= std::min<std::int64_t>(slices(), threads); ++parts) {
      if (time_with(parts) <= time_with(slice_parts_)) slice_parts_ = parts;
    }
    tile_parts_ = static_cast<int>(std::min<std::int64_t>(threads / slice_parts_, tiles_));
  }

  template <class Work>
  void for_each_chunk(const Work& work) const {
    for (std::int64_t layer = 0; layer < layers_; ++layer) {
      for (std::int64_t channel = 0; channel < v_.channels; channel += chunk_) {
        work({layer, channel, std::min(chunk_, v_.channels - channel),
              layer * v_.channels + channel});
      }
    }
  }

  template <class Work>
  void for_each_block(kernels::Values x, Task& task, const Work& work) const {
    for (std::int64_t first = task.tiles.begin; first < task.tiles.end; first += block_) {
      if (first != task.first_tile) {
        task.first_tile = first;
        task.count = std::min(block_, task.tiles.end - first);
        transform_inputs(x, task);
      }
      work();
    }
  }

  void convolve_slice(const Operands& io, Task& task) const {
    const Panels panels(kept_depth_, width_);
    const auto multiply = [&](std::int64_t first, std::int64_t depth) {
      Product{.rows = task.count,
              .columns = width_,
              .depth = depth,
              .a = task.own,
              .a_rows = task.by_tile.data(),
              .a_depth = &by_channel_[first],
              .b = task.own + filter_points_,
              .b_stride = panels.width,
              .b_panel_stride = panels.stride,
              .c = task.own + output_points_,
              .c_stride = width_,
              .accumulates = first > 0,
              .repeat = {kPoints, input_plane_, filter_plane_, output_plane_}}
          .run();
    };
    if (keeps_filter_) {
      for_each_chunk([&](const Chunk& chunk) { transform_filter(io.in(1), chunk, task); });
    }
    for_each_block(io.in(0), task, [&] {
      if (keeps_filter_) {
        multiply(0, depth_);
      } else {
        for_each_chunk([&](const Chunk& chunk) {
          transform_filter(io.in(1), chunk, task);
          multiply(chunk.first, chunk.channels);
        });
      }
      collect_outputs(
          {io.out(), io.epilogue(), pixels_ahead(v_.out_height, v_.out_width) * v_.filters}, task);
    });
  }

  void sum_slice(const Operands& io, float* dw, float* bias, Task& task) const {
    const Panels panels(kept_depth_, width_);
    const auto multiply = [&](std::int64_t first, std::int64_t rows) {
      for (std::int64_t column = 0; column < width_; column += panels.width) {
        Product{.rows = rows,
                .columns = std::min(panels.width, width_ - column),
                .depth = task.count,
                .a = task.own,
                .a_rows = &by_channel_[first],
                .a_depth = task.by_tile.data(),
                .b = task.own + output_points_ + column,
                .b_stride = width_,
                .c = task.own + filter_points_ + column * kept_depth_,
                .c_stride = panels.width,
                .accumulates = task.first_tile > task.tiles.begin,
                .repeat = {kPoints, input_plane_, output_plane_, filter_plane_}}
            .run();
      }
    };
    std::fill_n(bias + task.first_filter, width_, 0.0F);
    for_each_block(io.in(0), task, [&] {
      transform_gradients(io.in(1), bias, task);
      if (keeps_filter_) multiply(0, depth_);
    });
    for_each_chunk([&](const Chunk& chunk) {
      if (!keeps_filter_) multiply(chunk.first, chunk.channels);
      collect_filter(dw, chunk, task);
    });
  }

  /// Calls loop(widest, size), with both as constants.
  template <class Loop>
  void vectorize_for_size(const Loop& loop) const {
    if constexpr (kStride == 2) {
      vectorize([&](auto widest) { loop(widest, LaneCount<2>{}); });
    } else if (size_ == 3) {
      vectorize([&](auto widest) { loop(widest, LaneCount<3>{}); });
    } else {
      vectorize([&](auto widest) { loop(widest, LaneCount<5>{}); });
    }
  }

  /// Calls visit(lanes, size, the first tap's index, the first point's place), where the chunk's
  /// channels lie `stride` apart.
  template <class Visit>
  void for_each_filter_vector(const Chunk& chunk, std::int64_t stride, const Task& task,
                              const Visit& visit) const {
    const Panels panels(kept_depth_, width_);
    float* points = task.own + filter_points_ + (keeps_filter_ ? chunk.first * panels.width : 0);
    vectorize_for_size([&](auto widest, auto size) {
      for (std::int64_t k = 0; k < chunk.channels; ++k) {
        for (std::int64_t first = 0; first < width_; first += panels.width) {
          float* row = points + first * kept_depth_ + k * panels.width;
          in_grains<widest>(std::min(panels.width, width_ - first),
                            [&](auto lanes, std::int64_t f) {
                              visit(lanes, size, k * stride + first + f, row + f);
                            });
        }
      }
    });
  }

  std::int64_t filter_index(const Chunk& chunk, const Task& task) const {
    return (taps_of(chunk.layer, task).first * v_.channels + chunk.channel) * v_.filters +
           task.first_filter;
  }

  void transform_filter(kernels::Values filter, const Chunk& chunk, const Task& task) const {
    const float* w = static_cast<const float*>(filter.data) + filter_index(chunk, task);
    std::int64_t stride = v_.filters, tap = kStride * v_.channels * v_.filters;
    std::int64_t line = v_.x.size * tap;
    if (pass_ == Pass::input_gradient) {
      w = task.own + flipped_;
      stride = width_;
      tap = chunk_ * width_;
      line = size_ * tap;
      const std::int64_t first = v_.taps() - 1 - taps_of(chunk.layer, task).first;
      for (std::int64_t t = 0; t < size_ * size_; ++t) {
        const std::int64_t row =
            (first - (t / size_ * v_.x.size + t % size_) * kStride) * v_.filters;
        transpose(Rows{filter, v_.channels}.from(row + task.first_filter, chunk.channel), width_,
                  chunk.channels, task.own + flipped_ + t * tap, width_);
      }
    }
    const std::int64_t plane = filter_plane_, ahead = kChannelsAhead * stride;
    for_each_filter_vector(
        chunk, stride, task, [=](auto lanes, auto size, std::int64_t index, float* points) {
          winograd::on_both_axes<size>(
              [&](int i, int j) {
                __builtin_prefetch(w + index + i * line + j * tap + ahead, 0, 2);
                return load<lanes>(w + index + i * line + j * tap);
              },
              [](const auto& taps) { return winograd::scale(winograd::evaluate<kSide>(taps)); },
              [&](int i, int j, auto value) {
                store<lanes>(points + (i * kSide + j) * plane, value);
              });
        });
  }

  void collect_filter(float* dw, const Chunk& chunk, const Task& task) const {
    dw += filter_index(chunk, task);
    const std::int64_t tap = kStride * v_.channels * v_.filters, line = v_.x.size * tap;
    const std::int64_t plane = filter_plane_, ahead = kChannelsAhead * v_.filters;
    for_each_filter_vector(
        chunk, v_.filters, task,
        [=](auto lanes, auto size, std::int64_t index, const float* points) {
          winograd::on_both_axes<kSide>(
              [&](int i, int j) { return load<lanes>(points + (i * kSide + j) * plane); },
              [](const auto& at) {
                return winograd::collect<decltype(size)::value>(winograd::scale(at));
              },
              [&](int i, int j, auto value) {
                __builtin_prefetch(dw + index + i * line + j * tap + ahead, 1, 2);
                store<lanes>(dw + index + i * line + j * tap, value);
              });
        });
  }

  template <class Visit>
  void for_each_tile(const Task& task, const Visit& visit) const {
    const std::int64_t column = task.first_tile / v_.out_depth, row = column / tile_columns_;
    Tile tile{row / tile_rows_, task.first_tile % v_.out_depth, row % tile_rows_ * outputs_,
              column % tile_columns_ * outputs_};
    for (std::int64_t t = 0; t < task.count; ++t) {
      visit(t, tile);
      if (++tile.z < v_.out_depth) continue;
      tile.z = 0;
      if ((tile.x += outputs_) < v_.out_width) continue;
      tile.x = 0;
      if ((tile.y += outputs_) < v_.out_height) continue;
      tile = {tile.sample + 1};
    }
  }

  /// In an image or a volume of such lines, the distance to the pixels that are needed soon.
  std::int64_t pixels_ahead(std::int64_t height, std::int64_t width) const {
    return v_.out_depth > 1 ? 2 * height * width : 16;
  }

  template <int N, class Element, class IsInside>
  void transform_input(const Element* x, float* to, IsInside is_inside) const {
    const std::int64_t channels = v_.channels, plane = input_plane_;
    const std::int64_t across = step() * channels, line = v_.x.input * across;
    const std::int64_t ahead = pixels_ahead(v_.y.input, v_.x.input) * channels;
    in_grains<N>(channels, [&](auto lanes, std::int64_t c) {
      winograd::on_both_axes<kSide>(
          [&](int i, int j) {
            const Element* pixel = x + (i * line + j * across + c);
            __builtin_prefetch(pixel + ahead);
            return is_inside(i, j) ? load_floats<lanes>(pixel) : Vector<lanes>{};
          },
          [](const auto& inputs) { return winograd::spread(inputs); },
          [&](int i, int j, auto value) { store<lanes>(to + (i * kSide + j) * plane + c, value); });
    });
  }

  void transform_inputs(kernels::Values input, Task& task) const {
    constexpr unsigned kAll = (1U << kSide) - 1;
    with_elements(input, [&](const auto* x) {
      vectorize([&](auto widest) {
        std::int64_t end = 0;  // Of the transformed inputs so far.
        for_each_tile(task, [&](std::int64_t t, const Tile& tile) {
          const std::int64_t shared = t > 0 && tile.z > 0 ? v_.z.size - 1 : 0;
          task.by_tile[t] = static_cast<std::int32_t>(end - shared * input_stride_);
          for (std::int64_t layer = shared; layer < layers_; ++layer, end += input_stride_) {
            const Taps taps = taps_of(layer, task);
            const std::int64_t z = tile.z + taps.z;
            const std::int64_t top = source(tile.y) + taps.y, left = source(tile.x) + taps.x;
            const unsigned columns = inside(left, v_.x.input);
            const unsigned rows = z >= 0 && z < v_.z.input ? inside(top, v_.y.input) : 0;
            const std::int64_t line = (tile.sample * v_.z.input + z) * v_.y.input + top;
            const auto* corner = x + (line * v_.x.input + left) * v_.channels;
            if ((rows & columns) == kAll) {
              transform_input<widest>(corner, task.own + end, [](int, int) { return true; });
            } else {
              transform_input<widest>(corner, task.own + end, [=](unsigned i, unsigned j) {
                return (rows >> i & columns >> j & 1U) != 0;
              });
            }
          }
        });
      });
    });
  }

  /// Where a tile's outputs are. Those beyond the edge of y repeat the last row or column.
  struct TileOutputs {
    std::int64_t corner, line, rows, columns;
    std::array<std::int32_t, 4> by_column;
  };

  /// Calls visit(lanes, side, filter, the first point's place, outputs) for each vector of a tile.
  template <class Visit>
  void for_each_output_vector(const Task& task, const Visit& visit) const {
    vectorize_for_size([&](auto widest, auto size) {
      constexpr LaneCount<kSide + 1 - size> kOutputs;
      const std::int64_t filters = v_.filters, line = v_.out_width * filters;
      for_each_tile(task, [&](std::int64_t t, const Tile& tile) {
        const std::int64_t y = tile.y + task.phase / kStride, x = tile.x + task.phase % kStride;
        const std::int64_t row = (tile.sample * v_.out_depth + tile.z) * v_.out_height + y;
        const auto left = [&](std::int64_t pixels) {
          return spacing_ == 1 ? pixels : blocks_in(pixels, kStride);
        };
        TileOutputs outputs{row * line + x * filters, line * spacing_, left(v_.out_height - y),
                            left(v_.out_width - x)};
        if (outputs.columns == 0) return;
        TRAINER_UNROLL
        for (std::int64_t j = 0; j < kOutputs.value; ++j) {
          outputs.by_column[j] =
              static_cast<std::int32_t>(std::min(j, outputs.columns - 1) * spacing_ * filters);
        }
        float* points = task.own + output_points_ + t * width_;
        in_grains<widest>(width_, [&](auto lanes, std::int64_t f) {
          visit(lanes, kOutputs, task.first_filter + f, points + f, outputs);
        });
      });
    });
  }

  void collect_outputs(const Output& y, const Task& task) const {
    const std::int64_t plane = output_plane_;
    for_each_output_vector(task, [=](auto lanes, auto side, std::int64_t filter,
                                     const float* points, const TileOutputs& at) {
      winograd::by_rows<kSide>(
          [&](int i, int j) { return load<lanes>(points + (i * kSide + j) * plane); },
          [](const auto& line) { return winograd::collect<decltype(side)::value>(line); },
          [&](int i, auto row) {
            if (i >= at.rows) return;
            TRAINER_UNROLL
            for (int j = 1; j < side.value; ++j) {
              if (j >= at.columns) row[j] = row[j - 1];
            }
            y.write<lanes, side>(row.data(), at.corner + i * at.line + filter, at.by_column.data(),
                                 filter);
          });
    });
  }

  void transform_gradients(kernels::Values gradients, float* sums, const Task& task) const {
    const std::int64_t plane = output_plane_;
    const std::int64_t ahead = pixels_ahead(v_.out_height, v_.out_width) * v_.filters;
    with_elements(gradients, [&](const auto* dy) {
      for_each_output_vector(task, [=](auto lanes, auto side, std::int64_t filter, float* points,
                                       const TileOutputs& at) {
        Vector<lanes> sum{};
        winograd::on_both_axes<side>(
            [&](int i, int j) {
              const auto* pixel = dy + at.corner + i * at.line + at.by_column[j] + filter;
              __builtin_prefetch(pixel + ahead);
              const Vector<lanes> value =
                  i < at.rows && j < at.columns ? load_floats<lanes>(pixel) : Vector<lanes>{};
              sum += value;
              return value;
            },
            [](const auto& line) { return winograd::evaluate<kSide>(line); },
            [&](int i, int j, auto value) {
              store<lanes>(points + (i * kSide + j) * plane, value);
            });
        store<lanes>(sums + filter, sum + load<lanes>(sums + filter));
      });
    });
  }

  Pass pass_;
  Volume v_;
  std::int64_t spacing_;  ///< Between the pixels of a tile of the output.
  std::int64_t size_;     ///< Of a phase's filter.
  std::int64_t outputs_;  ///< Between tiles, along each axis.
  std::int64_t layers_;   ///< The taps along the depth, or the phases of the input.
  std::int64_t depth_;    ///< Of the products: the channels of all layers.
  std::int64_t tile_rows_, tile_columns_, tiles_;
  std::int64_t width_ = 0;  ///< The filters of a slice.
  std::int64_t block_ = 0;  ///< The tiles that are taken at once.
  std::int64_t chunk_ = 0;  ///< The channels of the filter that are transformed at once.
  bool keeps_filter_ = true;
  std::int64_t kept_depth_ = 0;
  int slice_parts_ = 1, tile_parts_ = 1;
  std::int64_t input_stride_ = 0, input_plane_ = 0, output_plane_ = 0, filter_plane_ = 0;
  Offsets by_channel_;
  RoutineScratch shared_, own_;  ///< The threads' filters and the inputs' points come first.
  std::int64_t bias_sums_ = 0, output_points_ = 0, filter_points_ = 0, flipped_ = 0;
};

/// Pairs of bf16 multiply twice as fast as floats, which only enough channels and tiles outweigh.
/// The batch is taken to be 8, so that the local batch does not change how results are rounded.
bool beats_pairs(const Volume& v) {
  // In the time of a multiplication, as measured on Zen 4.
  constexpr double kTransform = 400, kFilterTransform = 1500, kPair = 1.1;
  constexpr double kPoints = 6 * 6;
  const std::int64_t side = 7 - v.x.size, planes = 8 * v.out_depth;
  const std::int64_t tiles = planes * blocks_in(v.out_height, side) * blocks_in(v.out_width, side);
  const auto weights = static_cast<double>(v.z.size * v.channels * v.filters);
  const double with_tiles =
      static_cast<double>(tiles) *
          (kPoints * weights + kTransform * static_cast<double>(v.channels + v.filters)) +
      kFilterTransform * weights;
  return with_tiles <
         kPair / 2 * static_cast<double>(planes * v.out_height * v.out_width * v.filter_count());
}

}  // namespace

std::unique_ptr<Routine> make_winograd(const Convolution& p, int threads) {
  const Volume v(p);
  const bool has_phases = p.window.size() == 2 && v.x.size == 4;
  const auto is_plain = [&](const WindowAxis& axis) {
    return axis.stride == (has_phases ? 2 : 1) && axis.dilation == 1 &&
           std::max(axis.pad_before, axis.pad_after) <= axis.size - axis.stride;
  };
  // In a tiny image, most of a tile is padding.
  constexpr std::int64_t kSmallestSide = 4;
  if (p.groups != 1 || !std::ranges::all_of(p.window, is_plain) || v.y.size != v.x.size ||
      (v.x.size != 3 && v.x.size != 5 && !has_phases) || v.channels % kGrain != 0 ||
      v.filters % kGrain != 0 || std::min(v.out_height, v.out_width) < kSmallestSide) {
    return nullptr;
  }
  if (FilterShape(p).suits_pairs && (has_phases || !beats_pairs(v))) return nullptr;
  std::unique_ptr<Routine> routine;
  if (has_phases) {
    routine = std::make_unique<Winograd<5, 2>>(p, threads);
  } else {
    routine = std::make_unique<Winograd<6, 1>>(p, threads);
  }
  // Its workspace grows with the threads and with the filter, and must not dwarf the tensors.
  constexpr std::size_t kAlwaysAllowed = 32U << 20U;
  const std::size_t y_bytes = TensorSpec{output_shape(p.window, p.batch, p.out_channels)}.bytes();
  if (routine->workspace_bytes() > std::max(kAlwaysAllowed, y_bytes)) routine.reset();
  return routine;
}

}  // namespace trainer
