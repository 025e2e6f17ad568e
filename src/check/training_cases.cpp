// The cases for losses, metrics and the update, and one whole step.

#include "check/case_inputs.h"
#include "graph/backward.h"
#include "graph/operations/activation.h"
#include "graph/operations/elementwise.h"
#include "graph/operations/matmul.h"
#include "graph/operations/neural/convolution.h"
#include "graph/operations/neural/dropout.h"
#include "graph/operations/neural/loss.h"
#include "graph/operations/neural/normalization.h"
#include "graph/operations/reduction.h"
#include "graph/operations/shape.h"
#include "graph/operations/step/update.h"

namespace trainer {
namespace {

using Rule = kernels::UpdateRule;

CaseInput step_state() {
  return struct_input(
      [](int variant) { return kernels::StepState{.updates = variant + 2, .loss_scale = 4}; });
}

void add_losses(std::vector<Case>& cases) {
  const auto add_case = [&](const char* name, LossKind kind, std::vector<CaseInput> inputs,
                            std::optional<int> ignored = std::nullopt) {
    cases.push_back({name, std::move(inputs), [=](Graph& graph, const TensorIds& in, DataType) {
                       const Targets targets{in[1], in.size() > 2 ? in[2] : TensorId{}, ignored};
                       const SumAndCount loss = sum_loss(graph, kind, in[0], targets);
                       const SumAndCount accuracy = sum_accuracy(graph, in[0], targets, 0);
                       return TensorIds{loss.sum, loss.count, accuracy.sum, accuracy.count};
                     }});
  };
  const auto fixed = [](const Shape& shape) { return fractions(Role::fixed, shape); };
  using enum LossKind;
  add_case("sparse_crossentropy", categorical_crossentropy, {activations({5, 7}), labels({5}, 7)});
  add_case("sparse_crossentropy_weighted_ignoring", categorical_crossentropy,
           {activations({2, 5, 3}), labels({2, 5}, 4), fixed({2, 5})}, 3);
  add_case("categorical_crossentropy", categorical_crossentropy,
           {activations({3, 4}), fixed({3, 4})});
  add_case("binary_crossentropy", binary_crossentropy,
           {activations({9, 1}), labels({9}, 2), fixed({9})});
  add_case("binary_crossentropy_soft", binary_crossentropy, {activations({4, 3}), fixed({4, 3})});
  add_case("mean_squared_error", mean_squared_error, {activations({4, 3}), fixed({4, 3})});
  add_case("loss_of_many_rows", categorical_crossentropy,
           {spread(Role::fixed, {8500, 2}), labels({8500}, 2)});
  cases.push_back({"penalty", {weights({3, 5})}, [](Graph& graph, const TensorIds& in, DataType) {
                     return TensorIds{penalty(graph, in[0], 0.5F, 2)};
                   }});
}

/// Inputs: the step's input and state, weights, rate factors, two slots, and `extra`.
std::vector<CaseInput> update_inputs(const std::vector<CaseInput>& extra) {
  const Shape blocks{3, kBlockWidth};
  std::vector<CaseInput> inputs{step_input(),
                                step_state(),
                                spread(Role::fixed, blocks, 0.125F),
                                fractions(Role::fixed, {3, 2}),
                                spread(Role::fixed, blocks, 0.125F, 0.5F),
                                fractions(Role::fixed, blocks)};
  inputs.insert(inputs.end(), extra.begin(), extra.end());
  return inputs;
}

/// Checks and applies `gradients`, and returns the weights and the slots.
TensorIds apply(Graph& graph, const TensorIds& in, TensorId gradients, const Rule& rule) {
  const StepTensors step{in[0], in[1]};
  check_finite(graph, step, {post_requests(graph, step), square_sums(graph, gradients), in[5]},
               true, rule);
  update(graph, step, {in[2], gradients, in[3], {in[4], in[5]}}, rule);
  return {in[2], in[4], in[5]};
}

void add_updates(std::vector<Case>& cases) {
  const auto add_case = [&](const char* name, const Rule& rule, float gradient_scale) {
    const Shape blocks{3, kBlockWidth};
    cases.push_back({name,
                     update_inputs({spread(Role::fixed, blocks, gradient_scale, 0.25F),
                                    fractions(Role::fixed, blocks)}),
                     [=](Graph& graph, const TensorIds& in, DataType) {
                       TensorIds results = apply(graph, in, in[6], rule);
                       commit(graph, {in[0], in[1]}, in[2], in[7]);
                       const TensorId squares =
                           reduce(graph, Reduction::sum, square_sums(graph, in[4]), {0});
                       clip_norm(graph, {in[0], in[1]}, squares, in[4], 0.5F);
                       average_weights(graph, {in[0], in[1]}, in[2], in[5], {0.75F, 3});
                       results.push_back(in[7]);
                       results.push_back(loss_seed(graph, {in[0], in[1]}, fill(graph, {}, 5)));
                       return results;
                     }});
  };
  add_case("sgd", {Rule::Kind::sgd}, 1);
  add_case("momentum", {Rule::Kind::momentum, 0.9}, 1);
  add_case("nesterov", {Rule::Kind::nesterov, 0.9}, 1);
  add_case("adamw", {Rule::Kind::adam, 0.9, 0.999, 1e-7F, 0.1F}, 1);
  add_case("nadam", {Rule::Kind::nadam, 0.9, 0.999, 1e-7F}, 1);
  add_case("rmsprop_momentum", {Rule::Kind::rmsprop, 0.5, 0.9, 1e-7F}, 1);
  add_case("adagrad_clipped", {.kind = Rule::Kind::adagrad, .epsilon = 1e-7F, .clip_value = 0.25F},
           1);
  add_case("adadelta", {Rule::Kind::adadelta, 0, 0.95, 1e-4F}, 1);
  add_case("overflowing_gradients", {Rule::Kind::adam, 0.9, 0.999, 1e-7F}, 1e30F);
}

/// A small network whose last matrix is the 3 x 64 block of weights that the update works on.
TensorIds whole_step(Graph& graph, const TensorIds& in, DataType type) {
  const Shape& input = graph.shape(in[6]);
  TensorId x = cast(graph, in[6], type);
  x = convolve(graph, x, in[7], slide(input, {3, 3}, {2, 2}, {1, 1}, Padding::same));
  const TensorId ones = fill(graph, {{graph.spec(x).channels()}}, 1);
  x = normalize_by_batch(graph, x, {ones, ones, 1e-3F}, {input[0], input[0]}).y;
  x = dropout(graph, activate(graph, x, ScalarOp::tanh), in[0], 0.25F, 16);
  x = matmul(graph, reshape(graph, x, {input[0], 48}), reshape(graph, in[2], {48, 4}));
  const SumAndCount loss = sum_loss(graph, LossKind::categorical_crossentropy, x, {in[8]});

  TensorIds gradients(2);
  differentiate(graph, {{loss.sum, loss_seed(graph, {in[0], in[1]}, loss.count)}}, {in[2], in[7]},
                [&](std::size_t wanted, TensorId gradient) { gradients[wanted] = gradient; });
  TensorIds results = apply(graph, in, gradients[0], {Rule::Kind::momentum, 0.9});
  results.push_back(gradients[1]);
  results.push_back(loss.sum);
  return results;
}

}  // namespace

void add_training_cases(std::vector<Case>& cases) {
  add_losses(cases);
  add_updates(cases);
  cases.push_back({"whole_step",
                   update_inputs({spread(Role::fixed, {4, 6, 8, 2}),
                                  spread(Role::fixed, {3, 3, 2, 4}, 0.25F), labels({4}, 4)}),
                   whole_step});
}

}  // namespace trainer
