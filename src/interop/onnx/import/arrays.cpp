#include "interop/onnx/import/arrays.h"

#include <cfloat>

#include "interop/onnx/import/names.h"
#include "interop/onnx/import/rules.h"

namespace trainer::onnx::importing {
namespace {

/// Of the steps of a derivation, which all go into one formula.
constexpr std::size_t kMostDerivedSteps = 24;

bool may_train(const Constant& constant) { return constant.origin.evidence != Evidence::constant; }

Constant zeros_of(const Shape& shape) { return {std::make_shared<const Tensor>(filled(shape, 0))}; }

}  // namespace

Tensor aligned_constant(const Tensor& constant, const Flow& x) {
  Tensor whole = constant;
  whole.shape = raised(whole.shape, x.rank());
  whole = transposed(whole, x.order);
  if (whole.shape[0] == 1) return whole;
  Tensor first = picked_along(whole, 0, {0});
  if (floats_of(stretched(first, whole.shape)) != floats_of(whole)) keep_batch(x, x.batch_axis());
  return first;
}

Constant derived(Constant result, std::string formula, std::vector<Constant> operands) {
  if (!may_train(result)) return result;
  result.origin.is_entangled = true;
  std::size_t steps = 1;
  for (const Constant& operand : operands) {
    steps += operand.derivation ? operand.derivation->steps : 0;
  }
  if (steps > kMostDerivedSteps) return result;
  result.derivation = std::make_shared<const Derivation>(
      Derivation{std::move(formula), std::move(operands), steps});
  return result;
}

Constant reshaped(const Constant& constant, const Shape& shape) {
  if (constant.tensor->shape == shape) return constant;
  Tensor tensor = *constant.tensor;
  tensor.shape = shape;
  Constant result{std::make_shared<const Tensor>(std::move(tensor)), constant.origin};
  if (!constant.derivation) return result;
  std::vector<Constant> operands;
  for (Constant operand : constant.derivation->operands) {
    const std::int64_t count = count_of(*operand.tensor);
    if (count != 1 && count != element_count(shape)) {
      if (may_train(operand)) return result;
      operand.tensor =
          std::make_shared<const Tensor>(stretched(*operand.tensor, constant.tensor->shape));
    }
    operands.push_back(reshaped(operand, count == 1 ? Shape{} : shape));
  }
  return derived(result, constant.derivation->formula, operands);
}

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

std::string FormulaInputs::spell(const Flow& x) {
  flows_.push_back(x);
  return fmt::format("x{}", flows_.size());
}

Shape FormulaInputs::shape_for(const Constant& constant) const {
  Shape shape = raised(constant.tensor->shape, leader_.rank());
  shape[leader_.batch_axis()] = leader_.batch();
  return shape;
}

std::string FormulaInputs::spell(const Constant& constant, bool is_part) {
  const bool is_fixed = learning_of(constant, reading_) == Learning::fixed;
  if (is_fixed && element_count(shape_for(constant)) == leader_.batch()) {
    return literal(number_at(aligned_constant(*constant.tensor, leader_), 0));
  }
  if (is_fixed || !constant.derivation) return spell(stored(constant, is_part));
  const auto& [formula, operands, steps] = *constant.derivation;
  Names parts;
  for (const Constant& operand : operands) parts.push_back(spell(operand, formula != "{}"));
  // A broadcast needs spelling out only beyond the batch.
  if (formula == "{}" && shape_for(operands[0]) == shape_for(constant)) return parts[0];
  if (formula == "{}") {
    return fmt::format("({} + {})", parts[0], spell(zeros_of(constant.tensor->shape)));
  }
  return "(" + filled_in(formula, parts) + ")";
}

Flow FormulaInputs::stored(const Constant& constant, bool is_part) {
  Context& context = call_.context();
  if (context.first_row.empty()) {
    context.first_row = call_.add(
        "Expression", {{"formula", "zeros_like(batch_flatten(x)[:, :1])"}}, {leader_.layer}, "row");
  }
  Tensor row = converted(aligned_constant(*constant.tensor, leader_), Type::float32);
  // A mask may hold infinities, and a weight may not.
  for (float& value : row.floats) value = std::clamp(value, -FLT_MAX, FLT_MAX);
  const Shape table = row.shape = {1, count_of(row)};
  Weight weight = weight_of(std::move(row), constant.origin);
  weight.learning = learning_of(constant, reading_);
  const bool is_named =
      weight.learning != Learning::fixed && constant.origin.evidence != Evidence::unnamed;
  Flow y = flow_of(
      context.layers.add({"Embedding",
                          map_of({{"input_dim", 1}, {"output_dim", table[1]}}),
                          {context.first_row},
                          {{"embeddings", std::move(weight)}},
                          array_name(call_.node(), is_named ? constant.origin.name : "", is_part),
                          call_.site()}),
      shape_for(constant), leader_.order);
  y.stored = table;
  return arranged(call_, y);
}

Flow FormulaInputs::computed(std::string formula, const Shape& shape) const {
  for (std::size_t at = 0; flows_.size() == 1 && (at = formula.find("x1")) != std::string::npos;) {
    formula.erase(at + 1, 1);
  }
  if (formula == "x ** 2") formula = "square(x)";
  Flow y = importing::computed(call_, formula, flows_, shape);
  y.is_folded = leader_.is_folded;
  return y;
}

Flow FormulaInputs::only(const Constant& constant) {
  if (learning_of(constant, reading_) == Learning::fixed || !constant.derivation) {
    return stored(constant, false);
  }
  const std::string formula = spell(constant);
  return formula == "x1" ? flows_[0] : computed(formula, shape_for(constant));
}

}  // namespace trainer::onnx::importing
