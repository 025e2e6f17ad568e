#include "data/transforms/draws.h"

#include <bit>
#include <cmath>
#include <numbers>

#include "kernels/philox.h"

namespace trainer {

TransformDraws::TransformDraws(const Draws& draws, std::uint32_t step)
    : by_axis_(std::bit_cast<Words>(kernels::philox(
          draws.seed,
          {{static_cast<std::uint32_t>(draws.sample), static_cast<std::uint32_t>(draws.epoch),
            draws.list << 16U | step, kernels::augmentation}}))) {}

TransformDraws::Words TransformDraws::block(std::uint32_t number) const {
  const std::uint64_t key = std::uint64_t{by_axis_[2]} << 32U | by_axis_[3];
  return std::bit_cast<Words>(kernels::philox(key, {{number, 0, 0, kernels::augmentation}}));
}

double TransformDraws::within(const Interval& range, std::size_t axis) const {
  return range.low + (range.high - range.low) * kernels::to_uniform(by_axis_[axis]);
}

std::int64_t TransformDraws::offset(std::int64_t room, std::size_t axis) const {
  const std::int64_t distance = by_axis_[axis] % (std::abs(room) + 1);
  return room < 0 ? -distance : distance;
}

bool TransformDraws::happens(double probability) const {
  return probability >= 1 || (probability > 0 && kernels::to_uniform(block(0)[0]) < probability);
}

TransformDraws::result_type TransformDraws::operator()() {
  if (taken_ % 4 == 0) latest_ = block(1 + taken_ / 4);
  return latest_[taken_++ % 4];
}

double TransformDraws::next(const Interval& range) {
  return range.low + (range.high - range.low) * kernels::to_uniform((*this)());
}

void TransformDraws::fill_normal(std::span<float> values) {
  for (std::size_t i = 0; i < values.size(); i += 2) {
    const float radius = std::sqrt(-2 * std::log(1 - kernels::to_uniform((*this)())));
    const float angle = 2 * std::numbers::pi_v<float> * kernels::to_uniform((*this)());
    values[i] = radius * std::cos(angle);
    if (i + 1 < values.size()) values[i + 1] = radius * std::sin(angle);
  }
}

}  // namespace trainer
