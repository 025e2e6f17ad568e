#include "device/cpu/attention/tile.h"

#include <algorithm>
#include <array>
#include <cmath>

#include "device/cpu/vectors.h"
#include "kernels/softmax.h"

namespace trainer {
namespace {

using kernels::Lanes;

constexpr auto kHigher = [](auto a, auto b) { return a > b ? a : b; };
constexpr auto kPlus = [](auto a, auto b) { return a + b; };

/// Joins a vector's lanes, half by half.
template <int N, class Join>
float across(const Lanes<N>& lanes, Join join) {
  if constexpr (N == 4) {
    return join(join(lanes[0], lanes[2]), join(lanes[1], lanes[3]));
  } else {
    const auto halves = __builtin_bit_cast(std::array<Lanes<N / 2>, 2>, lanes);
    return across(kernels::lanewise(join, halves[0], halves[1]), join);
  }
}

/// Scaled, and minus infinity where the key is hidden.
template <int N>
Lanes<N> visible_scores(const ScoreTile& tile, std::int64_t row, std::int64_t column) {
  const auto query = static_cast<float>(tile.first_query + row);
  return kernels::lanewise(
      [=](auto score, auto seen_from, auto hidden) { return seen_from <= query ? score : hidden; },
      Lanes<N>::read(tile.scores.row(row) + column) * tile.scale,
      Lanes<N>::read(tile.seen_from + column), kernels::splat<N>(-INFINITY));
}

}  // namespace

void ScoreTile::add_bias(const float* bias, std::int64_t stride) {
  vectorize([=, tile = *this](auto widest) {
    for (std::int64_t r = 0; r < tile.rows; ++r) {
      in_vectors<widest>(tile.columns, [&](auto lanes, std::int64_t c) {
        float* at = tile.scores.row(r) + c;
        store<lanes>(at, load<lanes>(at) * tile.scale + load<lanes>(bias + r * stride + c));
      });
    }
  });
  scale = 1;
}

void ScoreTile::add_to(float* sums, std::int64_t stride) const {
  vectorize([=, tile = *this](auto widest) {
    for (std::int64_t r = 0; r < tile.rows; ++r) {
      in_vectors<widest>(tile.columns, [&](auto lanes, std::int64_t c) {
        float* at = sums + r * stride + c;
        store<lanes>(at, load<lanes>(at) + load<lanes>(tile.scores.row(r) + c));
      });
    }
  });
}

void ScoreTile::exponentiate(const RowStatistics& so_far, ScratchRows y, std::int64_t width) const {
  vectorize([&](auto widest) {
    constexpr int kLanes = widest;
    const ScoreTile tile = *this;
    std::array<float, kMostRows> shrink{};
    for (std::int64_t r = 0; r < tile.rows; ++r) {
      auto peaks = kernels::splat<kLanes>(so_far.peaks[r]);
      for (std::int64_t c = 0; c < tile.columns; c += kLanes) {
        const auto x = visible_scores<kLanes>(tile, r, c);
        x.write(tile.scores.row(r) + c);
        peaks = kernels::lanewise(kHigher, x, peaks);
      }
      const float peak = across(peaks, kHigher);
      shrink[r] = so_far.peaks[r] - peak;
      so_far.peaks[r] = peak;
    }
    for (std::int64_t r = 0; r < tile.rows; r += kLanes) {
      exponentials(Lanes<kLanes>::read(&shrink[r])).write(&shrink[r]);
    }
    for (std::int64_t r = 0; r < tile.rows; ++r) {
      const float peak = so_far.peaks[r], factor = shrink[r];
      float* const row = tile.scores.row(r);
      auto sums = kernels::splat<kLanes>(0);
      for (std::int64_t c = 0; c < tile.columns; c += kLanes) {
        const auto powers = exponentials(Lanes<kLanes>::read(row + c) - peak);
        powers.write(row + c);
        sums = sums + powers;
      }
      so_far.sums[r] = so_far.sums[r] * factor + across(sums, kPlus);
      for (float *at = y.row(r), *end = at + width; at < end; at += kLanes) {
        store<kLanes>(at, load<kLanes>(at) * factor);
      }
    }
  });
}

void ScoreTile::normalize(const RowStatistics& whole) const {
  vectorize([&](auto widest) {
    constexpr int kLanes = widest;
    const ScoreTile tile = *this;
    for (std::int64_t r = 0; r < tile.rows; ++r) {
      const float peak = whole.peaks[r], factor = whole.sums[r];
      for (std::int64_t c = 0; c < tile.columns; c += kLanes) {
        (exponentials(visible_scores<kLanes>(tile, r, c) - peak) * factor)
            .write(tile.scores.row(r) + c);
      }
    }
  });
}

void ScoreTile::drop(kernels::Dropout dropout, const Place& place) const {
  vectorize([&](auto widest) {
    constexpr int kMany = kernels::Dropout::kVectors * widest, kFew = kMargin;
    for (std::int64_t r = 0; r < rows; ++r) {
      // A draw serves four elements, so the row starts early, where its first draw does.
      const std::int64_t element = place.first_element + r * place.keys, early = element % 4;
      dropout.x = dropout.y = {scores.row(r) - early};
      const auto at = [&](int c) {
        return kernels::Position{place.sample, static_cast<int>(element - early + c), c};
      };
      int c = 0;
      for (; c + kMany <= columns + early; c += kMany) dropout.run<kMany>(at(c));
      for (; c < columns + early; c += kFew) dropout.run<kFew>(at(c));
    }
  });
}

void ScoreTile::backpropagate(ScratchRows gradient, ScratchRows kept, const float* means) const {
  vectorize([=, tile = *this](auto widest) {
    constexpr int kLanes = widest;
    for (std::int64_t r = 0; r < tile.rows; ++r) {
      const float mean = means[r];
      for (std::int64_t c = 0; c < tile.columns; c += kLanes) {
        float* at = gradient.row(r) + c;
        store<kLanes>(at, load<kLanes>(at) * load<kLanes>(kept.row(r) + c) -
                              load<kLanes>(tile.scores.row(r) + c) * mean);
      }
    }
  });
}

void write_scaled_rows(ScratchRows from, std::int64_t rows, std::int64_t columns,
                       const float* factors, std::int64_t factor_step, TensorRows to) {
  vectorize([=](auto widest) {
    with_elements(to.first, [&](auto* first) {
      for (std::int64_t r = 0; r < rows; ++r) {
        const float factor = factors[r * factor_step];
        in_vectors<widest>(columns, [&](auto lanes, std::int64_t c) {
          store_floats<lanes>(first + r * to.stride + c, load<lanes>(from.row(r) + c) * factor);
        });
      }
    });
  });
}

void dot_rows(ScratchRows a, TensorRows b, std::int64_t rows, std::int64_t columns, float* dots) {
  vectorize([=](auto widest) {
    constexpr int kLanes = widest;
    for (std::int64_t r = 0; r < rows; ++r) {
      const auto start = static_cast<int>(r * b.stride);
      auto sums = kernels::splat<kLanes>(0);
      int c = 0;
      for (; c + kLanes <= columns; c += kLanes) {
        sums = sums + Lanes<kLanes>::read(a.row(r) + c) * b.first.load<kLanes>(start + c);
      }
      dots[r] = across(sums, kPlus);
      for (; c < columns; ++c) dots[r] += a.row(r)[c] * b.first.get(start + c);
    }
  });
}

}  // namespace trainer
