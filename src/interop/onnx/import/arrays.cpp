#include "interop/onnx/import/arrays.h"

#include <cfloat>

#include "formats/byte_order.h"
#include "interop/onnx/import/names.h"
#include "interop/onnx/import/rules.h"

namespace trainer::onnx::importing {
namespace {

/// A longer derivation is forgotten, and what it gives cannot train as it did.
constexpr std::size_t kMostDerivedSteps = 200;

Constant with_derivation(Constant result, const Values& operands, Derivation derivation) {
  result.derivation = nullptr;
  if (!may_train(result)) return result;
  for (const Value& operand : operands) {
    const auto* constant = std::get_if<Constant>(&operand);
    if (constant && constant->derivation) {
      derivation.steps = std::max(derivation.steps, constant->derivation->steps + 1);
    }
  }
  if (derivation.steps <= kMostDerivedSteps) {
    result.derivation = std::make_shared<Derivation>(std::move(derivation));
  } else if (!result.view) {
    result.origin.is_entangled = true;
  }
  return result;
}

Axes axes_longer_than_one(const Shape& shape, Axes order) {
  std::erase_if(order, [&](std::size_t axis) { return shape[axis] == 1; });
  return order;
}

Shape without_ones(Shape shape) {
  std::erase(shape, 1);
  return shape;
}

/// Of a constant of that shape, once its axes are in that order.
std::optional<View> transposed_view(std::optional<View> view, const Shape& shape,
                                    const Axes& order) {
  const Axes moved = axes_longer_than_one(shape, order);
  if (!view || std::ranges::is_sorted(moved)) return view;
  const Axes sources = axes_longer_than_one(view->shape, view->order);
  if (permuted(view->shape, sources) != without_ones(shape)) return std::nullopt;
  Axes result;
  if (view->order.size() == order.size() && permuted(view->shape, view->order) == shape) {
    for (const std::size_t axis : order) result.push_back(view->order[axis]);
  } else {
    std::erase_if(result = view->order, [&](std::size_t axis) { return view->shape[axis] != 1; });
    for (const std::size_t axis : moved) {
      result.push_back(sources[std::ranges::count_if(moved, [&](auto it) { return it < axis; })]);
    }
  }
  view->order = result;
  return view;
}

bool repeats_along(const Tensor& tensor, std::size_t axis) {
  const auto [outer, length, inner] = group_axes(tensor.shape, axis, axis + 1);
  const auto repeats = [&, outer = outer, row = length * inner, inner = inner](const auto& values) {
    for (auto at = values.begin(); outer > 0 && at != values.end(); at += row) {
      if (!std::equal(at + inner, at + row, at)) return false;
    }
    return true;
  };
  return length > 0 && repeats(tensor.floats) && repeats(tensor.integers);
}

Weight own_weight(const Constant& constant, const Axes& order, const Shape& shape) {
  Weight weight{shape,
                [tensor = constant.tensor, order] { return floats_of(transposed(*tensor, order)); },
                constant.origin, learning_of(constant.origin.evidence, ReadAs::weight)};
  if (const std::optional<View> view = transposed_view(constant.view, constant.shape(), order)) {
    weight.arrays.push_back({.key = view->array, .shape = view->shape, .order = view->order});
  }
  return weight;
}

Flow flow_of_weight(const std::string& layer, const Constant& constant) {
  const Shape& shape = constant.shape();
  Flow x = flow_of(layer, with_batch(1, shape), axes_between(0, shape.size() + 1));
  x.stored = raised(shape, 1);
  x.type = constant.tensor->type;
  x.is_sole = false;
  return seen_with(x, Merge{});
}

/// Equal constants, such as each block's mask, have one layer.
Flow fixed_flow(Call& call, const Constant& constant) {
  const Floats values = floats_of(*constant.tensor);
  std::string& layer = call.context().weight_layers[fmt::format(
      "{} {}", to_string(constant.shape()), stable_hash(raw_bytes(std::span(values))))];
  if (layer.empty()) {
    layer = call.context().layers.add(
        constant_layer(*constant.tensor, unweighted_name(call.node(), "array")));
  }
  return flow_of_weight(layer, constant);
}

Flow parameter_flow(Call& call, const Constant& array, ReadAs reading) {
  Context& context = call.context();
  const bool is_alone = !array.view || (context.provenances.merges_equal_arrays() &&
                                        is_uniform(array.tensor->floats));
  std::string& layer = context.weight_layers[fmt::format(
      "{}\n{}", array.view ? array.view->array : array.origin.name, is_alone ? call.site() : "")];
  if (layer.empty()) {
    const Shape shape = raised(array.shape(), 1);
    Weight weight = own_weight(array, axes_between(0, array.shape().size()), shape);
    weight.learning = learning_of(array, reading);
    const bool is_named = array.origin.evidence != Evidence::unnamed;
    layer = context.layers.add({"Weight",
                                map_of({{"shape", shape}}),
                                {},
                                {{"value", weight}},
                                array_name(call.node(), is_named ? array.origin.name : ""),
                                call.site()});
  }
  return flow_of_weight(layer, array);
}

/// It may have size 1 where the constant only repeats.
Flow compact_flow(Call& call, const Constant& constant, ReadAs reading) {
  if (learning_of(constant, reading) == Learning::fixed) return fixed_flow(call, constant);
  Derivation* derivation = constant.derivation.get();
  if (!derivation) return parameter_flow(call, constant, reading);
  if (!derivation->result) derivation->result = derivation->add_layers(call, reading);
  derivation->result->is_sole = false;
  return *derivation->result;
}

/// A repetition for each sample is left to the batch.
Flow in_full(Call& call, Flow x, const Shape& seen, std::int64_t batch) {
  const Shape compact = x.seen_shape();
  for (std::size_t a = 0; a < seen.size() && x.hides_batch(); ++a) {
    if (batch == 1 || compact[a] != 1 || seen[a] != batch) continue;
    x = reshaped(call, x, compact, a);
    x.shape[a] = batch;
    x.before_reshape = nullptr;
  }
  Shape shape = x.shape;
  for (std::size_t a = 0; a < seen.size(); ++a) {
    if (x.seen_shape()[a] != seen[a]) shape[own_axis(x, a)] = seen[a];
  }
  return stretched(call, x, shape);
}

}  // namespace

ReadAs reading_beside(Call& call, const Flow& x) {
  if (!call.context().layers.at(x.layer).follows_weights) return ReadAs::preparation;
  const bool is_usual = call.op() == "Add" || call.op() == "Mul" || call.op() == "Concat";
  return is_usual ? ReadAs::learnt : ReadAs::operand;
}

Learning learning_of(const Constant& constant, ReadAs reading) {
  const bool is_literal = constant.origin.evidence == Evidence::unnamed &&
                          reading != ReadAs::weight && count_of(*constant.tensor) == 1;
  return is_literal ? Learning::fixed : learning_of(constant.origin.evidence, reading);
}

Constant reshaped(const Constant& constant, const Shape& shape) {
  if (constant.shape() == shape) return constant;
  Tensor tensor = *constant.tensor;
  tensor.shape = shape;
  const auto add_layers = [constant, shape](Call& call, ReadAs reading) {
    const Flow x = compact_flow(call, constant, reading);
    if (!x.hides_batch() || without_ones(constant.shape()) != without_ones(shape)) {
      const Flow whole = in_full(call, x, constant.shape(), call.context().batch);
      return whole.hides_batch() ? with_hidden_batch(call, whole, shape)
                                 : reshaped(call, whole, shape);
    }
    const Axes sources = axes_longer_than_one(constant.shape(), axes_between(0, x.rank() - 1));
    Shape compact = shape;
    auto source = sources.begin();
    for (std::int64_t& size : compact) size = size == 1 ? 1 : x.shape[1 + *source++];
    return with_hidden_batch(call, x, compact);
  };
  return with_derivation({fixed(std::move(tensor)).tensor, constant.origin, constant.view},
                         {constant}, {add_layers});
}

Constant transposed(const Constant& constant, const Axes& order) {
  const auto add_layers = [constant, order](Call& call, ReadAs reading) {
    return transposed(compact_flow(call, constant, reading), order);
  };
  return with_derivation({fixed(transposed(*constant.tensor, order)).tensor, constant.origin,
                          transposed_view(constant.view, constant.shape(), order)},
                         {constant}, {add_layers});
}

Constant stretched(const Constant& constant, const Shape& shape) {
  Constant source = reshaped(constant, raised(constant.shape(), shape.size()));
  if (source.shape() == shape) return source;
  Constant result{fixed(stretched(*constant.tensor, shape)).tensor, constant.origin};
  result.origin.is_entangled = true;
  return with_derivation(result, {source}, {[source](Call& call, ReadAs reading) {
                           return compact_flow(call, source, reading);
                         }});
}

Tensor compacted(Tensor tensor) {
  for (std::size_t axis = 0; axis < tensor.shape.size(); ++axis) {
    if (tensor.shape[axis] > 1 && repeats_along(tensor, axis)) {
      tensor = picked_along(tensor, axis, {0});
    }
  }
  return tensor;
}

Constant derived(Constant result, const Node& node, const Values& inputs, std::size_t output,
                 bool is_elementwise) {
  if (!may_train(result)) return result;
  Derivation derivation{[=](Call& call, ReadAs reading) {
    Values flows = inputs;
    Call reader(node, inputs, call.context());
    for (Value& input : flows) {
      const auto* constant = std::get_if<Constant>(&input);
      if (!constant || !may_train(*constant)) continue;
      input = is_elementwise ? compact_flow(reader, *constant, reading)
                             : as_flow(reader, *constant, reading);
    }
    Call again(node, flows, call.context());
    return as_flow(again, apply_rule(again).at(output), reading);
  }};
  if (is_elementwise) {
    derivation.elementwise = node;
    derivation.operands = inputs;
  }
  return with_derivation(std::move(result), inputs, std::move(derivation));
}

Tensor aligned_constant(const Tensor& constant, const Flow& x) {
  Tensor whole = constant;
  whole.shape = raised(whole.shape, x.rank());
  if (!repeats_along(whole, x.batch_axis())) keep_batch(x, x.batch_axis());
  return transposed(picked_along(whole, x.batch_axis(), {0}), x.order);
}

Flow as_flow(Call& call, const Constant& constant, ReadAs reading) {
  const std::int64_t batch = call.context().batch;
  const bool is_for_each_sample = !may_train(constant) && batch > 1 && !constant.shape().empty() &&
                                  constant.shape()[0] == batch &&
                                  repeats_along(*constant.tensor, 0);
  const Constant one =
      is_for_each_sample ? fixed(picked_along(*constant.tensor, 0, {0})) : constant;
  return in_full(call, compact_flow(call, one, reading), constant.shape(), batch);
}

Flow as_flow(Call& call, const Value& value, ReadAs reading) {
  const auto* constant = std::get_if<Constant>(&value);
  return constant ? as_flow(call, *constant, reading) : std::get<Flow>(value);
}

Flow beside(Call& call, const Constant& constant, const Flow& x, ReadAs reading) {
  const std::size_t batch_axis = x.batch_axis();
  const Tensor aligned = aligned_constant(*constant.tensor, x);
  Shape shape = raised(constant.shape(), x.rank());
  const bool is_repeated = std::exchange(shape[batch_axis], x.batch()) > 1;
  // Without a derivation, it is the exporter that has done the repeating.
  if (learning_of(constant, reading) == Learning::fixed || (is_repeated && !constant.derivation)) {
    Constant sample = reshaped(fixed(aligned), without_batch(aligned.shape));
    sample.origin = constant.origin;
    const Flow stored = compact_flow(call, sample, reading);
    Flow y = flow_of(stored.layer, shape, x.order);
    y.stored = stored.stored;
    y.type = stored.type;
    return arranged(call, y);
  }
  Flow y = compact_flow(call, reshaped(constant, raised(constant.shape(), x.rank())), reading);
  if (y.hides_batch() && y.shape[batch_axis + 1] > 1) {
    Shape first = y.shape;
    first[batch_axis + 1] = 1;
    y = computed(call, subscript(y.place_of(batch_axis + 1), ":1"), {arranged(call, y)}, first,
                 "first");
  }
  return arranged(call, stretched(call, std::get<Flow>(lined_up(call, y, x)), shape), x.order);
}

bool is_variable(Call& call, const Constant& constant) {
  if (!may_train(constant)) return true;
  return constant.view ? !call.context().tied.contains(constant.view->array) : !constant.derivation;
}

Weight weight_of(Call& call, const Value& value, const Axes& order, const Shape& shape) {
  const Shape given = shape_of(value);
  call.require(order.size() == given.size() && element_count(given) > 0 &&
                   (shape.empty() || element_count(shape) == element_count(given)),
               fmt::format("has a weight of shape {}, which does not fit it", to_string(given)));
  const Shape wanted = shape.empty() ? permuted(given, order) : shape;
  const auto* constant = std::get_if<Constant>(&value);
  if (constant && is_variable(call, *constant) &&
      (!may_train(*constant) || !constant->view || transposed_view(constant->view, given, order))) {
    return own_weight(*constant, order, wanted);
  }
  const Flow x = constant ? in_full(call, compact_flow(call, *constant, ReadAs::weight), given, 1)
                          : std::get<Flow>(value);
  if (!call.is_shared(x)) {
    Call::refuse("has weights that depend on the data",
                 "If they are inputs of the model, export it with its parameters.");
  }
  const Flow turned = transposed(with_hidden_batch(call, x), order);
  return {.shape = wanted,
          .layer = stored_as(call, arranged(call, turned, axes_between(0, turned.rank())), wanted)};
}

Weight weight_of(Tensor tensor, const Provenance& origin) {
  const Constant constant{fixed(std::move(tensor)).tensor, origin};
  return own_weight(constant, axes_between(0, constant.shape().size()), constant.shape());
}

DraftLayer constant_layer(Tensor tensor, const std::string& name) {
  tensor = converted(tensor, Type::float32);
  tensor.shape = raised(tensor.shape, 1);
  // A mask may hold infinities, and a variable may not.
  for (float& value : tensor.floats) value = std::clamp(value, -FLT_MAX, FLT_MAX);
  const Config arguments = map_of({{"shape", tensor.shape}});
  return {"Weight", arguments, {}, {{"value", weight_of(std::move(tensor))}}, name};
}

}  // namespace trainer::onnx::importing
