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

/// Rounded to fp32 first, as the libraries compute in that.
void write_result(void* array, std::size_t index, Storage storage, double result);

}  // namespace simulated_gpu
