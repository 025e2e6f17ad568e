#pragma once

#include "interop/onnx/import/layers.h"

namespace trainer::onnx::importing {

/// What all nodes of one graph share.
struct Context {
  const Provenances& provenances;
  std::int64_t opset = 0;
  bool is_from_pytorch = false;
  bool has_free_sizes = false;
  std::int64_t batch = 1;
  /// The arrays that several layers read, so that none of them can have one as its variable.
  std::set<std::string> tied;
  std::map<std::string, Value> values;
  std::map<std::string, const Node*> producers;
  std::map<std::string, std::string> weight_layers;  ///< By what they hold.
  Layers layers;
  Names notes;
  std::map<std::string, int> readers;  ///< How many need each name's values, not just its shape.
  std::int64_t folded_values = 0;
  std::int64_t allowance =
      0;  ///< Of folded values beyond the limit, for a model with many weights.
};

/// A node with its inputs. A refusal's cause continues the sentence "the node 'x' ...".
class Call {
 public:
  Call(const Node& node, Values inputs, Context& context)
      : node_(node), inputs_(std::move(inputs)), context_(context), is_used_(inputs_.size()) {}

  const Node& node() const { return node_; }
  const std::string& op() const { return node_.op_type; }
  std::string site() const { return node_.outputs.empty() ? "" : node_.outputs[0]; }
  Context& context() const { return context_; }

  std::size_t input_count() const { return inputs_.size(); }
  bool has(std::size_t input) const { return input < inputs_.size() && inputs_[input].index() > 0; }
  bool is_constant(std::size_t input) const;
  bool is_read(std::size_t output) const;
  const Value& value(std::size_t input) const;
  Shape shape(std::size_t input) const;
  Type type(std::size_t input) const;
  const Constant& constant(std::size_t input) const;
  const Tensor& tensor(std::size_t input) const { return *constant(input).tensor; }
  /// A constant becomes the output of a layer here. The batch may be merged with other axes.
  const Flow& any_flow(std::size_t input);
  /// For the operators that need the batch as an axis of its own.
  const Flow& flow(std::size_t input);
  /// All inputs, which then count as read.
  const Values& values() const;

  /// Null where it is absent.
  template <class Kind>
  const Kind* find(const std::string& name) {
    asked_.insert(name);
    const auto found = node_.attributes.find(name);
    if (found == node_.attributes.end()) return nullptr;
    require(std::holds_alternative<Kind>(found->second), "has a wrong kind of " + name);
    return &std::get<Kind>(found->second);
  }
  template <class Kind>
  Kind get(const std::string& name, const Kind& fallback) {
    const Kind* given = find<Kind>(name);
    return given ? *given : fallback;
  }
  std::int64_t integer(const std::string& name, std::int64_t fallback) {
    return get(name, fallback);
  }
  std::string text(const std::string& name, const std::string& fallback) {
    return get(name, fallback);
  }
  // These two are attributes in older opsets, and inputs in newer ones.
  std::optional<Integers> integers(const std::string& name, std::size_t input);
  float number(const std::string& name, std::size_t input, float fallback);
  /// `count` sizes of a window or a border, or as many of `least` where they are absent.
  Shape extents(const std::string& name, std::size_t count, std::int64_t least);
  /// One that may count from the end.
  std::size_t axis(std::int64_t given, std::size_t rank) const;
  Axes axes(const Integers& given, std::size_t rank) const;
  /// One of `names`, of which the first is the default.
  std::string choice(const std::string& name, const Names& names);

  /// For attributes and inputs that cannot change the result, given what else the node has.
  void pass_over(const Names& attributes, const std::vector<std::size_t>& inputs = {});
  /// Refuses each attribute and input that the rule has not asked for, unless it is the default.
  void finish() const;

  /// Adds a layer without weights, and returns its name. `role` names one that only helps.
  std::string add(const std::string& type, const Settings& settings, const Names& inputs,
                  const std::string& role = "");
  /// Whether the flow is the same for all samples, as it comes from weights alone.
  bool is_shared(const Flow& x) const { return context_.layers.at(x.layer).is_shared; }
  /// It is named after the initializer `origin`, if that says more than the node.
  std::string add_weighted(const std::string& type, const Settings& settings, const Names& inputs,
                           const std::map<std::string, Weight>& weights, const std::string& origin);
  /// The result of folding, which comes from the input that is most like a parameter.
  Constant folded(Tensor tensor) const;
  /// To be called before a constant of this shape is computed.
  void reserve(const Shape& shape) const;

  /// For what a valid file cannot have.
  void require(bool holds, const std::string& fault) const;
  /// For what is valid, and has no layer.
  [[noreturn]] static void refuse(const std::string& cause, const std::string& remedy = "");

 private:
  const Node& node_;
  Values inputs_;
  Context& context_;
  std::set<std::string> asked_;
  mutable std::vector<bool> is_used_;  ///< For each input.
};

}  // namespace trainer::onnx::importing
