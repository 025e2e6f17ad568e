#pragma once

/// Marks a function that both the host and a GPU run.
#ifdef __CUDACC__
#define TRAINER_INLINE __host__ __device__ __forceinline__
#else
#define TRAINER_INLINE inline
#endif
