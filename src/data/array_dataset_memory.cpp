// What reading a data set takes of the host's memory.

#include <algorithm>

#include "data/array_dataset.h"
#include "data/shapes.h"

namespace trainer {
namespace {

void add_cache_in_memory(const CacheSettings& settings, std::uint64_t uncached,
                         LoaderMemory& memory) {
  if (settings.bytes == 0 || !CacheFolder::would_be_in_memory(settings)) return;
  try {
    const CacheFolder folder(settings);
    memory.cache_held = folder.used_bytes();
    const std::uint64_t room = folder.limit() - std::min(folder.limit(), memory.cache_held);
    memory.cache_room = std::min(room, folder.free_bytes());
    memory.cache_to_come = std::min(uncached, memory.cache_room);
  } catch (const std::runtime_error&) {
    return;  // Then nothing is cached.
  }
}

}  // namespace

LoaderMemory ArrayDataset::memory() const {
  const Transforms& transforms = augmentations_[columns_->leader.value_or(0)];
  const bool crops = geometry_.is_tiled || std::ranges::any_of(transforms, &Transform::is_crop);
  LoaderMemory memory;
  std::uint64_t scratch = 0, uncached = 0;
  for (const Column* column : columns_->all()) {
    Shape shape = column->shape();
    const bool is_cropped = crops && is_spatial(shape);
    if (is_cropped && geometry_.is_tiled) {
      shape = with_last(geometry_.tile, shape.back());
    } else if (is_cropped) {
      shape = with_last(patch_for(without_last(shape), transforms, {}, Subject::input).size,
                        shape.back());
    }
    // A transform writes its result beside the sample.
    scratch = std::max(scratch, column->bytes_of(shape) * (transforms.empty() ? 1 : 2));
    const Column::Memory own = column->memory(is_cropped);
    memory.decoding = std::max(memory.decoding, own.decoding);
    memory.threads += own.held;
    // The two sides of a split share their columns.
    uncached += own.uncached / columns_->size * selection_.size();
  }
  memory.threads += threads() * scratch;
  add_cache_in_memory(columns_->needs.cache, uncached, memory);
  return memory;
}

}  // namespace trainer
