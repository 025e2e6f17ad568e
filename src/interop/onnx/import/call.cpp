#include "interop/onnx/import/call.h"

#include <fmt/ranges.h>

#include "base/error.h"
#include "interop/onnx/import/arrays.h"
#include "interop/onnx/import/limits.h"
#include "interop/onnx/import/names.h"

namespace trainer::onnx::importing {
namespace {

/// For the attributes that no rule supports at any other value.
bool is_at_its_default(const std::string& name, const Attribute& value) {
  static const std::map<std::string, std::int64_t> kDefaults{{"antialias", 0}, {"input_forget", 0},
                                                             {"layout", 0},    {"saturate", 1},
                                                             {"spatial", 1},   {"stash_type", 1}};
  if (const auto* text = std::get_if<std::string>(&value)) {
    return name == "keep_aspect_ratio_policy" && *text == "stretch";
  }
  if (const auto* list = std::get_if<Floats>(&value)) return list->empty();
  const auto* number = std::get_if<std::int64_t>(&value);
  return number && kDefaults.contains(name) && kDefaults.at(name) == *number;
}

}  // namespace

bool Call::is_constant(std::size_t input) const {
  return has(input) && std::holds_alternative<Constant>(inputs_[input]);
}

bool Call::is_read(std::size_t output) const {
  return output < node_.outputs.size() && context_.readers.contains(node_.outputs[output]);
}

const Value& Call::value(std::size_t input) const {
  require(has(input), fmt::format("lacks its input {}", input));
  is_used_[input] = true;
  return inputs_[input];
}

Shape Call::shape(std::size_t input) const {
  return is_constant(input) ? tensor(input).shape : shape_of(value(input));
}

Type Call::type(std::size_t input) const {
  return is_constant(input) ? tensor(input).type : std::get<Flow>(value(input)).type;
}

const Constant& Call::constant(std::size_t input) const {
  const auto* found = std::get_if<Constant>(&value(input));
  if (!found) {
    refuse(fmt::format("needs {} to be a constant, but it depends on the data",
                       in_quotes(node_.inputs[input])),
           "Shapes, indices and weights must be known before the first batch. If they are inputs "
           "of the model, export it with its parameters.");
  }
  const Tensor& held = *found->tensor;
  if (std::ssize(held.floats) + std::ssize(held.integers) != count_of(held)) {
    refuse(fmt::format("reads {}, which holds no plain numbers", in_quotes(node_.inputs[input])));
  }
  return *found;
}

const Flow& Call::any_flow(std::size_t input) {
  if (is_constant(input)) inputs_[input] = as_flow(*this, constant(input), ReadAs::learnt);
  return std::get<Flow>(value(input));
}

const Flow& Call::flow(std::size_t input) {
  const Flow& x = any_flow(input);
  const Shape seen = x.seen_shape();
  const auto one = std::ranges::find(seen, 1);
  if (x.hides_batch() && one != seen.end()) {
    inputs_[input] = reshaped(*this, x, seen, one - seen.begin());
  } else if (x.merge) {
    refuse("gets a tensor whose batch was merged with another axis",
           "Keep the batch as an axis of its own there, and export the model again.");
  }
  return std::get<Flow>(inputs_[input]);
}

const Values& Call::values() const {
  std::fill(is_used_.begin(), is_used_.end(), true);
  return inputs_;
}

std::optional<Integers> Call::integers(const std::string& name, std::size_t input) {
  if (const auto* given = find<Integers>(name)) return *given;
  if (!has(input)) return std::nullopt;
  return converted(tensor(input), Type::int64).integers;
}

float Call::number(const std::string& name, std::size_t input, float fallback) {
  return has(input) ? static_cast<float>(number_at(tensor(input), 0)) : get(name, fallback);
}

Shape Call::extents(const std::string& name, std::size_t count, std::int64_t least) {
  Shape sizes = get(name, Shape(count, least));
  const auto is_fit = [&](std::int64_t size) { return size >= least && size <= kMaxExtent; };
  require(sizes.size() == count && std::ranges::all_of(sizes, is_fit),
          fmt::format("has the {} [{}], and needs {} from {} to {}", name, fmt::join(sizes, ", "),
                      counted(count, "number"), least, with_commas(kMaxExtent)));
  return sizes;
}

std::size_t Call::axis(std::int64_t given, std::size_t rank) const {
  const auto count = static_cast<std::int64_t>(rank);
  require(given >= -count && given < count, fmt::format("names the axis {} of {}", given, rank));
  return given < 0 ? given + count : given;
}

Axes Call::axes(const Integers& given, std::size_t rank) const {
  Axes result;
  for (const std::int64_t one : given) {
    require(std::ranges::count(result, axis(one, rank)) == 0, "names an axis twice");
    result.push_back(axis(one, rank));
  }
  return result;
}

std::string Call::choice(const std::string& name, const Names& names) {
  std::string given = text(name, names[0]);
  if (std::ranges::count(names, given) > 0) return given;
  refuse(fmt::format("has the {} {}, which is not supported", name, in_quotes(given)));
}

void Call::pass_over(const Names& attributes, const std::vector<std::size_t>& inputs) {
  asked_.insert(attributes.begin(), attributes.end());
  for (const std::size_t input : inputs) {
    if (has(input)) is_used_[input] = true;
  }
}

void Call::finish() const {
  for (const auto& [name, value] : node_.attributes) {
    if (asked_.contains(name) || is_at_its_default(name, value)) continue;
    refuse(fmt::format("sets the attribute {}, which is not supported", in_quotes(name)));
  }
  for (std::size_t i = 0; i < inputs_.size(); ++i) {
    if (!has(i) || is_used_[i] || (is_constant(i) && count_of(tensor(i)) == 0)) continue;
    refuse(fmt::format("has {} as its input {}, which is not supported", in_quotes(node_.inputs[i]),
                       i));
  }
}

std::string Call::add(const std::string& type, const Settings& settings, const Names& inputs,
                      const std::string& role) {
  return context_.layers.add({type, map_of(settings), inputs, {}, unweighted_name(node_, role)});
}

std::string Call::add_weighted(const std::string& type, const Settings& settings,
                               const Names& inputs, const std::map<std::string, Weight>& weights,
                               const std::string& origin) {
  DraftLayer layer{type, map_of(settings), inputs, {}, weighted_name(node_, origin), site()};
  Names given;
  for (const auto& [name, weight] : weights) {
    if (weight.layer.empty()) {
      layer.weights[name] = weight;
    } else {
      given.push_back(name);
      layer.inputs.push_back(weight.layer);
    }
  }
  if (!given.empty()) layer.arguments.set("weight_inputs", Argument::spelt(given));
  return context_.layers.add(std::move(layer));
}

Constant Call::folded(Tensor tensor) const {
  Constant result{std::make_shared<const Tensor>(std::move(tensor))};
  if (!is_floating(result.tensor->type)) return result;
  std::int64_t own_values = 0;
  bool is_entangled = false;
  for (const Value& input : inputs_) {
    const auto* source = std::get_if<Constant>(&input);
    if (!source || !is_floating(source->tensor->type)) continue;
    const Provenance& origin = source->origin;
    if (result.origin.name.empty() || origin.evidence > result.origin.evidence) {
      result.origin = origin;
    }
    if (origin.evidence == Evidence::constant) continue;
    own_values += count_of(*source->tensor);
    is_entangled |= origin.is_entangled;
  }
  // It repeats values, or has fixed ones among them.
  result.origin.is_entangled = is_entangled || count_of(*result.tensor) > own_values;
  return result;
}

void Call::reserve(const Shape& shape) const {
  const auto is_size = [](std::int64_t size) { return size >= 0 && size <= kMaxElements; };
  require(shape.size() <= kMaxRank && std::ranges::all_of(shape, is_size),
          "gives the impossible shape " + to_string(shape));
  Shape hull = shape;  // An empty tensor's other axes cost time too.
  std::ranges::replace(hull, 0, 1);
  const std::int64_t count = std::min(element_count(hull), 4 * kMaxElements);
  context_.folded_values += count;
  if (context_.folded_values <= kMaxFoldedValues + context_.allowance) return;
  refuse(fmt::format("brings the constants that the graph computes past {}",
                     counted(kMaxFoldedValues + context_.allowance, "value")),
         "Export the model with constant folding.");
}

void Call::require(bool holds, const std::string& fault) const {
  if (!holds) throw InputError(fault + ".", "");
}

void Call::refuse(const std::string& cause, const std::string& remedy) {
  throw InputError(cause + ".", remedy.empty()
                                    ? "docs/onnx.md says what can be imported. Change that part of "
                                      "the model, and export it again."
                                    : remedy);
}

}  // namespace trainer::onnx::importing
