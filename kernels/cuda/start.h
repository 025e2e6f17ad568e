#pragma once

// How a CUDA kernel is started, and which of its instances. The kernels use no CUB, so that they
// also compile for the host, where the tests run them.

#include <cuda_runtime_api.h>

#include <cstdint>
#include <type_traits>

#include "kernels/values.h"

namespace trainer::kernels {

/// Every kernel starts here. A host build supplies its own definition.
template <class... Arguments>
cudaError_t start(void (*kernel)(Arguments...), dim3 grid, dim3 block, cudaStream_t stream,
                  Arguments... arguments)
#ifdef __CUDACC__
{
  kernel<<<grid, block, 0, stream>>>(arguments...);
  return cudaGetLastError();
}
#else
    ;
#endif

inline constexpr int kBlockThreads = 256;
inline constexpr int kWarpThreads = 32;
inline constexpr int kWideBytes = 16;

inline int blocks_for(int items, int per_block) { return (items - 1) / per_block + 1; }

/// The least power of two from `least` to `most` that is enough, or else `most`.
inline int power_of_two_for(int items, int least, int most) {
  int power = least;
  while (power < items && power < most) power *= 2;
  return power;
}

/// The instance for any arrays: a thread takes one value, and branches on its type.
struct Untyped {
  static constexpr int kLanes = 1;

  template <class Kernel>
  TRAINER_INLINE static void assume(Kernel& /*kernel*/) {}
};

/// The instance for aligned arrays of one type: a thread takes 16 bytes of each. It writes the type
/// into its copy of the kernel, so that the compiler drops the branches.
template <DataType kType>
struct Typed {
  static constexpr int kLanes = kWideBytes / size_of(kType);

  template <class Kernel>
  TRAINER_INLINE static void assume(Kernel& kernel) {
    Typed arrays;
    kernel.describe(arrays);
  }

  template <class... Array>
  TRAINER_INLINE void stored(Array&... arrays) {
    fixed(kType, arrays...);
  }
  template <class... Array>
  TRAINER_INLINE void fixed(DataType type, Array&... arrays) {
    ((arrays.type = type), ...);
  }
  TRAINER_INLINE void any(const Values& /*array*/) {}
  TRAINER_INLINE void offset(int /*elements*/) {}
};

/// Finds out, on the host, whether a kernel's description of its arrays allows a typed instance.
class ArraySurvey {
 public:
  template <class... Array>
  TRAINER_INLINE void stored(const Array&... arrays) {
    (store(arrays), ...);
  }
  template <class... Array>
  TRAINER_INLINE void fixed(DataType type, const Array&... arrays) {
    (expect(type, arrays), ...);
  }
  TRAINER_INLINE void any(const Values& array) {
    fits_ = fits_ && reinterpret_cast<std::uintptr_t>(array.data) % kWideBytes == 0;
  }
  TRAINER_INLINE void offset(int elements) { offset_bits_ |= static_cast<unsigned>(elements); }

  bool allows(DataType type) const {
    return fits_ && has_type_ && type == type_ && offset_bits_ % (kWideBytes / size_of(type)) == 0;
  }

 private:
  TRAINER_INLINE void store(const Values& array) {
    if (array && !has_type_) {
      type_ = array.type;
      has_type_ = true;
    }
    expect(type_, array);
  }
  TRAINER_INLINE void expect(DataType type, const Values& array) {
    any(array);
    fits_ = fits_ && (!array || array.type == type);
  }

  bool fits_ = true;
  bool has_type_ = false;
  DataType type_ = DataType::f32;
  unsigned offset_bits_ = 0;
};

template <class Kernel, class = void>
inline constexpr bool kIsDescribed = false;
template <class Kernel>
inline constexpr bool
    kIsDescribed<Kernel, std::void_t<decltype(&Kernel::template describe<ArraySurvey>)>> = true;

template <class Kernel, class = void>
inline constexpr bool kHasOnlyFloats = false;
template <class Kernel>
inline constexpr bool kHasOnlyFloats<Kernel, std::enable_if_t<Kernel::kOnlyFloats>> = true;

/// Returns launch(instance), for the widest instance that the kernel's arrays allow. Threads start
/// their accesses at multiples of `step`, and of their number of lanes.
template <class Kernel, class Launch>
cudaError_t with_instance([[maybe_unused]] Kernel kernel, [[maybe_unused]] int step,
                          Launch launch) {
  if constexpr (kIsDescribed<Kernel>) {
    ArraySurvey survey;
    survey.offset(step);
    kernel.describe(survey);
    if (survey.allows(DataType::f32)) return launch(Typed<DataType::f32>{});
    if constexpr (!kHasOnlyFloats<Kernel>) {
      if (survey.allows(DataType::bf16)) return launch(Typed<DataType::bf16>{});
      if (survey.allows(DataType::f16)) return launch(Typed<DataType::f16>{});
    }
  }
  return launch(Untyped{});
}

}  // namespace trainer::kernels
