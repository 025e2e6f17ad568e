#include "simulated_gpu/memory.h"

#include <fmt/format.h>
#include <sanitizer/asan_interface.h>
#include <sys/mman.h>

#include <cstring>
#include <map>
#include <string_view>
#include <vector>

#include "simulated_gpu/cards.h"
#include "simulated_gpu/settings.h"
#include "simulated_gpu/streams.h"

namespace simulated_gpu {
namespace {

/// An odd multiple of 256, which is all the alignment that CUDA promises.
constexpr std::size_t kGuardBytes = std::size_t{17} * 256;
constexpr int kPinned = -1;

struct Allocation {
  std::byte* start;
  std::size_t bytes;
  int card;  ///< Or kPinned.

  std::byte* mapping() const { return start - kGuardBytes; }
  std::size_t mapped_bytes() const { return bytes + 2 * kGuardBytes; }
};

std::map<std::uintptr_t, Allocation> allocations;

std::uintptr_t address(const void* pointer) { return reinterpret_cast<std::uintptr_t>(pointer); }

/// The allocation that holds `pointer`, or ends at it.
const Allocation* find(const void* pointer) {
  auto next = allocations.upper_bound(address(pointer));
  if (next == allocations.begin()) return nullptr;
  const auto& [start, allocation] = *--next;
  return address(pointer) <= start + allocation.bytes ? &allocation : nullptr;
}

bool is_on_device(const Allocation* allocation) {
  return allocation != nullptr && allocation->card != kPinned;
}

void protect(const Allocation& allocation, int access) {
  if (is_on_device(&allocation)) mprotect(allocation.mapping(), allocation.mapped_bytes(), access);
}

void* allocate(std::size_t bytes, int card) {
  forbid_during_capture("allocating memory");
  // With the arithmetic off, most of it is never touched, and so takes none of the host's.
  const bool computes = settings().computes;
  void* mapping =
      mmap(nullptr, bytes + 2 * kGuardBytes, PROT_READ | PROT_WRITE,
           MAP_PRIVATE | MAP_ANONYMOUS | (computes ? MAP_POPULATE : MAP_NORESERVE), -1, 0);
  require(mapping != MAP_FAILED, "more memory than the host can give");
  const Allocation allocation{static_cast<std::byte*>(mapping) + kGuardBytes, bytes, card};
  if (computes) std::memset(allocation.start, kNanByte, bytes);
  __asan_poison_memory_region(mapping, kGuardBytes);
  __asan_poison_memory_region(allocation.start + bytes, kGuardBytes);
  protect(allocation, PROT_NONE);
  allocations.emplace(address(allocation.start), allocation);
  return allocation.start;
}

cudaError_t release(void* pointer, int card) {
  synchronize_device("freeing memory");
  if (pointer == nullptr) return cudaSuccess;
  const Allocation* allocation = find(pointer);
  require(allocation && allocation->start == pointer && allocation->card == card,
          "freeing what was not allocated in this way and on this card");
  __asan_unpoison_memory_region(allocation->mapping(), allocation->mapped_bytes());
  munmap(allocation->mapping(), allocation->mapped_bytes());
  allocations.erase(address(pointer));
  return cudaSuccess;
}

std::size_t free_bytes(int card) {
  std::size_t bytes = settings().cards[card].memory_bytes;
  for (const auto& [start, allocation] : allocations) {
    if (allocation.card == card) bytes -= allocation.bytes;
  }
  return bytes;
}

/// Returns the range's allocation, or null for pageable memory.
const Allocation* require_whole(const Range& range) {
  const Allocation* allocation = find(range.start);
  if (allocation == nullptr) return nullptr;
  if (is_on_device(allocation)) require_current(allocation->card, "memory");
  if (address(range.start) + range.bytes > address(allocation->start) + allocation->bytes) {
    refuse(fmt::format("{}, whose {} bytes run past their allocation", range.name, range.bytes));
  }
  return allocation;
}

}  // namespace

void require_on_device(const Range& range, std::size_t alignment) {
  if (!is_on_device(require_whole(range))) {
    refuse(fmt::format("{}, which is not device memory", range.name));
  }
  if (address(range.start) % alignment != 0) {
    refuse(fmt::format("{}, which is not aligned to {} bytes", range.name, alignment));
  }
}

void require_apart(const Range& written, std::initializer_list<Range> others) {
  for (const Range& other : others) {
    const std::uintptr_t first = std::max(address(written.start), address(other.start));
    if (first < address(written.start) + written.bytes &&
        first < address(other.start) + other.bytes) {
      refuse(fmt::format("{}, which overlaps {}", written.name, other.name));
    }
  }
}

void require_no_foreign_pointer(void* word) {
  // Sizes and factors fall outside the span of user addresses, or at least hit no live object.
  if (address(word) >> 44U == 0 || address(word) >> 47U != 0) return;
  const Allocation* allocation = find(word);
  if (is_on_device(allocation)) return require_current(allocation->card, "memory");
  // GCC's __builtin_clear_padding misses what follows a long array of structs. There an enum and
  // the upper half of an old pointer look like the very start of one of ASan's heaps.
  if (static_cast<std::uint32_t>(address(word)) < 64) return;
  const std::string_view kind = __asan_locate_address(word, nullptr, 0, nullptr, nullptr);
  require(!allocation && kind != "heap" && kind != "stack" && kind != "global",
          "a kernel's pointer, which is not device memory");
}

DeviceAccess::DeviceAccess() {
  for (const auto& [start, allocation] : allocations) protect(allocation, PROT_READ | PROT_WRITE);
}

DeviceAccess::~DeviceAccess() {
  for (const auto& [start, allocation] : allocations) protect(allocation, PROT_NONE);
}

}  // namespace simulated_gpu

