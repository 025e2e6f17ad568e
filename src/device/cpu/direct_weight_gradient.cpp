// Any convolution's weight gradient, as products of the staged pixels of a band, transposed, with
// its part of dy. A thread sums a block of the filter that fits its cache, over band after band.
// The products' depth is the positions, so pairs of bf16 take their halves from two bands.

#include <algorithm>
#include <limits>
#include <numeric>

#include "device/cpu/bands.h"
#include "device/cpu/own_routine.h"

namespace trainer {
namespace {

class DirectWeightGradient : public Routine {
 public:
  DirectWeightGradient(const Convolution& p, int threads)
      : f_(p), in_channels_(p.in_channels), packing_(f_.suits_pairs ? 2 : 1) {
    threads = f_.threads_worth_waking(threads);
    choose_block(threads);
    choose_parts(threads);
    const std::int64_t dy_words = block_.groups * Panels::size_for(1, block_.columns);
    bands_ = Bands(
        p, {.pixel_words = staged_pixel_words(staged_columns(block_), f_.is_depthwise),
            .most_positions = std::clamp<std::int64_t>(kCacheWords * 2 / 3 / dy_words, 1, 512),
            .most_words = kCacheWords * 2 / 3,
            .multiple = packing_ * band_parts_});
    steps_ = blocks_in(bands_.count(), packing_);
    band_parts_ = static_cast<int>(std::min<std::int64_t>(band_parts_, steps_));

    const std::int64_t rows = f_.taps * block_.channels;
    dy_size_ = Panels::size_for(std::ssize(bands_.phases()[0].sources), block_.columns);
    sums_stride_ = Panels::size_for(1, block_.columns);
    own_.add(bands_.staged_words());
    dy_ = own_.add(block_.groups * dy_size_);
    patch_ = own_.add(rows);
    places_ = own_.add(rows);
    sums_ = own_.add(steps_ > band_parts_ ? block_.groups * rows * sums_stride_ : 0);
    shared_.add(band_parts_ > 1 ? band_parts_ * f_.count() : 0);
    bias_sums_ = shared_.add(band_parts_ * f_.filters);
  }

  std::size_t workspace_bytes() const override {
    return (shared_.size() + own_.size() * block_parts_ * band_parts_) * sizeof(float);
  }

  void run(const Operands& io, std::byte* workspace) override {
    auto* shared = reinterpret_cast<float*>(workspace);
    in_parallel(block_parts_ * band_parts_, [&](int part) {
      float* own = shared + shared_.size() + part * own_.size();
      std::fill_n(own, bands_.staged_words(), 0.0F);
      const int band_part = part / block_parts_;
      const Output dw{
          band_parts_ > 1 ? kernels::Values{shared + band_part * f_.count()} : io.out().values,
          {},
          Product::kRowGrain * f_.filters};
      float* bias = io.out(1).values ? shared + bias_sums_ + band_part * f_.filters : nullptr;
      const Stretch mine(blocks(), part % block_parts_, block_parts_);
      for (std::int64_t block = mine.begin; block < mine.end; ++block) {
        sum_block(io, block_at(block), Stretch(steps_, band_part, band_parts_), dw, bias, own);
      }
    });
    if (band_parts_ > 1) sum_parts(shared, f_.count(), band_parts_, f_.count(), io.out());
    if (io.out(1).values) {
      sum_parts(shared + bias_sums_, f_.filters, band_parts_, f_.filters, io.out(1));
    }
  }

 private:
  /// Of the filter: several whole groups, or a part of one.
  struct Block {
    std::int64_t group = 0, groups = 1;
    std::int64_t channel = 0, channels = 0;
    std::int64_t column = 0, columns = 0;
  };

  void choose_block(int threads) {
    constexpr std::int64_t kMostSums = kCacheWords * 2 / 3;
    const std::int64_t lanes = vector_lanes(), panel = Product::widest_panel();
    const std::int64_t fitting = kMostSums / (f_.taps * std::min<std::int64_t>(f_.channels, 32));
    block_.columns = even_part(
        f_.columns, std::clamp(fitting / panel * panel, panel, kMostStagedColumns), lanes);
    const std::int64_t channels = kMostSums / (f_.taps * block_.columns);
    block_.channels = std::min(
        f_.channels, even_part(f_.channels, std::min(channels, 2 * kMostStagedColumns), 16));
    block_.columns = std::min(block_.columns, f_.columns);
    if (block_.channels == f_.channels && block_.columns == f_.columns) {
      const std::int64_t widest = std::max(f_.channels, Panels::size_for(1, f_.columns));
      const std::int64_t groups = kMostSums / Panels::size_for(f_.taps * f_.channels, f_.columns);
      block_.groups = even_part(f_.groups, std::min(groups, kMostStagedColumns / widest), 1);
    }
    // With few positions, adding up the threads' sums would cost as much as making them.
    constexpr std::int64_t kWorthAdding = 512;
    if (f_.output_pixels < kWorthAdding * threads && block_.groups == 1) {
      const std::int64_t count = round_up(blocks_in(f_.channels, block_.channels), threads);
      if (blocks() % threads != 0 && f_.channels >= 16 * count) {
        block_.channels = round_up(blocks_in(f_.channels, count), 8);
      }
    }
  }

  /// Threads share the blocks, and also the bands where the blocks are too few to keep all busy.
  void choose_parts(int threads) {
    constexpr std::int64_t kAddingInPositions = 64, kMostBlocksOfAThread = 4;
    std::int64_t least = std::numeric_limits<std::int64_t>::max();
    for (int sharers = 1; sharers <= threads; ++sharers) {
      const std::int64_t parts = std::min<std::int64_t>(threads / sharers, blocks());
      const std::int64_t mine = blocks_in(blocks(), parts);
      if (sharers > 1 && mine > kMostBlocksOfAThread) break;
      const std::int64_t time =
          mine * (blocks_in(f_.output_pixels, sharers) + (sharers > 1 ? kAddingInPositions : 0));
      if (time >= least) continue;
      least = time;
      block_parts_ = static_cast<int>(parts);
      band_parts_ = sharers;
    }
  }

