#pragma once

// Reads and writes the libraries' operands. The 16-bit conversions are NVIDIA's own.

#include <cstddef>
#include <vector>

namespace simulated_gpu {

enum class Storage { f32, f16, bf16 };

/// What tensor cores make of fp32 factors, if they are allowed to take them.
enum class Narrowing { none, to_tf32, to_f16 };

inline std::size_t size_of(Storage storage) { return storage == Storage::f32 ? 4 : 2; }

std::vector<double> read_factors(const void* array, std::size_t count, Storage storage,
                                 Narrowing narrowing);

/// result = alpha * sum + beta * result, where a beta of zero leaves the old result unread.
struct Blend {
  /// Both point to floats on the host, and are read at once.
  Blend(const void* alpha_pointer, const void* beta_pointer);
  void write(void* array, std::size_t index, Storage storage, double sum) const;

  float alpha;
  float beta;
};

}  // namespace simulated_gpu
