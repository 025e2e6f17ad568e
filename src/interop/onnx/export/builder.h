#pragma once

#include "formats/onnx.h"

namespace trainer::to_onnx {

using Attributes = std::map<std::string, onnx::Attribute>;
using onnx::Floats;
using onnx::Integers;

/// Collects an ONNX graph. Its values are known by their names, which it makes unique.
class Builder {
 public:
  /// The next nodes are named "layer/Operator".
  void set_layer(const std::string& layer) { prefix_ = layer.empty() ? "" : layer + "/"; }
  /// `wanted`, with a number if it is taken.
  std::string claim(const std::string& wanted);

  Names add_node(const std::string& type, Names inputs, Attributes attributes, std::size_t outputs);
  std::string add(const std::string& type, Names inputs, Attributes attributes = {}) {
    return add_node(type, std::move(inputs), std::move(attributes), 1)[0];
  }
  std::string cast(const std::string& x, onnx::Type type = onnx::Type::float32);
  /// `shape` is a list of int64.
  std::string filled(const std::string& shape, float value);
  /// x * scale + offset, in as few nodes as it takes.
  std::string affine(std::string x, float scale, float offset = 0);

  /// An empty name stands for one from the layer.
  std::string initializer(const std::string& name, const Shape& shape, Floats values);
  // Small constants, of which each is stored once.
  std::string number(float value);
  std::string integer(std::int64_t value);
  std::string integers(const Integers& values);

  /// The ports' names must have been claimed. `results` are the outputs' values, and what leads to
  /// none of them is left out.
  onnx::Graph finish(std::vector<onnx::Port> inputs, std::vector<onnx::Port> outputs,
                     const Names& results) &&;

 private:
  std::string shared(onnx::Tensor constant);
  void name_results(const Names& results);
  void prune();

  onnx::Graph graph_;
  std::string prefix_;
  std::map<std::string, int> uses_of_name_;
  std::map<std::string, std::string> constants_;  ///< From a spelling to its name.
};

}  // namespace trainer::to_onnx
