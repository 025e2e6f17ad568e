#pragma once

// Looks back from a node, to find what an exporter has spelt out.

#include "interop/onnx/import/arrays.h"

namespace trainer::onnx::importing {

class Trail {
 public:
  explicit Trail(const Context& context) : context_(context) {}

  const Value& value(const std::string& name) const { return context_.values.at(name); }
  /// Null for a constant.
  const Flow* flow(const std::string& name) const { return std::get_if<Flow>(&value(name)); }
  /// Null unless it is a constant that never trains.
  const Tensor* fixed_tensor(const std::string& name) const;
  /// Nothing unless it is one such number.
  std::optional<float> number(const std::string& name) const;

  /// The first name of the same values, before any copies and casts between floats.
  std::string source(std::string name) const;
  /// The node behind the source, if it applies that operator to the data.
  const Node* made_by(const std::string& name, std::string_view op) const;

  /// A value that is the product of some others and of a number.
  struct Factors {
    Names others;
    float number = 1;
  };
  Factors factors(const Node& node) const;
  Factors factors(const std::string& name) const;
  /// What the node adds that number to. Empty if it does something else.
  std::string added_to(const std::string& name, const std::function<bool(float)>& is_number) const;

 private:
  void add_factors(const Node& node, int depth, Factors& found) const;

  const Context& context_;
};

std::optional<Flow> recognised_attention(Call& call);

}  // namespace trainer::onnx::importing
