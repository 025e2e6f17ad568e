#pragma once

#include <cstddef>
#include <cstdint>

namespace trainer {

enum class DataType { f32, bf16, f16, u8, f64 };

constexpr std::size_t size_of(DataType type) {
  switch (type) {
    case DataType::u8: return 1;
    case DataType::bf16:
    case DataType::f16: return 2;
    case DataType::f32: return 4;
    case DataType::f64: return 8;
  }
  return 0;
}

/// Every tensor that a library sees starts on this boundary, which tensor cores need.
inline constexpr std::size_t kAlignment = 256;

constexpr std::size_t aligned(std::size_t bytes) {
  return (bytes + kAlignment - 1) / kAlignment * kAlignment;
}

}  // namespace trainer
