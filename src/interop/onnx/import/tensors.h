#pragma once

// Arithmetic on a file's constants, on the host.

#include <functional>

#include "formats/onnx.h"
#include "graph/tensor.h"

namespace trainer::onnx::importing {

inline std::int64_t count_of(const Tensor& tensor) { return element_count(tensor.shape); }
double number_at(const Tensor& tensor, std::int64_t index);
Floats floats_of(const Tensor& tensor);
bool is_filled_with(const Tensor& tensor, double value);

Tensor integer_list(Integers values);
Tensor filled(const Shape& shape, float value);
Tensor converted(const Tensor& tensor, Type type);

/// For each axis of the result, what each step along it adds to the position in the source.
using Offsets = std::vector<Integers>;
/// Those that leave a tensor of this shape as it is.
Offsets offsets_of(const Shape& shape);
Tensor picked(const Tensor& tensor, const Offsets& offsets);

Tensor picked_along(const Tensor& tensor, std::size_t axis, const Integers& indices);
Tensor transposed(const Tensor& tensor, const Axes& order);
Tensor stretched(const Tensor& tensor, const Shape& shape);
Tensor joined(const std::vector<const Tensor*>& parts, std::size_t axis);

/// With axes of size 1 in front.
Shape raised(Shape shape, std::size_t rank);
Shape permuted(const Shape& shape, const Axes& order);
/// By NumPy's rules of broadcasting. Refuses shapes that have none.
Shape common_shape(const Shape& a, const Shape& b);

}  // namespace trainer::onnx::importing
