#pragma once

// ONNX convolves channels-first, and recurs time-first. So a tensor's value in the file has its
// axes in some order: the value's axis a is the tensor's axis order[a]. An operation takes the
// order that its input has wherever it can, and a Transpose is written only where it cannot.

#include <tuple>

#include "interop/onnx/export/builder.h"
#include "interop/onnx/export/free_sizes.h"
#include "interop/onnx/export/traces.h"

namespace trainer::to_onnx {

inline Axes plain_order(std::size_t rank) { return axes_between(0, rank); }
Axes channels_first(std::size_t rank);
/// Where a tensor's axis lies in a value of that order.
std::int64_t place_of(std::size_t axis, const Axes& order);

template <class Element>
std::vector<Element> in_order(const std::vector<Element>& by_axis, const Axes& order) {
  std::vector<Element> result;
  result.reserve(order.size());
  for (const std::size_t axis : order) result.push_back(by_axis[axis]);
  return result;
}

/// Numbers that are known before the model runs. They are stored in the order that is asked for.
struct Array {
  std::string name;  ///< A variable's path, or empty.
  Floats values;
};
using SharedArray = std::shared_ptr<const Array>;

/// The ONNX graph so far, and where each of the model's tensors is in it.
class Translation : public Builder {
 public:
  explicit Translation(const Traces& traces) : traces_(traces), free_sizes_(*this) {}

  const Traces& traces() const { return traces_; }
  const Graph& graph() const { return traces_.graph(); }
  const Sizes& sizes(TensorId tensor) const { return traces_.sizes(tensor); }
  std::size_t rank(TensorId tensor) const { return sizes(tensor).size(); }
  /// The one node that reads the tensor, if it has that operation.
  template <class Descriptor>
  const Node* followed_by(TensorId tensor) const {
    const Node* reader = traces_.sole_reader(tensor);
    return reader && reader->operation.is<Descriptor>() ? reader : nullptr;
  }

  void define(TensorId tensor, const std::string& value, const Axes& order);
  void define(TensorId tensor, const std::string& value) {
    define(tensor, value, plain_order(rank(tensor)));
  }
  void define_array(TensorId tensor, SharedArray array) { arrays_[tensor] = std::move(array); }
  /// For a tensor that equals another.
  void define_as(TensorId tensor, TensorId other);
  bool is_defined(TensorId tensor) const;

  /// Null for a tensor that is computed.
  SharedArray array(TensorId tensor) const;
  /// The order in which the tensor can be read as it is.
  Axes order_of(TensorId tensor) const;
  /// The order that suits an operation which takes any.
  Axes order_for(const Node& node) const;

  /// With more axes than the tensor has, the value is fit to be broadcast.
  std::string read(TensorId tensor, const Axes& order);
  std::string read(TensorId tensor) { return read(tensor, plain_order(rank(tensor))); }

  /// A list of int64, which the file computes if it must.
  std::string list(const Sizes& sizes, const Node& user);
  /// One size as a scalar.
  std::string scalar(const Size& size, const Node& user);

 private:
  struct Placed {
    std::string value;
    Axes order;
  };
  std::string store(const SharedArray& array, const Shape& shape, const Axes& order);

  const Traces& traces_;
  FreeSizes free_sizes_;
  std::map<TensorId, std::vector<Placed>> values_;  ///< As computed, and then each transpose.
  std::map<TensorId, SharedArray> arrays_;
  std::map<std::tuple<SharedArray, Shape, Axes>, std::string> stored_;
};

}  // namespace trainer::to_onnx
