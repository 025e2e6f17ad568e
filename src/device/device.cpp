#include "device/device.h"

#include <algorithm>

namespace trainer {

Buffer Device::allocate(std::size_t bytes) {
  if (bytes == 0) return {};
  Buffer buffer = allocate_bytes(bytes);
  held_bytes_ += bytes;
  peak_bytes_ = std::max(peak_bytes_, held_bytes_);
  auto release_and_count = [this, bytes, release = buffer.get_deleter()](std::byte* memory) {
    release(memory);
    held_bytes_ -= bytes;
  };
  return {buffer.release(), std::move(release_and_count)};
}

void Device::add_notice(const std::string& notice) {
  if (std::ranges::count(notices_, notice) == 0) notices_.push_back(notice);
}

}  // namespace trainer
