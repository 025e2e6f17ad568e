#pragma once

// How one of the CPU's threads runs the kernels of kernels/team.h.

#include <algorithm>
#include <array>

#include "kernels/team.h"

namespace trainer {

/// The one member of a team or a block.
struct LoneThread {
  static constexpr bool kAlignsStretches = false;

  static int rank() { return 0; }
  static int size() { return 1; }
  template <class How>
  static float combine(float value, How /*how*/) {
    return value;
  }
  template <class Visit>
  static void for_each(int begin, int end, Visit visit) {
    for (int i = begin; i < end; ++i) visit(i);
  }
};

/// Up to here, as with the classes of a pixel, one row would leave most of a vector idle.
inline constexpr int kWidestNarrowRow = 32;

/// A team for up to N narrow rows, one in each lane.
template <int N>
class AcrossRows {
 public:
  static constexpr int kLanes = N;
  using Lanes = kernels::Lanes<N>;

  /// One column of the rows.
  struct Stretch {
    int column;
    Lanes columns;

    static const Lanes& within(const Lanes& lanes, float /*neutral*/) { return lanes; }
  };

  /// The rows, transposed. It stays empty for a null array.
  class Reader {
   public:
    Reader(const AcrossRows& team, const kernels::Values& values) {
      if (!values) return;
      const int width = team.width_;
      if (width == 1) {
        columns_[0] = team.get(values);
        return;
      }
      Flat flat;
      for (int i = 0; i < width * N; i += N) {
        load_some(values, team.first_row_ * width + i, team.rows_ * width - i).write(&flat[i]);
      }
      for (int c = 0; c < width; ++c) {
        Lanes column{};
        TRAINER_UNROLLED
        for (int l = 0; l < N; ++l) column.lane[l] = flat[l * width + c];
        columns_[c] = column;
      }
    }
    const Lanes& load(const Stretch& at) const { return columns_[at.column]; }

   private:
    std::array<Lanes, kWidestNarrowRow> columns_;
  };

  AcrossRows(int first_row, int rows, int width)
      : first_row_(first_row), rows_(rows), width_(width) {}

  Reader read(const kernels::Values& values) const { return {*this, values}; }

  template <class Visit>
  void each(Visit visit) const {
    for (int c = 0; c < width_; ++c) visit(Stretch{c, kernels::splat<N>(static_cast<float>(c))});
  }

  template <class Make>
  void write(const kernels::Values& values, Make make) const {
    Flat flat;
    each([&](const Stretch& at) {
      const Lanes column = make(at);
      if (width_ == 1) return column.write(flat.data());
      TRAINER_UNROLLED
      for (int l = 0; l < N; ++l) flat[l * width_ + at.column] = column[l];
    });
    for (int i = 0; i < rows_ * width_; i += N) {
      store_some(values, first_row_ * width_ + i, rows_ * width_ - i, Lanes::read(&flat[i]));
    }
  }

  static Lanes sum(const Lanes& lanes) { return lanes; }
  static Lanes maximum(const Lanes& lanes) { return lanes; }

  Lanes get(const kernels::Values& values) const { return load_some(values, first_row_, rows_); }
  void set(const kernels::Values& values, const Lanes& lanes) const {
    store_some(values, first_row_, rows_, lanes);
  }

  /// Of one value for each row.
  float total(const Lanes& lanes) const {
    const auto own = kernels::each<N>([&](int l) {
      const float x = lanes[l];
      return l < rows_ ? x : 0;
    });
    return fold(own, [](auto a, auto b) { return a + b; });
  }

 private:
  using Flat = std::array<float, std::size_t{N} * kWidestNarrowRow>;

  static Lanes load_some(const kernels::Values& values, int index, int count) {
    if (count >= N) return values.load<N>(index);
    return kernels::each<N>([&](int l) { return l < count ? values.get(index + l) : 0; });
  }
  static void store_some(const kernels::Values& values, int index, int count, const Lanes& lanes) {
    if (count >= N) return values.store(index, lanes);
    TRAINER_LANE_LOOP
    for (int l = 0; l < count; ++l) values.set(index + l, lanes[l]);
  }

  int first_row_, rows_, width_;
};

/// Calls visit(team, total) for teams that cover the rows from `begin` to `end`. total(lanes) adds
/// up a value of each of the team's rows.
template <int N, class Visit>
void for_teams(kernels::Extent extent, int begin, int end, Visit visit) {
  if (extent.columns > kWidestNarrowRow) {
    for (int row = begin; row < end; ++row) {
      visit(kernels::AlongRow<N, LoneThread>({}, extent, row),
            [](const kernels::Lanes<N>& lanes) { return lanes[0]; });
    }
    return;
  }
  for (int row = begin, rows = 0; row < end; row += rows) {
    rows = std::min(N, end - row);
    const AcrossRows<N> team(row, rows, extent.columns);
    visit(team, [&](const kernels::Lanes<N>& lanes) { return team.total(lanes); });
  }
}

}  // namespace trainer
