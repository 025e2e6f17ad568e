#include "data/splits/order.h"

#include <algorithm>
#include <bit>

#include "kernels/philox.h"

namespace trainer {

SampleOrder SampleOrder::shuffled(std::int64_t size, std::uint64_t seed, std::int64_t epoch) {
  SampleOrder order;
  order.size_ = static_cast<std::uint64_t>(size);
  order.seed_ = seed;
  order.epoch_ = static_cast<std::uint32_t>(epoch);
  // Narrower halves would mix poorly.
  order.half_bits_ = std::max(3U, static_cast<unsigned>(std::bit_width(order.size_ - 1) + 1) / 2);
  return order;
}

std::int64_t SampleOrder::operator[](std::int64_t position) const {
  if (size_ == 0) return position;
  // A Feistel network permutes a power of four. Applying it until the result is in range gives a
  // permutation of the range.
  constexpr std::uint32_t kRounds = 6;
  const std::uint64_t mask = (std::uint64_t{1} << half_bits_) - 1;
  auto value = static_cast<std::uint64_t>(position);
  do {
    for (std::uint32_t round = 0; round < kRounds; ++round) {
      const auto low = static_cast<std::uint32_t>(value & mask);
      const auto bits = kernels::philox(seed_, {{low, round, epoch_, kernels::sample_order}});
      value = std::uint64_t{low} << half_bits_ | ((value >> half_bits_) ^ (bits.word[0] & mask));
    }
  } while (value >= size_);
  return static_cast<std::int64_t>(value);
}

std::int64_t fold_of(std::int64_t position, std::int64_t total, std::int64_t count,
                     SplitRule rule) {
  if (rule == SplitRule::last) return position * count / total;
  if (rule == SplitRule::interleaved) return position % count;
  return SampleOrder::shuffled(count, 0, position / count)[position % count];
}

std::int64_t Subset::stretch_start(std::int64_t stretch) const {
  return stretch * total_ / held_out_;
}

std::int64_t Subset::held_out_of(std::int64_t stretch) const {
  const std::int64_t start = stretch_start(stretch);
  if (rule_ == SplitRule::interleaved) return start;
  const auto bits =
      kernels::philox(seed_, {{static_cast<std::uint32_t>(stretch), 0, 0, kernels::split_choice}});
  return start + bits.word[0] % (stretch_start(stretch + 1) - start);
}

std::int64_t Subset::operator[](std::int64_t index) const {
  const std::int64_t kept = total_ - held_out_;
  if (rule_ == SplitRule::last) return is_held_out_ ? kept + index : index;
  if (is_held_out_) return held_out_of(index);
  // Before stretch s come floor(s * kept / held_out) kept samples. Find the last s where that is
  // at most the index.
  const std::int64_t stretch = ((index + 1) * held_out_ - 1) / kept;
  const std::int64_t sample = index + stretch;
  return sample < held_out_of(stretch) ? sample : sample + 1;
}

}  // namespace trainer
