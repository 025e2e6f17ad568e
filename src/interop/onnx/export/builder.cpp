#include "interop/onnx/export/builder.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <set>

namespace trainer::to_onnx {

std::string Builder::claim(const std::string& wanted) {
  const int earlier = uses_of_name_[wanted]++;
  return earlier == 0 ? wanted : claim(fmt::format("{}_{}", wanted, earlier));
}

Names Builder::add_node(const std::string& type, Names inputs, Attributes attributes,
                        std::size_t outputs) {
  Names results(outputs);
  for (std::string& result : results) result = claim(prefix_ + type);
  while (!inputs.empty() && inputs.back().empty()) inputs.pop_back();
  graph_.nodes.push_back({type, std::move(inputs), results, std::move(attributes), results[0]});
  return results;
}

std::string Builder::cast(const std::string& x, onnx::Type type) {
  return add("Cast", {x}, {{"to", static_cast<std::int64_t>(type)}});
}

std::string Builder::filled(const std::string& shape, float value) {
  return add("ConstantOfShape", {shape},
             {{"value", onnx::Tensor{.shape = {1}, .floats = {value}}}});
}

std::string Builder::affine(std::string x, float scale, float offset) {
  if (scale != 1) x = add("Mul", {x, number(scale)});
  return offset == 0 ? x : add("Add", {x, number(offset)});
}

std::string Builder::initializer(const std::string& name, const Shape& shape, Floats values) {
  graph_.initializers.push_back({.name = claim(name.empty() ? prefix_ + "constant" : name),
                                 .shape = shape,
                                 .floats = std::move(values)});
  return graph_.initializers.back().name;
}

std::string Builder::shared(onnx::Tensor constant) {
  std::string& name = constants_[constant.name];
  if (name.empty()) {
    name = constant.name = claim(constant.name);
    graph_.initializers.push_back(std::move(constant));
  }
  return name;
}

std::string Builder::number(float value) {
  return shared({.name = fmt::format("float({})", value), .floats = {value}});
}

std::string Builder::integer(std::int64_t value) {
  return shared(
      {.name = fmt::format("int({})", value), .type = onnx::Type::int64, .integers = {value}});
}

std::string Builder::integers(const Integers& values) {
  return shared({.name = fmt::format("ints({})", fmt::join(values, ",")),
                 .type = onnx::Type::int64,
                 .shape = {std::ssize(values)},
                 .integers = values});
}

void Builder::name_results(const Names& results) {
  std::set<std::string> computed;
  for (const onnx::Node& node : graph_.nodes) {
    computed.insert(node.outputs.begin(), node.outputs.end());
  }
  std::map<std::string, std::string> new_names;
  for (std::size_t k = 0; k < results.size(); ++k) {
    const bool is_new = computed.erase(results[k]) > 0;
    new_names[is_new ? results[k] : add("Identity", {results[k]})] = graph_.outputs[k].name;
  }
  const auto rename = [&](std::string& name) {
    if (const auto entry = new_names.find(name); entry != new_names.end()) name = entry->second;
  };
  for (onnx::Node& node : graph_.nodes) {
    std::ranges::for_each(node.inputs, rename);
    std::ranges::for_each(node.outputs, rename);
  }
}

void Builder::prune() {
  std::set<std::string> needed;
  for (const onnx::Port& output : graph_.outputs) needed.insert(output.name);
  const auto is_needed = [&](const std::string& name) { return needed.contains(name); };
  std::vector<onnx::Node> kept;
  for (std::size_t n = graph_.nodes.size(); n-- > 0;) {
    onnx::Node& node = graph_.nodes[n];
    if (std::ranges::none_of(node.outputs, is_needed)) continue;
    needed.insert(node.inputs.begin(), node.inputs.end());
    kept.push_back(std::move(node));
  }
  std::ranges::reverse(kept);
  graph_.nodes = std::move(kept);
  std::erase_if(graph_.initializers, [&](const onnx::Tensor& it) { return !is_needed(it.name); });
}

onnx::Graph Builder::finish(std::vector<onnx::Port> inputs, std::vector<onnx::Port> outputs,
                            const Names& results) && {
  graph_.inputs = std::move(inputs);
  graph_.outputs = std::move(outputs);
  name_results(results);
  prune();
  return std::move(graph_);
}

}  // namespace trainer::to_onnx
