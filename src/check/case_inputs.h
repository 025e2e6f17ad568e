#pragma once

#include <cstring>

#include "check/cases.h"

namespace trainer {

struct Recurrent;
using Role = CaseInput::Role;

/// `spread_values`, times `scale` plus `offset`.
CaseInput spread(Role role, const Shape& shape, float scale = 1, float offset = 0);

inline CaseInput activations(const Shape& shape) { return spread(Role::activation, shape); }
inline CaseInput weights(const Shape& shape) { return spread(Role::weight, shape, 0.25F); }
/// Between 0 and 1.
inline CaseInput fractions(Role role, const Shape& shape) {
  return spread(role, shape, 1.0F / 8, 0.5F);
}

/// A case with one result.
inline Case single(std::string name, std::vector<CaseInput> inputs,
                   const std::function<TensorId(Graph&, const TensorIds&)>& build) {
  return {std::move(name), std::move(inputs),
          [=](Graph& graph, const TensorIds& in, DataType) { return TensorIds{build(graph, in)}; }};
}

/// A case with one input and one result.
inline Case mapping(std::string name, const CaseInput& x,
                    const std::function<TensorId(Graph&, TensorId)>& build) {
  return single(std::move(name), {x},
                [=](Graph& graph, const TensorIds& in) { return build(graph, in[0]); });
}

/// Its results are those of training and of inference. The scales are those of the two kernels.
Case recurrence_case(std::string name, const Recurrent& p, float scale, float recurrent_scale);

CaseInput labels(const Shape& shape, int classes);

/// A kernels::StepInput whose step and learning rate change with the variant.
CaseInput step_input();

template <class Make>
CaseInput struct_input(Make make) {
  using Struct = decltype(make(0));
  return {Role::fixed, spec_of<Struct>(), [=](int variant) {
            const Struct value = make(variant);
            std::vector<float> carried(sizeof value / sizeof(float));
            std::memcpy(carried.data(), &value, sizeof value);
            return carried;
          }};
}

// The parts of the table.
void add_attention_cases(std::vector<Case>& cases);
void add_fusion_cases(std::vector<Case>& cases);
void add_general_cases(std::vector<Case>& cases);
void add_layer_cases(std::vector<Case>& cases);
void add_objective_cases(std::vector<Case>& cases);
void add_product_cases(std::vector<Case>& cases);
void add_recurrent_cases(std::vector<Case>& cases);
void add_selection_cases(std::vector<Case>& cases);
void add_training_cases(std::vector<Case>& cases);
void add_wide_cases(std::vector<Case>& cases);

}  // namespace trainer
