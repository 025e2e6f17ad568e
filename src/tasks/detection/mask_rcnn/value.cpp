#include "tasks/detection/mask_rcnn/value.h"

#include <algorithm>

#include "graph/operations/elementwise.h"
#include "graph/operations/rearrange.h"
#include "graph/operations/reduction.h"
#include "graph/operations/selection.h"
#include "graph/operations/shape.h"

namespace trainer::mask_rcnn {
namespace {

Value compare(ScalarOp kind, const Value& a, float b) {
  return a.beside(binary(a.graph(), kind, a.id(), b));
}

}  // namespace

Value Value::reshaped(const Shape& to) const { return beside(reshape(*graph_, id_, to)); }

Value Value::without_gradient() const { return beside(stop_gradient(*graph_, id_)); }

Value Value::columns(std::int64_t first, std::int64_t count) const {
  return beside(slice(*graph_, id_, shape().size() - 1, first, count));
}

Value Value::first_rows(std::int64_t count) const {
  return beside(slice(*graph_, id_, 1, 0, count));
}

Value Value::at(const Value& places) const {
  return beside(take_rows(*graph_, id_, places.reshaped({batch(), places.rows()}).id()));
}

Value Value::largest(std::int64_t count) const {
  count = std::min(count, rows());
  return beside(top_k(*graph_, reshaped({batch(), rows()}).id(), count))
      .reshaped({batch(), count, 1});
}

Value Value::sum(std::size_t axis) const {
  return beside(reduce(*graph_, Reduction::sum, id_, {axis}));
}

Value Value::maximum(std::size_t axis) const {
  return beside(reduce(*graph_, Reduction::maximum, id_, {axis}));
}

Value Value::total() const { return beside(sum_to(*graph_, id_, {})); }

Value joined(const std::vector<Value>& parts, std::size_t axis) {
  TensorIds ids(parts.size());
  std::ranges::transform(parts, ids.begin(), &Value::id);
  return parts[0].beside(concatenate(parts[0].graph(), ids, axis));
}

Value apply(ScalarOp kind, const Value& x) { return x.beside(unary(x.graph(), kind, x.id())); }

Value apply(ScalarOp kind, const Value& a, const Value& b) {
  return a.beside(binary(a.graph(), kind, a.id(), b.id()));
}

Value clip(const Value& x, float low, float high) {
  return x.beside(trainer::clip(x.graph(), x.id(), low, high));
}

Value operator+(const Value& a, float b) { return a.beside(affine(a.graph(), a.id(), 1, b)); }
Value operator*(const Value& a, float b) { return a.beside(affine(a.graph(), a.id(), b)); }
Value operator<(const Value& a, float b) { return compare(ScalarOp::less, a, b); }
Value operator>(const Value& a, float b) { return compare(ScalarOp::greater, a, b); }
Value operator>=(const Value& a, float b) { return compare(ScalarOp::greater_equal, a, b); }

Value lowest_unless(const Value& flag, const Value& x) {
  const Value kept = x * flag;
  return kept + flag.beside(affine(flag.graph(), flag.id(), -kLowest, kLowest));
}

}  // namespace trainer::mask_rcnn
