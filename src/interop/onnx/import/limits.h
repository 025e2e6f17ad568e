#pragma once

#include <cstddef>
#include <cstdint>

namespace trainer::onnx::importing {

inline constexpr std::int64_t kOldestOpset = 7;
inline constexpr std::int64_t kNewestOpset = 21;
inline constexpr std::size_t kMaxNodes = 100'000;
inline constexpr std::size_t kMaxRank = 7;
/// In all constants that nodes compute, beyond a few copies of the weights.
inline constexpr std::int64_t kMaxFoldedValues = std::int64_t{1} << 29;
/// Of a window, a stride or a border.
inline constexpr std::int64_t kMaxExtent = 1 << 16;

}  // namespace trainer::onnx::importing
