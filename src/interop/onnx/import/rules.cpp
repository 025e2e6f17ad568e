#include "interop/onnx/import/rules.h"

namespace trainer::onnx::importing {
namespace {

const Rules& all_rules() {
  static const Rules kRules = [] {
    Rules rules;
    for (Rules some : {constant_rules(), elementwise_rules(), rearranging_rules(), indexing_rules(),
                       reduction_rules(), window_rules(), resizing_rules(), product_rules(),
                       weighted_rules(), recurrent_rules()}) {
      rules.merge(some);
    }
    return rules;
  }();
  return kRules;
}

}  // namespace

bool has_rule(const std::string& op) { return all_rules().contains(op); }

Values apply_rule(Call& call) {
  Values outputs = all_rules().at(call.op())(call);
  for (std::size_t k = 0; k < outputs.size(); ++k) {
    if (auto* flow = std::get_if<Flow>(&outputs[k])) {
      // The type matters for what is whole or true, since all layers compute in floats.
      if (!call.op().starts_with("Cast")) flow->type = result_type(call);
      if (flow->batch() == 1 && call.is_shared(*flow)) *flow = with_hidden_batch(call, *flow);
    }
    auto* constant = std::get_if<Constant>(&outputs[k]);
    if (constant && may_train(*constant) && !constant->view && !constant->derivation) {
      *constant = derived(*constant, call.node(), call.values(), k);
    }
  }
  return outputs;
}

Value applied(Call& call, const std::string& op, Values inputs,
              std::map<std::string, Attribute> attributes) {
  Node node = call.node();
  node.op_type = op;
  node.inputs.resize(inputs.size());
  node.outputs.resize(1);
  node.attributes = std::move(attributes);
  Call step(node, std::move(inputs), call.context());
  return apply_rule(step).at(0);
}

Value reshaped(Call& call, const Value& value, const Shape& shape) {
  if (shape_of(value) == shape) return value;
  return applied(call, "Reshape", {value, fixed(integer_list(shape))});
}

Type result_type(const Call& call) {
  const std::string& op = call.op();
  if (op.starts_with("Less") || op.starts_with("Greater") || op.starts_with("Is") ||
      op == "Equal") {
    return Type::boolean;
  }
  return op.starts_with("Arg") ? Type::int64 : call.type(op == "Where" ? 1 : 0);
}

}  // namespace trainer::onnx::importing
