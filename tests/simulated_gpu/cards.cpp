#include "simulated_gpu/cards.h"

#include <fmt/format.h>

#include <algorithm>
#include <cstdlib>
#include <cstring>
#include <mutex>
#include <numeric>
#include <set>
#include <utility>

#include "base/text.h"
#include "simulated_gpu/settings.h"

namespace simulated_gpu {
namespace {

thread_local int current_device = 0;
thread_local cudaError_t last_error = cudaSuccess;

/// Every byte of card 0's UUID is a0, of card 1's a1, and so on.
int uuid_byte(int card) { return 0xa0 + card; }

std::string uuid_text(int card) {
  const std::string pair = fmt::format("{0:02x}{0:02x}", uuid_byte(card));
  return fmt::format("GPU-{0}{0}-{0}-{0}-{0}-{0}{0}{0}", pair);
}

/// An entry is an index or the start of a UUID. The list ends at the first that names no card.
std::vector<int> visible_cards() {
  std::vector<int> all(settings().cards.size());
  std::iota(all.begin(), all.end(), 0);
  // Set but empty, it hides every card.
  const char* list = std::getenv("CUDA_VISIBLE_DEVICES");
  if (list == nullptr) return all;
  std::vector<int> visible;
  for (const std::string& entry : trainer::split(list, ',')) {
    const auto card = std::ranges::find_if(all, [&](int candidate) {
      return entry == std::to_string(candidate) ||
             (entry.starts_with("GPU-") && uuid_text(candidate).starts_with(entry));
    });
    if (card == all.end()) break;
    if (std::ranges::count(visible, *card) > 0) return {};
    visible.push_back(*card);
  }
  return visible;
}

int card_of(int device) {
  const std::vector<int> visible = visible_cards();
  require(device >= 0 && device < std::ssize(visible), "a device that is not visible");
  return visible[device];
}

}  // namespace

int current_card() {
  static std::mutex mutex;
  static std::set<int> with_context;
  const int card = card_of(current_device);
  const std::scoped_lock lock(mutex);
  if (with_context.insert(card).second) trace(fmt::format("context on card {}", card));
  return card;
}

int capability_of(int card) { return settings().cards.at(card).capability; }

void require_current(int card, const char* what) {
  if (card == current_card()) return;
  refuse(fmt::format("{} of card {} while card {} is current", what, card, current_card()));
}

cudaError_t fail_with(cudaError_t error) { return last_error = error; }

}  // namespace simulated_gpu

using namespace simulated_gpu;

cudaError_t cudaDriverGetVersion(int* version) {
  *version = settings().faults.old_driver ? 11040 : CUDART_VERSION;
  return cudaSuccess;
}

cudaError_t cudaRuntimeGetVersion(int* version) {
  *version = settings().faults.cuda_version > 0 ? settings().faults.cuda_version : CUDART_VERSION;
  return cudaSuccess;
}

cudaError_t cudaGetDeviceCount(int* count) {
  if (settings().faults.old_driver) return fail_with(cudaErrorInsufficientDriver);
  if (visible_cards().empty()) return fail_with(cudaErrorNoDevice);
  *count = static_cast<int>(visible_cards().size());
  return cudaSuccess;
}

cudaError_t cudaGetDeviceProperties(cudaDeviceProp* properties, int device) {
  const int card = card_of(device);
  *properties = {};
  fmt::format("Simulated GPU {}", capability_of(card))
      .copy(properties->name, sizeof properties->name - 1);
  std::memset(&properties->uuid, uuid_byte(card), sizeof properties->uuid);
  properties->major = capability_of(card) / 10;
  properties->minor = capability_of(card) % 10;
  properties->totalGlobalMem = settings().cards[card].memory_bytes;
  return cudaSuccess;
}

cudaError_t cudaSetDevice(int device) {
  current_device = device;
  current_card();
  return cudaSuccess;
}

cudaError_t cudaGetLastError() { return std::exchange(last_error, cudaSuccess); }

const char* cudaGetErrorString(cudaError_t error) {
  if (error == cudaErrorMemoryAllocation) return "out of memory";
  if (error == cudaErrorStreamCaptureUnjoined) return "capturing stream has unjoined work";
  return "a simulated error";
}
