#pragma once

// The one element-wise operation, and its commonest uses. arithmetic.h has more.

#include <array>
#include <optional>
#include <variant>
#include <vector>

#include "graph/graph.h"
#include "kernels/scalar_ops.h"

namespace trainer {

using kernels::ScalarOp;
class StridedLaunch;

/// A scalar operation at each position of the result, with NumPy's broadcasting. It computes in
/// fp32, whatever its tensors are stored as.
struct Elementwise {
  static constexpr Traits kTraits{.name = "elementwise", .in_place = true};
  ScalarOp op;
  /// The arguments that are numbers. The node's inputs are the others, in their order.
  std::array<std::optional<float>, 3> numbers;
  std::shared_ptr<const StridedLaunch> walk;

  void launch(const Operands& io, kernels::Launcher& launcher) const;
  void differentiate(Backward& backward) const;
};

using TensorOrNumber = std::variant<TensorId, float>;
using ScalarArguments = std::vector<TensorOrNumber>;

/// Nothing, where the two cannot be broadcast.
std::optional<Shape> broadcast_shape(const Shape& a, const Shape& b);

/// In the type of the first argument that has the result's shape, or else in fp32.
TensorId elementwise(Graph& graph, ScalarOp op, const ScalarArguments& arguments);
TensorId elementwise(Graph& graph, ScalarOp op, const ScalarArguments& arguments,
                     const TensorSpec& result);

/// Has a node compute its first output in this way instead.
void make_elementwise(const Graph& graph, Node& node, ScalarOp op,
                      const ScalarArguments& arguments);

/// Whether the node, which may be null, applies that operation.
bool applies(const Node* node, ScalarOp op);
/// Of an element-wise node.
ScalarArguments arguments_of(const Node& node);

TensorId fill(Graph& graph, const TensorSpec& spec, float value);
/// Nothing, unless the node is a fill.
std::optional<float> fill_value_of(const Node& node);

/// x * scale + offset
TensorId affine(Graph& graph, TensorId x, float scale, float offset = 0);

/// x * scale, in another type.
TensorId convert(Graph& graph, TensorId x, DataType type, float scale);

/// x itself, if it has the type already.
TensorId cast(Graph& graph, TensorId x, DataType type);

/// a * weight_a + b * weight_b, for tensors of one shape, in a's type.
TensorId add(Graph& graph, TensorId a, TensorId b, float weight_a = 1, float weight_b = 1);

/// Makes x's value appear at `location`: by having it computed there, or else by a copy.
void store(Graph& graph, TensorId x, Location location);

/// Adds x to the fp32 values at `location`.
void accumulate(Graph& graph, TensorId x, Location location);

}  // namespace trainer
