#pragma once

#include <cstdint>

namespace trainer {

/// What some operations ask of a device. The bytes are those of their inputs and outputs.
struct Workload {
  std::int64_t launches = 0, bytes = 0;
  std::int64_t own_launches = 0, own_bytes = 0;  ///< The part that no library does.

  Workload& operator+=(const Workload& more) {
    launches += more.launches;
    bytes += more.bytes;
    own_launches += more.own_launches;
    own_bytes += more.own_bytes;
    return *this;
  }
};

}  // namespace trainer
