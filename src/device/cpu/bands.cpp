#include "device/cpu/bands.h"

#include <algorithm>
#include <limits>
#include <numeric>

#include "device/cpu/own_routine.h"

namespace trainer {
namespace {

using Box = std::array<std::int64_t, 4>;

/// Calls visit(place) for each place in a box, with the last axis innermost.
template <class Visit>
void for_each_place(const Box& sizes, const Visit& visit) {
  for (Box at{}; at[0] < sizes[0]; ++at[0]) {
    for (at[1] = 0; at[1] < sizes[1]; ++at[1]) {
      for (at[2] = 0; at[2] < sizes[2]; ++at[2]) {
        for (at[3] = 0; at[3] < sizes[3]; ++at[3]) visit(at);
      }
    }
  }
}

template <class Value>
Box each_axis(const Value& value) {
  return {value(0), value(1), value(2), value(3)};
}

std::int64_t volume_of(const Box& box) { return box[0] * box[1] * box[2] * box[3]; }

std::int64_t flat_index(const Box& at, const Box& sizes) {
  return ((at[0] * sizes[1] + at[1]) * sizes[2] + at[2]) * sizes[3] + at[3];
}

/// Adjacent staged pixels along one axis that are all padding, or all not, in each of two bands.
struct Segment {
  std::int64_t first, count;
  std::int64_t step;                      ///< In the source.
  std::array<std::int64_t, 2> sources{};  ///< Of the first. Negative in the padding.
};

/// With the batch as its first axis. Pixels that do not meet are all one line.
Window four_axes(const Convolution& p) {
  Window window = with_rank(p.window, 4);
  window[0].input = p.batch;
  const auto is_pointwise = [](const WindowAxis& axis) {
    return axis.size == 1 && axis.stride == 1 && axis.pad_before == 0 && axis.pad_after == 0;
  };
  if (std::ranges::all_of(window, is_pointwise)) {
    for (int a = 0; a < 3; ++a) window[3].input *= std::exchange(window[a].input, 1);
  }
  return window;
}

}  // namespace

Bands::Axis::Axis(const WindowAxis& window, bool is_input_gradient)
    : source(window.input), target(window.output()), taps(window.size), stride(window.stride) {
  if (is_input_gradient) {
    std::swap(source, target);
    std::swap(stride, spacing);
  }
  phases.resize(std::min(spacing, target));
  for (std::int64_t phase = 0; phase < std::ssize(phases); ++phase) {
    for (std::int64_t tap = 0; tap < taps; ++tap) {
      const std::int64_t ahead = tap * window.dilation - window.pad_before;
      if ((phase - ahead) % spacing != 0) continue;
      shifts.push_back(is_input_gradient ? (phase - ahead) / spacing : ahead);
      phases[phase].push_back({tap, shifts.back()});
    }
  }
  if (shifts.empty()) shifts.push_back(0);
  std::ranges::sort(shifts);
  shifts.erase(std::unique(shifts.begin(), shifts.end()), shifts.end());
}

std::int64_t Bands::Axis::positions_of(std::int64_t phase) const {
  return blocks_in(target - phase, spacing);
}

std::int64_t Bands::Axis::span(std::int64_t positions) const {
  return (positions - 1) * stride + shifts.back() - shifts.front() + 1;
}

std::int64_t Bands::Axis::staged_size(std::int64_t positions) const {
  return std::min(span(positions), positions * std::ssize(shifts));
}

bool Bands::Axis::reads_padding() const {
  return shifts.front() < 0 || shifts.front() + span(positions_of(0)) > source;
}

void Bands::Axis::stage_for(std::int64_t positions) {
  band = positions;
  staged = staged_size(band);
  stages_span = staged == span(band);
}

std::int64_t Bands::Axis::staged_place(std::int64_t position, std::int64_t shift) const {
  if (stages_span) return position * stride + shift - shifts.front();
  return (std::ranges::lower_bound(shifts, shift) - shifts.begin()) * band + position;
}

void Bands::Phase::list_patch(std::int64_t words, std::int32_t* offsets) const {
  for (const std::int32_t tap : tap_offsets) {
    std::iota(offsets, offsets + words, tap);
    offsets += words;
  }
}

Bands::Bands(const Convolution& p, const Request& request) : pixel_words_(request.pixel_words) {
  const bool is_input_gradient = p.pass == Convolution::Pass::input_gradient;
  const Window window = four_axes(p);
  for (int a = 0; a < 4; ++a) axes_[a] = Axis(window[a], is_input_gradient);
  if (request.source_words > 0 && std::ranges::none_of(axes_, &Axis::reads_padding)) {
    pixel_words_ = 0;
  }
  choose_box(request);
  staged_words_ = pixel_words_ * volume_of(each_axis([&](int a) { return axes_[a].staged; }));
  list_phases(request.source_words, is_input_gradient ? p.in_channels : p.out_channels);
}

void Bands::choose_box(const Request& request) {
  constexpr std::int64_t kFewPositions = 2 * Product::kRowGrain;
  const Box all = each_axis([&](int a) { return axes_[a].positions_of(0); });
  const auto box_of = [&](std::int64_t length) {
    return each_axis([&](int a) { return a == cut_ ? length : (a < cut_ ? 1 : all[a]); });
  };
  const auto count_of = [&](const Box& box) {
    return volume_of(each_axis([&](int a) { return blocks_in(all[a], box[a]); }));
  };
  const std::int64_t most =
      std::min(request.most_positions, blocks_in(volume_of(all), request.multiple));
  const auto fits = [&](const Box& box) {
    const Box staged = each_axis([&](int a) { return axes_[a].staged_size(box[a]); });
    return volume_of(box) <= most && (volume_of(staged) * pixel_words_ <= request.most_words ||
                                      volume_of(box) <= kFewPositions);
  };
  while (cut_ < 3 && !fits(box_of(1))) ++cut_;

  // Of the boxes that fit, take the one that keeps the busiest thread busy for the least time.
  constexpr std::int64_t kBandCost = 16;
  Box best = box_of(1);
  std::int64_t least = std::numeric_limits<std::int64_t>::max();
  for (Box box = best; box[cut_] <= all[cut_] && fits(box); ++box[cut_]) {
    const std::int64_t time = blocks_in(count_of(box), request.multiple) *
                              (round_up(volume_of(box), Product::kRowGrain / 3) + kBandCost);
    if (time >= least) continue;
    least = time;
    best = box;
  }
  count_ = count_of(best);
  for (int a = 0; a < 4; ++a) axes_[a].stage_for(best[a]);
}

void Bands::list_phases(std::int64_t source_words, std::int64_t target_channels) {
  const auto sizes = [&](std::int64_t Axis::*size) {
    return each_axis([&](int a) { return axes_[a].*size; });
  };
  const Box staged = each_axis([&](int a) { return axes_[a].staged; });
  const auto offset_of = [&](const Box& position, const Box& shift) {
    const Box place = each_axis([&](int a) {
      return staged_words_ > 0 ? axes_[a].staged_place(position[a], shift[a])
                               : position[a] * axes_[a].stride + shift[a];
    });
    return static_cast<std::int32_t>(staged_words_ > 0
                                         ? flat_index(place, staged) * pixel_words_
                                         : flat_index(place, sizes(&Axis::source)) * source_words);
  };
  const Box first_shift = each_axis([&](int a) { return axes_[a].shifts.front(); });
  for_each_place(each_axis([&](int a) { return std::ssize(axes_[a].phases); }), [&](const Box& at) {
    Phase& phase = phases_.emplace_back();
    phase.positions = each_axis([&](int a) { return axes_[a].positions_of(at[a]); });
    const auto taps_of = [&](int a) -> const auto& { return axes_[a].phases[at[a]]; };
    for_each_place(each_axis([&](int a) { return std::ssize(taps_of(a)); }), [&](const Box& tap) {
      const Box index = each_axis([&](int a) { return taps_of(a)[tap[a]].index; });
      const Box shift = each_axis([&](int a) { return taps_of(a)[tap[a]].shift; });
      phase.taps.push_back(flat_index(index, sizes(&Axis::taps)));
      phase.tap_offsets.push_back(offset_of({}, shift) - offset_of({}, first_shift));
    });
    const Box box = each_axis([&](int a) { return std::min(axes_[a].band, phase.positions[a]); });
    for_each_place(box, [&](const Box& position) {
      const Box pixel = each_axis([&](int a) { return position[a] * axes_[a].spacing + at[a]; });
      phase.sources.push_back(offset_of(position, first_shift));
      phase.targets.push_back(
          static_cast<std::int32_t>(flat_index(pixel, sizes(&Axis::target)) * target_channels));
    });
  });
}

Bands::Corner Bands::corner(std::int64_t band) const {
  Corner corner{};
  for (int a = cut_; a > 0; --a) {
    const std::int64_t along = blocks_in(axes_[a].positions_of(0), axes_[a].band);
    corner[a] = band % along * axes_[a].band;
    band /= along;
  }
  corner[0] = band * axes_[0].band;
  return corner;
}

std::int64_t Bands::positions_in(const Corner& band, const Phase& phase) const {
  return volume_of(each_axis([&](int a) {
    return std::clamp<std::int64_t>(phase.positions[a] - band[a], 0, axes_[a].band);
  }));
}

std::int64_t Bands::first_source_pixel(const Corner& band) const {
  return flat_index(each_axis([&](int a) { return band[a] * axes_[a].stride; }),
                    each_axis([&](int a) { return axes_[a].source; }));
}

std::int64_t Bands::first_target_pixel(const Corner& band) const {
  return flat_index(each_axis([&](int a) { return band[a] * axes_[a].spacing; }),
                    each_axis([&](int a) { return axes_[a].target; }));
}

/// Calls visit(segment) for the staged pixels of two bands that start at these positions.
template <class Visit>
void Bands::Axis::for_each_segment(const std::array<std::int64_t, 2>& corners, bool skips_padding,
                                   const Visit& visit) const {
  const std::int64_t length = stages_span ? staged : band, step = stages_span ? 1 : stride;
  const auto segment_from = [&](std::int64_t run, std::int64_t first) {
    Segment segment{run * length + first, length - first, step};
    for (int half = 0; half < 2; ++half) {
      const std::int64_t place = corners[half] * stride + shifts[run] + first * step;
      segment.sources[half] = place < source ? place : -1;
      if (place >= source) continue;
      const std::int64_t to_edge = place < 0 ? -place : source - place;
      segment.count = std::min(segment.count, step == 1 ? to_edge : blocks_in(to_edge, step));
    }
    return segment;
  };
  for (std::int64_t run = 0; run * length < staged; ++run) {
    for (std::int64_t first = 0; first < length;) {
      const Segment segment = segment_from(run, first);
      if (!skips_padding || segment.sources[0] >= 0) visit(segment);
      first += segment.count;
    }
  }
}

void Bands::stage(const Rows& source, std::int64_t columns, const Corner& band, const Corner& other,
                  float* to) const {
  const Box sources = each_axis([&](int a) { return axes_[a].source; });
  const Box staged = each_axis([&](int a) { return axes_[a].staged; });
  const Corner& second = source.makes_pairs ? other : band;
  // Along the axes that bands do not cut, the padding stays zero from band to band.
  const auto along = [&](int a, const auto& visit) {
    axes_[a].for_each_segment({band[a], second[a]}, a > cut_, visit);
  };
  const auto copy = [&](const Segment& n, const Segment& z, const Segment& y, const Segment& x) {
    for_each_place({n.count, z.count, 1, 1}, [&](const Box& at) {
      const auto pixels = [&](int half) -> kernels::Values {
        const Box first{n.sources[half], z.sources[half], y.sources[half], x.sources[half]};
        if (std::ranges::min(first) < 0) return {nullptr, source.first.type};
        const Box pixel{first[0] + at[0], first[1] + at[1] * z.step, first[2], first[3]};
        return source.from(flat_index(pixel, sources), 0).first;
      };
      const Box place{n.first + at[0], z.first + at[1], y.first, x.first};
      copy_rows({pixels(0), source.stride * x.step, source.makes_pairs, pixels(1)}, x.count,
                columns, to + flat_index(place, staged) * pixel_words_, pixel_words_,
                {y.count, y.step * sources[3] * source.stride, staged[3] * pixel_words_});
    });
  };
  along(0, [&](const Segment& n) {
    along(1, [&](const Segment& z) {
      along(2, [&](const Segment& y) { along(3, [&](const Segment& x) { copy(n, z, y, x); }); });
    });
  });
}

}  // namespace trainer
