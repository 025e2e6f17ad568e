#include <cerrno>
#include <cstdint>
#include <utility>

#include "formats/hdf5/library.h"

extern "C" {
#include <liblzf/lzf.h>
}

namespace trainer {
namespace {

constexpr H5Z_filter_t kLzfFilter = 32000;

/// h5py keeps a chunk's length as the third setting. Where it is missing or too small, the buffer
/// grows. Returns the inflated length, or zero for a failure.
std::size_t decompress(unsigned flags, std::size_t setting_count, const unsigned* settings,
                       std::size_t length, std::size_t* capacity, void** buffer) {
  if ((flags & H5Z_FLAG_REVERSE) == 0) return 0;
  std::size_t room = setting_count >= 3 && settings[2] > 0 ? settings[2] : *capacity;
  for (; room > 0 && room <= UINT32_MAX; room *= 2) {
    void* inflated = H5allocate_memory(room, false);
    if (inflated == nullptr) return 0;
    const std::size_t got = lzf_decompress(*buffer, length, inflated, room);
    const int cause = errno;
    if (got > 0) {
      H5free_memory(std::exchange(*buffer, inflated));
      *capacity = room;
      return got;
    }
    H5free_memory(inflated);
    if (cause != E2BIG) break;
  }
  return 0;
}

}  // namespace

void register_lzf_filter() {
  static constexpr H5Z_class2_t kFilter{H5Z_CLASS_T_VERS, kLzfFilter, 0,         1, "lzf",
                                        nullptr,          nullptr,    decompress};
  H5Zregister(&kFilter);
}

}  // namespace trainer
