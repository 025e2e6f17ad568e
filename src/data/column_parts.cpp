// Reading a part of a large sample, and what reading costs in memory.

#include <fmt/format.h>

#include <algorithm>

#include "data/cache/bricks.h"
#include "data/cache/large_samples.h"
#include "data/cache/memo.h"
#include "data/column.h"
#include "data/shapes.h"
#include "data/sources/spread.h"
#include "formats/byte_order.h"

namespace trainer {
namespace {

Patch first_position_of(const Shape& whole) {
  return {Shape(whole.size()), Shape(whole.size(), 1), whole};
}

constexpr std::int64_t kMostFilesLookedAt = 4096;

}  // namespace

std::uint64_t Column::bytes_of(const Shape& shape) const {
  return element_count(shape) * (probes_.all_bytes ? 1 : sizeof(float));
}

void Column::prepare_for_large_samples() {
  const std::int64_t probed = probes_.largest.index;
  std::uint64_t decoded = probes_.largest.bytes;
  decoding_bytes_ = array_->decoding_bytes(probed, decoded);
  const bool may_be_large = entry_.sizes_vary() || decoded > Bricks::kSmallBytes;
  if (!is_spatial(probes_.usual_shape) || !may_be_large) return;
  // Few volumes are probed, and the others' files tell how much larger they are.
  if (decoded > kDecodingBytesPerThread / 4 && entry_.content == Content::images) {
    std::error_code unknown;
    const auto file_bytes = [&](std::int64_t index) {
      const std::uintmax_t bytes = std::filesystem::file_size(array_->file(index), unknown);
      return unknown ? 1.0 : static_cast<double>(bytes);
    };
    const std::int64_t largest =
        std::ranges::max(spread_over(entry_.shape[0], kMostFilesLookedAt), {}, file_bytes);
    const double ratio = std::clamp(file_bytes(largest) / file_bytes(probed), 1.0, 4.0);
    decoded = static_cast<std::uint64_t>(static_cast<double>(decoded) * ratio);
    decoding_bytes_ = array_->decoding_bytes(largest, decoded);
  }
  if (shape() != probes_.usual_shape && filter_ != Filter::nearest) {
    // Resizing goes axis by axis, in floats.
    const std::int64_t layer = element_count(without_batch(probes_.usual_shape));
    decoding_bytes_ += shape()[0] * layer * sizeof(float);
  }
  large_ = std::make_shared<LargeSamples>(cache_, decoding_bytes_, threads_);
  // Whether bytes stay bytes depends on whether any of them is missing.
  Sample position;
  reads_in_place_ = !entry_.sizes_vary() && size_.empty() &&
                    !(probes_.any_bytes && tolerance_.missing_value) &&
                    array_->read_patch(0, first_position_of(without_last(shape())), position);
}

Patch Column::read_patch(std::int64_t index, const PatchChoice& choose, Scratch& scratch) const {
  if (!large_) {
    read(index, scratch);
    return Patch::all_of(without_last(scratch.sample.shape()));
  }
  if (reads_in_place_) {
    Patch patch = choose(without_last(probes_.usual_shape));
    decode(index, scratch, &patch);
    return patch;
  }
  return large_->read(
      index, cache_ ? array_->stamp(index) : std::nullopt, choose,
      [&](Scratch& own) { decode(index, own); }, scratch);
}

Shape Column::size_of(std::int64_t index, Scratch& scratch) const {
  return read_patch(index, first_position_of, scratch).whole;
}

Shape Column::read_crop(std::int64_t index, const Shape& origin, const Shape& size,
                        Scratch& scratch) const {
  const Warp map = Warp::to_corner(origin);
  const auto choose = [&](const Shape& whole) {
    return source_of(Patch::all_of(size), map, whole, Fill::reflect);
  };
  const Patch patch = read_patch(index, choose, scratch);
  warp_patch(scratch.sample, patch, map, Patch::all_of(size), {}, scratch.spare);
  scratch.advance();
  return patch.whole;
}

void Column::read_slabs(std::int64_t index, Scratch& scratch,
                        const std::function<void()>& use) const {
  if (!large_ || bytes_of(shape()) <= kDecodingBytesPerThread / 4) {
    read(index, scratch);
    return use();
  }
  std::int64_t first = 0;
  const auto next_slab = [&](const Shape& whole) {
    const std::int64_t thickness = whole.size() == 3 ? 16 : 256;  // Whole bricks.
    Patch slab = Patch::all_of(whole);
    slab.origin[0] = first;
    slab.size[0] = std::min(thickness, whole[0] - first);
    return slab;
  };
  for (std::int64_t end = 1; first < end;) {
    const Patch slab = read_patch(index, next_slab, scratch);
    use();
    first += slab.size[0];
    end = slab.whole[0];
  }
}

std::vector<double> Column::remember(std::int64_t index, const std::string& what,
                                     const std::function<std::vector<double>()>& measure) const {
  const std::optional<std::uint64_t> stamp =
      element_count(shape()) >= kValuesWorthRemembering ? array_->stamp(index) : std::nullopt;
  if (!stamp) return measure();
  const std::string question = fmt::format("{} of {} {} {}", what, index, *stamp, identity());
  if (const auto answer = recall_memo(cache_settings_, question)) {
    return from_raw_bytes<double>(*answer);
  }
  std::vector<double> numbers = measure();
  keep_memo(cache_settings_, question, raw_bytes(numbers));
  return numbers;
}

std::uint64_t Column::uncached_bytes() const {
  const bool each_counts = decoding_bytes_ > kDecodingBytesPerThread;
  const std::vector<std::int64_t> indices =
      spread_over(entry_.shape[0], each_counts ? kMostFilesLookedAt : 64);
  const std::int64_t misses = std::ranges::count_if(indices, [&](std::int64_t index) {
    const std::optional<std::uint64_t> stamp = cache_ ? array_->stamp(index) : std::nullopt;
    return !stamp || !cache_->has(index, *stamp);
  });
  return misses * entry_.shape[0] / std::ssize(indices) * bytes_of(shape());
}

Column::Memory Column::memory(bool reads_patches) const {
  Memory memory{.decoding = was_remembered_ ? 0 : decoding_bytes_};
  const bool is_plain = !entry_.sizes_vary() && size_.empty();
  if (reads_in_place_ || (is_plain && !reads_patches)) return memory;
  const std::uint64_t uncached = uncached_bytes();
  if (uncached > 0) memory.decoding = LargeSamples::peak_bytes(decoding_bytes_, threads_);
  if (!cache_ || uncached > cache_->room()) memory.held = reads_patches ? bytes_of(shape()) : 0;
  memory.uncached = cache_ ? uncached : 0;
  return memory;
}

}  // namespace trainer
