#include "device/device.h"

#include <algorithm>
#include <utility>

#include "graph/operations/neural/recurrent.h"

namespace trainer {

Abilities gpu_abilities() {
  // cuDNN keeps a value for each gate, an LSTM's c, and both halves of a GRU's gates.
  const auto reserve = [](const Recurrent& p) {
    return (p.cell == Cell::lstm ? 5 : (p.cell == Cell::gru ? 6 : 1)) * p.units;
  };
  return {.packs_weights = true,
          .adds_masks = true,
          .most_recurrent_steps = 65'535,
          .recurrent_reserve = reserve};
}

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

void Device::distrust_groups(const std::string& cause) {
  if (!std::exchange(trusted.groups, false)) return;
  add_notice(cause + " So element-wise operations run unfused, which is slower.");
}

void Device::distrust_epilogues(const std::string& cause) {
  if (!std::exchange(trusted.epilogues, false)) return;
  add_notice(cause + " So convolutions and products run unfused, which is slower.");
}

void Device::distrust_attention(const std::string& cause) {
  if (!std::exchange(trusted.attention, false)) return;
  add_notice(cause + " So attention runs as its plain definition, which takes more memory.");
}

void Device::add_notice(const std::string& notice) {
  if (std::ranges::count(notices_, notice) == 0) notices_.push_back(notice);
}

}  // namespace trainer
