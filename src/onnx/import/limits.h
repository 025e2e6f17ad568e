#pragma once

#include <cstddef>
#include <cstdint>

namespace trainer::onnx {

inline constexpr std::int64_t kOldestOpset = 7;
inline constexpr std::int64_t kNewestOpset = 21;

}  // namespace trainer::onnx