using namespace simulated_gpu;

cudaError_t cudaMalloc(void** pointer, std::size_t bytes) {
  if (bytes > free_bytes(current_card())) return fail_with(cudaErrorMemoryAllocation);
  *pointer = allocate(bytes, current_card());
  return cudaSuccess;
}

cudaError_t cudaHostAlloc(void** pointer, std::size_t bytes, unsigned /*flags*/) {
  current_card();  // Pinning needs a context too.
  *pointer = allocate(bytes, kPinned);
  return cudaSuccess;
}

cudaError_t cudaFree(void* pointer) { return release(pointer, current_card()); }

cudaError_t cudaFreeHost(void* pointer) { return release(pointer, kPinned); }

cudaError_t cudaMemGetInfo(std::size_t* free, std::size_t* total) {
  *free = free_bytes(current_card());
  *total = settings().cards[current_card()].memory_bytes;
  return cudaSuccess;
}

cudaError_t cudaMemsetAsync(void* pointer, int value, std::size_t bytes, cudaStream_t stream) {
  require_on_device({"memory to clear", pointer, bytes}, 1);
  enqueue(stream, [=] { std::memset(pointer, value, bytes); });
  return cudaSuccess;
}

cudaError_t cudaMemcpyAsync(void* to, const void* from, std::size_t bytes, cudaMemcpyKind kind,
                            cudaStream_t stream) {
  require(kind == cudaMemcpyDefault, "a direction of copy that is not modelled");
  const Range written{"a copy's target", to, bytes};
  const Range read{"a copy's source", from, bytes};
  const Allocation* target = require_whole(written);
  const Allocation* source = require_whole(read);
  require(is_on_device(target) || is_on_device(source), "a copy that has no device memory");
  require_apart(written, {read});

  // Pinned memory is touched when the copy runs, but pageable memory before the call returns.
  if (!source || !target) forbid_during_capture("a copy of pageable memory");
  if (source == nullptr) {
    const auto* first = static_cast<const std::byte*>(from);
    enqueue(stream, [to, staged = std::vector(first, first + bytes)] {
      std::memcpy(to, staged.data(), staged.size());
    });
  } else {
    enqueue(stream, [=] { std::memcpy(to, from, bytes); });
  }
  if (target == nullptr) synchronize(stream);
  return cudaSuccess;
}
