#pragma once

#include <cuda_runtime_api.h>

#include "kernels/packing.h"
#include "kernels/values.h"

namespace trainer::kernels {

/// Both arrays start on a 16-byte boundary, and hold floats of 16 or 32 bits.
struct RepackedArray {
  Values plain, packed;
  Packing packing;
};

enum class RepackMode { pack, unpack, unpack_and_add };

/// Their table is the kernel's argument, of which older cards take 4 KiB.
inline constexpr int kMostRepackedArrays = 56;

/// One launch. No array is empty, and no two of them write the same element.
cudaError_t launch_repack(cudaStream_t stream, RepackMode mode, const RepackedArray* arrays,
                          int count);

}  // namespace trainer::kernels
