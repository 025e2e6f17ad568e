#pragma once

#include "graph/graph.h"
#include "graph/window.h"

namespace trainer {

/// A cross-correlation in one to three dimensions, or one of its two gradients.
///
///     x (batch, space..., in_channels)
///     w (window..., in_channels / groups, out_channels), always fp32
///     y (batch, space..., out_channels)
///
/// Where the device packs its weights, w is (out_channels, window..., in_channels / groups), of
/// x's type.
struct Convolution {
  enum class Pass {
    forward,          ///< (x, w) -> y
    input_gradient,   ///< (dy, w) -> dx
    weight_gradient,  ///< (x, dy) -> dw, and after fusion also the sum of dy for each channel
  };
  static constexpr Traits kTraits{.name = "convolution", .takes_epilogue = true};

  Pass pass = Pass::forward;
  DataType type = DataType::f32;  ///< Of x and y.
  std::int64_t batch = 0;
  std::int64_t in_channels = 0;
  std::int64_t out_channels = 0;
  std::int64_t groups = 1;
  Window window;
  bool small_workspace = false;    ///< A slower algorithm is welcome, if it takes little memory.
  std::int64_t zero_channels = 0;  ///< Once packed: x and w have so many beyond `in_channels`.

  /// What counts as little, for operands of so many bytes.
  static std::size_t small_workspace_bytes(std::size_t operands) { return operands / 8; }

  void differentiate(Backward& backward) const;
  bool operator==(const Convolution&) const = default;
};

TensorId convolve(Graph& graph, TensorId x, TensorId w, const Window& window,
                  std::int64_t groups = 1);

/// `window` slides over the result, and w is (window..., the result's channels / groups, x's
/// channels).
TensorId convolve_transposed(Graph& graph, TensorId x, TensorId w, const Window& window,
                             std::int64_t groups = 1);

}  // namespace trainer
