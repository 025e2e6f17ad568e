// Any convolution or its input gradient, as products of the staged pixels of a band with a slice of
// the filter. A thread packs a slice that fits its cache, and takes band after band through it.

#include <algorithm>
#include <numeric>

#include "device/cpu/bands.h"
#include "device/cpu/own_routine.h"

namespace trainer {
namespace {

class Direct : public Routine {
 public:
  Direct(const Convolution& p, int threads)
      : is_gradient_(p.pass == Convolution::Pass::input_gradient), f_(p) {
    if (is_gradient_ && !f_.is_depthwise) std::swap(f_.channels, f_.columns);
    if (f_.is_depthwise) terms_ = Product::Terms::depthwise;
    if (f_.suits_pairs && f_.channels % 2 == 0) terms_ = Product::Terms::pairs;
    packing_ = terms_ == Product::Terms::pairs ? 2 : 1;
    words_ = f_.channels / packing_;
    source_words_ = (is_gradient_ ? p.out_channels : p.in_channels) / packing_;
    target_channels_ = is_gradient_ ? p.in_channels : p.out_channels;
    threads = f_.threads_worth_waking(threads);
    choose_slices(threads);

    const bool is_usable_as_it_lies =
        packing_ == 2 || (p.type == DataType::f32 && !f_.is_depthwise);
    const std::int64_t staged_columns = f_.is_depthwise ? slice_columns_ : slice_groups_ * chunk_;
    // Each band packs the filter anew where that comes in chunks, so those bands are long.
    const bool has_chunks = chunk_ < words_;
    const std::int64_t target_pixels = is_gradient_ ? f_.input_pixels : f_.output_pixels;
    const std::int64_t phases = blocks_in(target_pixels, f_.output_pixels);
    bands_ = Bands(p, {.pixel_words = staged_pixel_words(staged_columns, f_.is_depthwise),
                       .source_words = is_usable_as_it_lies ? source_words_ : 0,
                       .most_positions = std::max<std::int64_t>(1536 / phases, 48),
                       .most_words = has_chunks ? 4 * kCacheWords : kCacheWords / 2,
                       .multiple = threads / std::gcd<std::int64_t>(threads, slices())});
    parts_ = static_cast<int>(std::min<std::int64_t>(threads, slices() * bands_.count()));

    std::int64_t positions = 0;
    for (const Bands::Phase& phase : bands_.phases()) positions += std::ssize(phase.targets);
    group_size_ = Panels::size_for(f_.taps * chunk_, slice_columns_);
    sums_stride_ = Panels::size_for(1, slice_columns_);
    own_.add(bands_.staged_words());
    filter_ = own_.add(slice_groups_ * group_size_);
    patch_ = own_.add(f_.taps * chunk_);
    sums_ = own_.add(has_chunks ? positions * sums_stride_ : 0);
  }

  std::size_t workspace_bytes() const override { return parts_ * own_.size() * sizeof(float); }

  void run(const Operands& io, std::byte* workspace) override {
    const Offsets& targets = bands_.phases()[0].targets;
    const std::int64_t rows_ahead =
        f_.columns > Product::widest_panel() ? Product::kRowGrain : 2 * Product::kRowGrain;
    const Output output{io.out(), io.epilogue(),
                        targets[std::min(rows_ahead, std::ssize(targets) - 1)]};
    in_parallel(parts_, [&](int part) {
      float* own = reinterpret_cast<float*>(workspace) + part * own_.size();
      std::fill_n(own, bands_.staged_words(), 0.0F);
      const Stretch mine(slices() * bands_.count(), part, parts_);
      for (std::int64_t task = mine.begin; task < mine.end; ++task) {
        const std::int64_t band = task % bands_.count();
        for (std::int64_t word = 0; word < words_; word += chunk_) {
          const Slice slice = slice_at(task / bands_.count(), word);
          if (chunk_ < words_ || band == 0 || task == mine.begin) pack(io.in(1), slice, own);
          multiply(io.in(0), slice, bands_.corner(band), output, own);
        }
      }
    });
  }

 private:
  /// Of the filter: several whole groups, or a part of one.
  struct Slice {
    std::int64_t group, groups;
    std::int64_t column, columns;
    std::int64_t word, words;  ///< Of a group's channels.
  };

  void choose_slices(int threads) {
    const std::int64_t panel = Product::panel_width(f_.columns);
    chunk_ = even_part(words_, kCacheWords / (f_.taps * panel), 16);
    std::int64_t columns = std::max(kCacheWords / (f_.taps * chunk_) / panel * panel, panel);
    if (chunk_ < words_) columns = panel;
    if (f_.is_depthwise) columns = std::min(columns, kMostStagedColumns);
    // Threads that share a slice each pack it, which few positions do not repay.
    constexpr std::int64_t kWorthPacking = 512;
    if (f_.groups == 1 && f_.output_pixels < kWorthPacking * threads) {
      const std::int64_t count = round_up(blocks_in(f_.columns, columns), threads);
      columns = std::max(blocks_in(f_.columns, count), Product::widest_panel() / 2);
    }
    slice_columns_ = even_part(f_.columns, round_up(columns, vector_lanes()), vector_lanes());
    slice_columns_ = std::min(slice_columns_, f_.columns);
    chunk_ = std::min(chunk_, words_);
    if (slice_columns_ < f_.columns || chunk_ < words_) return;
    const std::int64_t fitting = kCacheWords / Panels::size_for(f_.taps * words_, f_.columns);
    slice_groups_ = even_part(f_.groups, std::min(fitting, kMostStagedColumns / words_), 1);
  }

