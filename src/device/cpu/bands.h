#pragma once

#include <array>
#include <cstdint>
#include <vector>

#include "device/cpu/packing.h"
#include "device/cpu/product.h"
#include "graph/operations/neural/convolution.h"

namespace trainer {

/// Where a convolution reads and writes, in bands that fit a thread's cache. A band is a box of the
/// window's positions. Its source pixels are staged: copied with their padding, so that every
/// position finds every tap at the same offset, and the copy is the left side of a Product.
///
/// The source is x and the target is y, except in an input gradient. There, the pixels of dx with
/// the same remainders by the strides are a phase: a convolution of dy with some of the taps.
class Bands {
 public:
  struct Request {
    std::int64_t pixel_words;       ///< Of a staged pixel.
    std::int64_t source_words = 0;  ///< Of the source's pixel, if a Product could read it in place.
    std::int64_t most_positions;
    std::int64_t most_words;  ///< To stage, unless that leaves too few positions.
    std::int64_t multiple;    ///< The bands are dealt out so many at a time.
  };

  struct Phase {
    std::vector<std::int64_t> taps;  ///< Their indices in the filter.
    Offsets tap_offsets;             ///< In words.
    Offsets sources;                 ///< For each position of a band, in words.
    Offsets targets;                 ///< The same in the target, in elements.
    std::array<std::int64_t, 4> positions;

    /// Writes the offsets of the first so many words under each tap.
    void list_patch(std::int64_t words, std::int32_t* offsets) const;
  };

  /// A band's first position along the batch, the depth, the height and the width.
  using Corner = std::array<std::int64_t, 4>;

  Bands() = default;
  Bands(const Convolution& p, const Request& request);

  std::int64_t count() const { return count_; }
  const std::vector<Phase>& phases() const { return phases_; }
  /// Zero where the source is read in place.
  std::int64_t staged_words() const { return staged_words_; }

  /// The band after the last is empty.
  Corner corner(std::int64_t band) const;
  std::int64_t positions_in(const Corner& band, const Phase& phase) const;
  std::int64_t first_source_pixel(const Corner& band) const;
  std::int64_t first_target_pixel(const Corner& band) const;

  /// Copies so many columns of each pixel. `source` has a row for each pixel of the tensor, and
  /// its pairs take their second halves from the band `other`. `to` must have been cleared once.
  void stage(const Rows& source, std::int64_t columns, const Corner& band, const Corner& other,
             float* to) const;

 private:
  struct Axis {
    struct Tap {
      std::int64_t index, shift;  ///< Position i reads the source at i * stride + shift.
    };

    Axis() = default;
    Axis(const WindowAxis& window, bool is_input_gradient);

    std::int64_t positions_of(std::int64_t phase) const;
    std::int64_t span(std::int64_t positions) const;
    std::int64_t staged_size(std::int64_t positions) const;
    bool reads_padding() const;
    void stage_for(std::int64_t positions);
    std::int64_t staged_place(std::int64_t position, std::int64_t shift) const;
    template <class Visit>
    void for_each_segment(const std::array<std::int64_t, 2>& corners, bool skips_padding,
                          const Visit& visit) const;

    std::int64_t source = 1, target = 1, taps = 1, stride = 1;
    std::int64_t spacing = 1;  ///< Between a phase's pixels in the target.
    std::vector<std::vector<Tap>> phases;
    std::vector<std::int64_t> shifts;  ///< Sorted, and each once.

    std::int64_t band = 1;  ///< Positions in a band.
    /// Either all pixels of the band's span are staged, or, where strides or dilation skip most of
    /// them, a run of `band` pixels for each shift.
    bool stages_span = true;
    std::int64_t staged = 1;  ///< Pixels.
  };

  void choose_box(const Request& request);
  void list_phases(std::int64_t source_words, std::int64_t target_channels);

  std::array<Axis, 4> axes_;
  int cut_ = 0;  ///< A band has one position of the axes before this one, and all of those after.
  std::int64_t count_ = 0, pixel_words_ = 0, staged_words_ = 0;
  std::vector<Phase> phases_;
};

}  // namespace trainer
