#pragma once

#include <array>
#include <string_view>

#include "base/data_type.h"

namespace trainer {

/// How convolutions and matrix products compute. Weights and sums are fp32 in all of them.
enum class Precision { fp32, tf32, bf16, fp16 };

inline constexpr std::array<std::string_view, 4> kPrecisionNames{"fp32", "tf32", "bf16", "fp16"};

constexpr std::string_view name_of(Precision precision) {
  return kPrecisionNames[static_cast<std::size_t>(precision)];
}

constexpr DataType activation_type(Precision precision) {
  if (precision == Precision::bf16) return DataType::bf16;
  return precision == Precision::fp16 ? DataType::f16 : DataType::f32;
}

}  // namespace trainer