  std::int64_t slices() const {
    return blocks_in(f_.groups, slice_groups_) * blocks_in(f_.columns, slice_columns_);
  }

  Slice slice_at(std::int64_t index, std::int64_t word) const {
    const std::int64_t across = blocks_in(f_.columns, slice_columns_);
    const std::int64_t group = index / across * slice_groups_;
    const std::int64_t column = index % across * slice_columns_;
    return {group,  std::min(slice_groups_, f_.groups - group),
            column, std::min(slice_columns_, f_.columns - column),
            word,   std::min(chunk_, words_ - word)};
  }

  /// The taps lie phase by phase.
  void pack(kernels::Values w, const Slice& slice, float* own) const {
    const Panels panels(f_.taps * slice.words, slice.columns);
    const Rows filter{w, f_.filters, packing_ == 2};
    const std::int64_t channel = slice.word * packing_;
    std::int64_t row = 0;
    for (const Bands::Phase& phase : bands_.phases()) {
      phase.list_patch(slice.words, patch_of(own) + row);
      for (const std::int64_t tap : phase.taps) {
        for (std::int64_t g = 0; g < slice.groups; ++g) {
          float* to = own + filter_ + g * group_size_ + row * panels.width;
          if (is_gradient_ && !f_.is_depthwise) {
            panels.pack_transposed(filter.from(tap * f_.columns + slice.column,
                                               (slice.group + g) * f_.channels + channel),
                                   slice.words, to);
          } else {
            Rows rows = filter.from(tap * f_.channels + channel,
                                    (slice.group + g) * f_.columns + slice.column);
            if (rows.makes_pairs) rows.second = rows.from(1, 0).first;
            rows.stride *= packing_;
            panels.pack(rows, slice.words, to);
          }
        }
        row += slice.words;
      }
    }
  }

  void multiply(kernels::Values source, const Slice& slice, const Bands::Corner& band,
                const Output& output, float* own) const {
    // Two adjacent channels are a pair already, and are moved as if they were one float.
    if (packing_ == 2) source.type = DataType::f32;
    const Rows pixels = Rows{source, source_words_}.from(
        0, f_.is_depthwise ? slice.column : slice.group * words_ + slice.word);
    const float* a = own;
    if (bands_.staged_words() > 0) {
      bands_.stage(pixels, f_.is_depthwise ? slice.columns : slice.groups * slice.words, band, band,
                   own);
    } else {
      a = static_cast<const float*>(pixels.from(bands_.first_source_pixel(band), 0).first.data);
    }

    const Panels panels(f_.taps * slice.words, slice.columns);
    const std::int64_t channel = slice.group * f_.columns + slice.column;
    const std::int64_t first = bands_.first_target_pixel(band) * target_channels_ + channel;
    Product product{.terms = terms_,
                    .columns = slice.columns,
                    .a = a,
                    .a_depth = patch_of(own),
                    .b = own + filter_,
                    .b_stride = panels.width,
                    .b_panel_stride = panels.stride,
                    .c = own + sums_,
                    .c_stride = sums_stride_,
                    .accumulates = slice.word > 0,
                    .repeat = {slice.groups, words_, group_size_, 0, f_.columns}};
    for (const Bands::Phase& phase : bands_.phases()) {
      product.rows = bands_.positions_in(band, phase);
      product.depth = std::ssize(phase.taps) * slice.words;
      product.a_rows = phase.sources.data();
      if (slice.word + slice.words == words_) {
        product.destination = {&output, first, channel, phase.targets.data()};
      }
      product.run();
      product.a_depth += product.depth;
      product.b += product.depth * panels.width;
      if (chunk_ < words_) product.c += std::ssize(phase.targets) * sums_stride_;
    }
  }

  std::int32_t* patch_of(float* own) const { return reinterpret_cast<std::int32_t*>(own + patch_); }

  bool is_gradient_;
  FilterShape f_;  ///< An input gradient has its channels and columns in each other's place.
  Product::Terms terms_ = Product::Terms::floats;
  std::int64_t packing_ = 1;  ///< Channels in a word.
  std::int64_t words_ = 0;    ///< Of a group's channels.
  std::int64_t source_words_ = 0, target_channels_ = 0;
  std::int64_t slice_groups_ = 1, slice_columns_ = 0, chunk_ = 0;
  Bands bands_;
  int parts_ = 1;
  std::int64_t group_size_ = 0, sums_stride_ = 0;
  RoutineScratch own_;  ///< The staged band comes first.
  std::int64_t filter_ = 0, patch_ = 0, sums_ = 0;
};

}  // namespace

std::unique_ptr<Routine> make_direct(const Convolution& p, int threads) {
  return std::make_unique<Direct>(p, threads);
}

}  // namespace trainer
