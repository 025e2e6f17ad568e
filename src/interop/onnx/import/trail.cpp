#include "interop/onnx/import/trail.h"

namespace trainer::onnx::importing {

const Tensor* Trail::fixed_tensor(const std::string& name) const {
  const auto* constant = std::get_if<Constant>(&value(name));
  const bool is_fixed = constant && learning_of(*constant, ReadAs::operand) == Learning::fixed;
  return is_fixed ? constant->tensor.get() : nullptr;
}

std::optional<float> Trail::number(const std::string& name) const {
  const Tensor* tensor = fixed_tensor(name);
  if (!tensor || count_of(*tensor) != 1) return std::nullopt;
  return static_cast<float>(number_at(*tensor, 0));
}

std::string Trail::source(std::string name) const {
  for (auto made = context_.producers.find(name); made != context_.producers.end() && flow(name);
       made = context_.producers.find(name)) {
    const Node& node = *made->second;
    if (!is_among(node.op_type, {"Identity", "Cast", "CastLike"})) break;
    const Flow* before = flow(node.inputs[0]);
    if (!before || before->layer != flow(name)->layer) break;
    name = node.inputs[0];
  }
  return name;
}

const Node* Trail::made_by(const std::string& name, std::string_view op) const {
  const auto made = context_.producers.find(source(name));
  const bool applies =
      made != context_.producers.end() && made->second->op_type == op && flow(name);
  return applies ? made->second : nullptr;
}

void Trail::add_factors(const Node& node, int depth, Factors& found) const {
  for (std::size_t i = 0; i < node.inputs.size(); ++i) {
    const std::string& input = node.inputs[i];
    const Node* product = made_by(input, "Mul");
    if (const Node* quotient = made_by(input, "Div"); quotient && number(quotient->inputs[1])) {
      product = quotient;
    }
    if (const std::optional<float> factor = number(input)) {
      found.number *= node.op_type == "Div" && i == 1 ? 1 / *factor : *factor;
    } else if (product && depth > 0) {
      add_factors(*product, depth - 1, found);
    } else {
      found.others.push_back(source(input));
    }
  }
}

Trail::Factors Trail::factors(const Node& node) const {
  constexpr int kDepth = 3;
  Factors found;
  add_factors(node, kDepth, found);
  return found;
}

Trail::Factors Trail::factors(const std::string& name) const {
  return factors(Node{.op_type = "Mul", .inputs = {name}});
}

std::string Trail::added_to(const std::string& name,
                            const std::function<bool(float)>& is_number) const {
  const Node* sum = made_by(name, "Add");
  for (std::size_t i = 0; sum && i < 2; ++i) {
    const std::optional<float> term = number(sum->inputs[i]);
    if (term && is_number(*term)) return source(sum->inputs[1 - i]);
  }
  return "";
}

}  // namespace trainer::onnx::importing
