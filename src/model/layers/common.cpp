#include "model/layers/common.h"

#include <fmt/format.h>

#include <array>

namespace trainer {
namespace {

Regularizer parse_regularizer(const Config& spelling) {
  Arguments arguments(spelling, "regularizer");
  const bool both = arguments.is("L1L2");
  if (!both && !arguments.is("L1") && !arguments.is("L2")) {
    arguments.refuse_name({"L1", "L2", "L1L2"});
  }
  const auto factor = [&](const char* key) {
    if (!both && !arguments.is(key)) return 0.0F;
    return static_cast<float>(arguments.non_negative(key, both ? 0 : 0.01));
  };
  const Regularizer regularizer{factor("l1"), factor("l2")};
  arguments.finish();
  return regularizer;
}

}  // namespace

NamedActivation NamedActivation::parse(const Config* name) {
  if (!name || name->text == "None") return {};
  constexpr std::array<NamedActivation, 5> kActivations{{{Activation::linear},
                                                         {Activation::relu},
                                                         {Activation::tanh},
                                                         {Activation::sigmoid},
                                                         {.is_softmax = true}}};
  return kActivations.at(name->choice({"linear", "relu", "tanh", "sigmoid", "softmax"}));
}

TensorId NamedActivation::apply(Graph& graph, TensorId x, TensorId bias) const {
  if (is_softmax && graph.spec(x).channels() == 1) {
    throw InputError("takes the softmax of one output unit, which is always 1.",
                     "Use sigmoid with binary_crossentropy, or give it one unit for each class.");
  }
  const TensorId y = activate(graph, x, kind, bias);
  return is_softmax ? softmax(graph, y) : y;
}

WeightArguments::WeightArguments(Arguments& arguments, std::string weight_name,
                                 const Initializer& fallback)
    : name(std::move(weight_name)),
      initializer(read_initializer(arguments, name + "_initializer", fallback)) {
  if (const Config* spelling = arguments.find(name + "_regularizer")) {
    regularizer = parse_regularizer(*spelling);
  }
}

TensorId WeightArguments::declare(Lowering& lowering, const Shape& shape) const {
  return lowering.weight(name, shape, initializer, regularizer);
}

BiasAndActivation::BiasAndActivation(Arguments& arguments)
    : activation_(NamedActivation::parse(arguments.find("activation"))),
      use_bias_(arguments.boolean("use_bias", true)),
      bias_(arguments, "bias", Initializer::constant(0)) {}

TensorId BiasAndActivation::apply(Lowering& lowering, TensorId x) const {
  Graph& graph = lowering.graph();
  const Shape channels{graph.spec(x).channels()};
  return activation_.apply(graph, x, use_bias_ ? bias_.declare(lowering, channels) : TensorId{});
}

Initializer read_initializer(Arguments& arguments, const std::string& key,
                             const Initializer& fallback) {
  const Config* spelling = arguments.find(key);
  return spelling ? Initializer::parse(*spelling) : fallback;
}

Shape read_sizes(const Config& value, std::size_t rank) {
  constexpr std::int64_t kLargest = 1'000'000;
  if (value.text.starts_with('(') || (value.is_list() && value.items.size() != rank)) {
    value.refuse(fmt::format("one number, or a list of {} in square brackets", rank));
  }
  Shape sizes;
  for (const Config& size : value.elements()) sizes.push_back(size.integer(1, kLargest));
  sizes.resize(rank, sizes.front());
  return sizes;
}

Shape read_sizes(Arguments& arguments, const std::string& key, const Shape& fallback) {
  const Config* value = arguments.find(key);
  return value ? read_sizes(*value, fallback.size()) : fallback;
}

Padding read_padding(Arguments& arguments) {
  return arguments.choice("padding", {"valid", "same"}) == 0 ? Padding::valid : Padding::same;
}

void require_channels_last(Arguments& arguments) {
  arguments.choice("data_format", {"channels_last"});
}

void require_spatial_rank(const Shape& input, std::size_t rank) {
  if (input.size() == rank + 2) return;
  constexpr std::array kAxes{"steps", "height, width", "depth, height, width"};
  throw InputError(fmt::format("needs samples of shape ({}, channels), but gets {}.",
                               kAxes.at(rank - 1), to_string(without_batch(input))),
                   input.size() == rank + 1
                       ? "If the channel axis is missing, end the Input's shape with a 1."
                       : "Check the Input's shape and the layers before this one.");
}

std::size_t resolve_axis(std::int64_t axis, const Shape& input) {
  const auto rank = static_cast<std::int64_t>(input.size());
  const std::int64_t resolved = axis < 0 ? axis + rank : axis;
  if (resolved < 1 || resolved >= rank) {
    throw InputError(
        fmt::format("has axis {}, but its samples have the shape {}.", axis,
                    to_string(without_batch(input))),
        fmt::format("Choose 1 to {}, or -1 for the last. Axis 0 is the batch.", rank - 1));
  }
  return static_cast<std::size_t>(resolved);
}

void refuse_shapes(const Graph& graph, const TensorIds& inputs, const std::string& rule) {
  Names shapes;
  for (const TensorId input : inputs) {
    shapes.push_back(to_string(without_batch(graph.shape(input))));
  }
  throw InputError(
      fmt::format("gets the shapes {}, which must be {}.", join(shapes, " and "), rule),
      "Check the padding, strides and filters of the layers that it joins.");
}

}  // namespace trainer