  std::int64_t blocks() const {
    return blocks_in(f_.groups, block_.groups) * blocks_in(f_.channels, block_.channels) *
           blocks_in(f_.columns, block_.columns);
  }

  Block block_at(std::int64_t index) const {
    const std::int64_t across = blocks_in(f_.columns, block_.columns);
    const std::int64_t down = blocks_in(f_.channels, block_.channels);
    const std::int64_t group = index / across / down * block_.groups;
    const std::int64_t channel = index / across % down * block_.channels;
    const std::int64_t column = index % across * block_.columns;
    return {group,   std::min(block_.groups, f_.groups - group),
            channel, std::min(block_.channels, f_.channels - channel),
            column,  std::min(block_.columns, f_.columns - column)};
  }

  std::int64_t staged_columns(const Block& block) const {
    return f_.is_depthwise ? block.columns : block.groups * block.channels;
  }

  void sum_block(const Operands& io, const Block& block, Stretch steps, const Output& dw,
                 float* bias, float* own) const {
    const Bands::Phase& phase = bands_.phases()[0];
    const std::int64_t rows = f_.taps * block.channels;
    auto* patch = reinterpret_cast<std::int32_t*>(own + patch_);
    auto* places = reinterpret_cast<std::int32_t*>(own + places_);
    phase.list_patch(block.channels, patch);
    for (std::int64_t tap = 0, row = 0; tap < f_.taps; ++tap) {
      for (std::int64_t c = block.channel; c < block.channel + block.channels; ++c) {
        places[row++] = static_cast<std::int32_t>((tap * f_.channels + c) * f_.filters);
      }
    }
    const std::int64_t filter = block.group * f_.columns + block.column;
    const Rows x = Rows{io.in(0), in_channels_, packing_ == 2}.from(
        0, f_.is_depthwise ? block.column : block.group * f_.channels + block.channel);
    const Rows dy = Rows{io.in(1), f_.filters, packing_ == 2}.from(0, filter);
    const std::int64_t filters = block.groups * block.columns;
    if (block.channel > 0) bias = nullptr;
    if (bias) std::fill_n(bias + filter, filters, 0.0F);

    for (std::int64_t step = steps.begin; step < steps.end; ++step) {
      const std::array bands{bands_.corner(step * packing_), bands_.corner(step * packing_ + 1)};
      std::array<Rows, 2> parts{};
      std::array<std::int64_t, 2> counts{};
      for (int half = 0; half < packing_; ++half) {
        counts[half] = bands_.positions_in(bands[half], phase);
        if (counts[half] > 0) parts[half] = dy.from(bands_.first_target_pixel(bands[half]), 0);
      }
      bands_.stage(x, staged_columns(block), bands[0], bands[1], own);
      const std::int64_t depth = std::max(counts[0], counts[1]);
      const Panels panels(depth, block.columns);
      pack_gradients(parts, counts, panels, block.groups, own + dy_);
      for (int half = 0; bias && half < packing_; ++half) {
        add_column_sums(parts[half], counts[half], filters, bias + filter);
      }
      Product{.terms = f_.is_depthwise
                           ? Product::Terms::depthwise
                           : (packing_ == 2 ? Product::Terms::pairs : Product::Terms::floats),
              .rows = rows,
              .columns = block.columns,
              .depth = depth,
              .a = own,
              .a_rows = patch,
              .a_depth = phase.sources.data(),
              .b = own + dy_,
              .b_stride = panels.width,
              .b_panel_stride = panels.stride,
              .c = own + sums_,
              .c_stride = sums_stride_,
              .accumulates = step > steps.begin,
              .destination = step + 1 < steps.end ? Product::Destination{}
                                                  : Product::Destination{&dw, filter, 0, places},
              .repeat = {block.groups, block.channels, dy_size_, rows * sums_stride_, f_.columns}}
          .run();
    }
  }

  /// Where one of two bands is shorter, its half of the pairs is zero from there on.
  void pack_gradients(const std::array<Rows, 2>& parts, const std::array<std::int64_t, 2>& counts,
                      const Panels& panels, std::int64_t groups, float* to) const {
    const auto [both, either] = std::minmax(counts[0], counts[1]);
    Rows rows = parts[0];
    rows.second = parts[1].first;
    Rows rest = rows.from(both, 0);
    (counts[0] < counts[1] ? rest.first : rest.second).data = nullptr;
    for (std::int64_t g = 0; g < groups; ++g, to += dy_size_) {
      panels.pack(rows.from(0, g * f_.columns), both, to);
      panels.pack(rest.from(0, g * f_.columns), either - both, to + both * panels.width);
    }
  }

  FilterShape f_;
  std::int64_t in_channels_;
  int packing_;  ///< The bands of one step.
  Block block_;  ///< The first, which is the largest.
  int block_parts_ = 1, band_parts_ = 1;
  Bands bands_;
  std::int64_t steps_ = 0, dy_size_ = 0, sums_stride_ = 0;
  RoutineScratch shared_, own_;  ///< The threads' filters and the staged band come first.
  std::int64_t bias_sums_ = 0, dy_ = 0, patch_ = 0, places_ = 0, sums_ = 0;
};

}  // namespace

std::unique_ptr<Routine> make_direct_weight_gradient(const Convolution& p, int threads) {
  return std::make_unique<DirectWeightGradient>(p, threads);
}

}  // namespace trainer
