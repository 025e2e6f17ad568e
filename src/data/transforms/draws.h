#pragma once

#include <array>
#include <optional>
#include <span>

#include "data/description.h"
#include "data/patch.h"

namespace trainer {

/// Names one sample's random draws. An image and its mask are moved alike by giving them the same.
struct Draws {
  std::uint64_t seed = 0;
  std::int64_t epoch = 0;
  std::int64_t sample = 0;
  std::uint32_t list = 0;         ///< Tells apart the lists of transforms that one sample meets.
  std::optional<Position> focus;  ///< What a crop that favours the foreground is centred on.
};

/// The random numbers of one step of a list: one for each axis, and then as many as it asks for.
class TransformDraws {
 public:
  TransformDraws(const Draws& draws, std::uint32_t step);

  double within(const Interval& range, std::size_t axis = 0) const;
  /// From 0 to `room`, which is negative for an image that is smaller than its crop.
  std::int64_t offset(std::int64_t room, std::size_t axis) const;
  /// The same answer, whatever else has been drawn.
  bool happens(double probability) const;

  double next(const Interval& range = {0, 1});
  std::int64_t next_below(std::int64_t end) { return (*this)() % end; }
  double next_sign() { return next_below(2) == 0 ? 1 : -1; }
  void fill_normal(std::span<float> values);

  // For the standard library's distributions.
  using result_type = std::uint32_t;
  static constexpr result_type min() { return 0; }
  static constexpr result_type max() { return UINT32_MAX; }
  result_type operator()();

 private:
  using Words = std::array<std::uint32_t, 4>;
  Words block(std::uint32_t number) const;

  Words by_axis_{}, latest_{};
  std::uint32_t taken_ = 0;
};

}  // namespace trainer
