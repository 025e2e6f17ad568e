#include "interop/onnx/export/model.h"

#include <fmt/format.h>

#include "interop/onnx/export/rules.h"

namespace trainer::to_onnx {
namespace {

/// The newest that the checker of ONNX 1.12 knows.
constexpr std::int64_t kOpset = 17;

/// Sizes that are always equal get the same symbol.
class Symbols {
 public:
  explicit Symbols(const Size& batch) : sizes_{batch}, names_{"batch"} {}

  onnx::Port port(const std::string& name, const Sizes& sizes) {
    Shape shape;
    Names symbols;
    for (const Size& size : sizes) {
      symbols.push_back(size.is_fixed() ? "" : of(size, fmt::format("{}_{}", name, shape.size())));
      shape.push_back(size.is_fixed() ? size.value() : kFree);
    }
    return {.name = name, .shape = shape, .symbols = symbols};
  }

 private:
  std::string of(const Size& size, const std::string& new_name) {
    const auto found = std::ranges::find(sizes_, size);
    if (found != sizes_.end()) return names_[found - sizes_.begin()];
    sizes_.push_back(size);
    return names_.emplace_back(new_name);
  }

  Sizes sizes_;
  Names names_;
};

/// For a value whose axes have that order.
std::string scaled(Builder& to, const std::string& x, const Axes& order,
                   const std::vector<Scaling>& all, std::size_t i) {
  if (i >= all.size() || all[i].scale.empty()) return x;
  const auto& [scale, offset] = all[i];
  if (scale.size() == 1) {
    return to.affine(x, static_cast<float>(scale[0]), static_cast<float>(offset[0]));
  }
  Shape by_channel(order.size() - place_of(order.size() - 1, order), 1);
  by_channel[0] = std::ssize(scale);
  const auto stored = [&](const std::vector<double>& numbers) {
    return to.initializer("", by_channel, Floats(numbers.begin(), numbers.end()));
  };
  return to.add("Add", {to.add("Mul", {x, stored(scale)}), stored(offset)});
}

void translate_nodes(Translation& to) {
  Rules rules;
  for (Rules some : {arithmetic_rules(), rearranging_rules(), spatial_rules(), sequence_rules(),
                     selection_rules()}) {
    rules.merge(some);
  }
  for (const Node& node : to.graph().nodes()) {
    const auto rule = rules.find(node.operation.type());
    if (rule == rules.end()) {
      throw InputError(fmt::format("layer {} needs the operation '{}', which has no ONNX form.",
                                   in_quotes(node.layer), node.operation.traits().name),
                       "Replace that layer, or export to another format.");
    }
    to.set_layer(node.layer);
    if (!to.is_defined(node.outputs[0])) rule->second(to, node);
  }
}

}  // namespace

onnx::Model exported(const Model& model, std::vector<onnx::Floats> values,
                     const Scalings& scalings) {
  const Traces traces(model);
  const Lowered& lowered = traces.lowered();
  Translation to(traces);

  const auto order_of = [&](const std::string& port, TensorId tensor) {
    return (is_channels_first(model, port) ? channels_first : plain_order)(to.rank(tensor));
  };
  Symbols symbols(to.sizes(lowered.inputs[0])[0]);
  const auto ports_of = [&](const auto& described, const TensorIds& tensors) {
    std::vector<onnx::Port> ports(tensors.size());
    for (std::size_t i = 0; i < ports.size(); ++i) {
      const Axes order = order_of(described[i].name, tensors[i]);
      ports[i] = symbols.port(to.claim(described[i].name), in_order(to.sizes(tensors[i]), order));
    }
    return ports;
  };
  const std::vector<onnx::Port> inputs = ports_of(model.inputs(), lowered.inputs);
  const std::vector<onnx::Port> outputs = ports_of(model.outputs(), lowered.outputs);

  for (std::size_t v = 0; v < values.size(); ++v) {
    to.define_array(lowered.values[v], std::make_shared<Array>(
                                           Array{lowered.variables[v].path, std::move(values[v])}));
  }
  to.set_layer("preprocessing");
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    const Axes order = order_of(model.inputs()[i].name, lowered.inputs[i]);
    to.define(lowered.inputs[i], scaled(to, inputs[i].name, order, scalings.inputs, i), order);
  }
  translate_nodes(to);
  Names results(outputs.size());
  for (std::size_t k = 0; k < outputs.size(); ++k) {
    to.set_layer(outputs[k].name);
    const Axes order = order_of(model.outputs()[k].name, lowered.outputs[k]);
    results[k] = scaled(to, to.read(lowered.outputs[k], order), order, scalings.outputs, k);
  }

  onnx::Model file{.opset = kOpset,
                   .producer = kProducer,
                   .graph = std::move(to).finish(inputs, outputs, results)};
  file.graph.name = "model";
  return file;
}

}  // namespace trainer::to_onnx
