#include "check/cases.h"

#include <algorithm>

#include "check/case_inputs.h"
#include "kernels/step.h"

namespace trainer {

bool Case::has_gradients() const {
  return std::ranges::any_of(inputs,
                             [](const CaseInput& input) { return input.role != Role::fixed; });
}

std::vector<Case> operation_cases() {
  std::vector<Case> cases;
  add_attention_cases(cases);
  add_general_cases(cases);
  add_layer_cases(cases);
  add_fusion_cases(cases);
  add_objective_cases(cases);
  add_product_cases(cases);
  add_recurrent_cases(cases);
  add_selection_cases(cases);
  add_training_cases(cases);
  add_wide_cases(cases);
  return cases;
}

std::vector<float> spread_values(std::int64_t count, int variant) {
  // Cubing permutes the residues of this prime, and unlike multiplying leaves no pattern that sums
  // could cancel.
  constexpr std::int64_t kPrime = 251;
  std::vector<float> values(count);
  for (std::int64_t i = 0; i < count; ++i) {
    const std::int64_t base = (i + count + std::int64_t{37} * variant) % kPrime;
    const std::int64_t level = base * base * base % kPrime - kPrime / 2;
    values[i] = static_cast<float>(level < 0 ? level : level + 1) / 64;
  }
  return values;
}

CaseInput spread(CaseInput::Role role, const Shape& shape, float scale, float offset) {
  return {role, {shape}, [=](int variant) {
            std::vector<float> values = spread_values(element_count(shape), variant);
            for (float& value : values) value = value * scale + offset;
            return values;
          }};
}

CaseInput labels(const Shape& shape, int classes) {
  return {Role::fixed, {shape}, [=](int variant) {
            std::vector<float> values = spread_values(element_count(shape), variant);
            for (float& value : values) {
              value = static_cast<float>(static_cast<int>((value + 2) * 64) % classes);
            }
            return values;
          }};
}

CaseInput step_input() {
  return struct_input([](int variant) {
    return kernels::StepInput{.seed = 7,
                              .step = static_cast<std::uint32_t>(variant),
                              .first_position = 3,
                              .learning_rate = 0.5F / static_cast<float>(variant + 1)};
  });
}

}  // namespace trainer
