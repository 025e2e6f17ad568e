#pragma once

// Device memory is host memory that is mapped only while queued work runs, so the host faults
// where it touches any. ASan guards both ends of each allocation.

#include <cstddef>
#include <initializer_list>

namespace simulated_gpu {

/// An array of such bytes holds NaN in every floating-point type.
inline constexpr int kNanByte = 0xff;

struct Range {
  const char* name;
  const void* start;
  std::size_t bytes;
};

/// Refuses a range that is not aligned, or not within one allocation on the current card.
void require_on_device(const Range& range, std::size_t alignment);
void require_apart(const Range& written, std::initializer_list<Range> others);

/// Refuses a word of a kernel's arguments if it points to the host or to another card.
void require_no_foreign_pointer(void* word);

class DeviceAccess {
 public:
  DeviceAccess();
  DeviceAccess(const DeviceAccess&) = delete;
  DeviceAccess& operator=(const DeviceAccess&) = delete;
  ~DeviceAccess();
};

}  // namespace simulated_gpu
