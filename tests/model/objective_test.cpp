// Losses, metrics and formulas against Keras, as tests/reference/scripts/generate_losses.py
// recorded them.

#include "objective/objective.h"

#include <gmock/gmock.h>

#include <cmath>
#include <random>

#include "check/case_runner.h"
#include "device/cpu/cpu_device.h"
#include "formats/yaml.h"
#include "formula/functions.h"
#include "formula/lower_formula.h"
#include "graph/backward.h"
#include "graph/operations/activation.h"
#include "graph/operations/elementwise.h"
#include "graph/operations/shape.h"
#include "job/readers.h"
#include "model/layers/common.h"
#include "support/run_test.h"

namespace trainer::testing {
namespace {

using ::testing::ElementsAre;
using Role = CaseInput::Role;

Config job_yaml(const std::string& text) { return parse_yaml(text, "job"); }

Config recorded() { return read_yaml(source_file("tests/reference/keras_files/losses.json")); }

std::vector<float> floats(const Config& list) {
  std::vector<float> values;
  for (const Config& item : list.items) values.push_back(static_cast<float>(item.number()));
  return values;
}

Shape shape_of(const Config& array) {
  const std::vector<float> sizes = floats(array.at("shape"));
  return {sizes.begin(), sizes.end()};
}

CaseInput input(Role role, const Config& array) {
  return {role, {shape_of(array)}, [values = floats(array.at("values"))](int) { return values; }};
}

/// The gradients are those of the first output, which is a scalar.
CaseRunner::Results run(const Case& problem) {
  const auto cpu = open_cpu_device({});
  CaseRunner runner(problem, *cpu, DataType::f32, CaseRunner::Memory::planned);
  CaseRunner::Results results = runner.run(runner.inputs(0));
  for (float& slope : results.gradients[0]) slope /= runner.cotangent().at(0);
  return results;
}

Model model_of(const Shape& sample, const std::string& activation) {
  Names sizes;
  for (const std::int64_t size : sample) sizes.push_back(std::to_string(size));
  return Model(job_yaml("[{Input: {shape: [" + join(sizes) +
                        "]}}, {Activation: {name: out, activation: " + activation + "}}]"));
}

struct Measurement {
  std::vector<double> scores;
  std::vector<float> gradient;
};

Measurement measure(const Config& file, const Config& entry, const Config& loss,
                    const Config* metrics) {
  const auto is_named = [&](const Config& one) {
    return one.at("name").text == entry.at("data").text;
  };
  const Config& data = *std::ranges::find_if(file.at("data").items, is_named);
  const Shape shape = shape_of(data.at("x"));
  const Objective objective(model_of(without_batch(shape), data.at("activation").text), loss,
                            nullptr, metrics);
  const auto has = [&](const char* what) {
    return std::ranges::count(entry.at("with").names(), what) > 0;
  };
  const auto build = [&](Graph& graph, const TensorIds& in, DataType) {
    Lowered model;
    model.outputs = {NamedActivation::parse(&data.at("activation")).apply(graph, in[0])};
    model.masks = {has("mask") ? in[3] : TensorId{}};
    const Measured measured = objective.lower(
        graph, model, {{in[1], has("weights") ? in[2] : TensorId{}}}, {shape[0], shape[0]});
    TensorIds outputs{fill(graph, {}, 0)};
    for (const Measured::Part& part : measured.parts) {
      outputs[0] = add(graph, outputs[0], binary(graph, ScalarOp::divide, part.sum, part.count), 1,
                       part.weight);
    }
    outputs.insert(outputs.end(), measured.totals.begin(), measured.totals.end());
    return outputs;
  };
  const std::vector<Config>& extras = file.at("weights_and_mask").items;
  const CaseRunner::Results results =
      run({"",
           {input(Role::weight, data.at("x")), input(Role::fixed, data.at("y")),
            input(Role::fixed, extras[0]), input(Role::fixed, extras[1])},
           build});
  std::vector<double> totals;
  for (const std::vector<float>& sums : std::span(results.outputs).subspan(1)) {
    totals.insert(totals.end(), sums.begin(), sums.end());
  }
  EXPECT_EQ(totals.size(), objective.total_count());
  return {objective.scores(totals), results.gradients[0]};
}

TEST(Losses, HaveTheValuesAndGradientsOfKeras) {
  const Config file = recorded();
  ASSERT_GT(file.at("losses").items.size(), 30U);
  for (const Config& entry : file.at("losses").items) {
    SCOPED_TRACE(entry.place() + " " + to_yaml(entry.at("loss")));
    const Measurement measured = measure(file, entry, entry.at("loss"), nullptr);
    EXPECT_NEAR(measured.scores[0] / entry.at("value").number(), 1, 1e-5);
    EXPECT_LE(relative_error(measured.gradient, floats(entry.at("gradient"))), 1e-5);
  }
}

TEST(Losses, OfManyClassesStoreNothingButTheGradientOfTheLogits) {
  const Shape shape{4, 6, 50'000};
  const Shape rows{4, 6};
  const Config metrics = job_yaml("[accuracy]");
  const auto large_tensors = [&](const std::string& loss, const std::string& activation,
                                 const Shape& targets, bool is_weighted, bool is_masked) {
    const Objective objective(model_of(without_batch(shape), activation), job_yaml(loss), nullptr,
                              is_masked ? nullptr : &metrics);
    Graph graph;
    const TensorId logits = graph.source({{24, shape.back()}, DataType::bf16});
    Lowered model;
    // As TimeDistributed leaves them.
    model.outputs = {
        reshape(graph, activation == "softmax" ? softmax(graph, logits) : logits, shape)};
    model.masks = {is_masked ? graph.source({rows}) : TensorId{}};
    const Truth truth{graph.source({targets}), is_weighted ? graph.source({rows}) : TensorId{}};
    const Measured measured = objective.lower(graph, model, {truth}, {4, 4});
    for (const TensorId total : measured.totals) graph.place(total, {});
    differentiate(graph, {{measured.parts[0].sum, fill(graph, {}, 1)}}, {logits},
                  [&](std::size_t, TensorId gradient) { graph.place(gradient, {}); });
    graph.prune();
    Names names;
    for (const Node& node : graph.nodes()) {
      const bool is_large = graph.spec(node.outputs[0]).count() == element_count(shape);
      if (is_large && !node.operation.traits().is_view) {
        names.emplace_back(node.operation.traits().name);
      }
    }
    return names;
  };
  for (const auto& [loss, activation, targets] :
       std::vector<std::tuple<std::string, std::string, Shape>>{
           {"sparse_categorical_crossentropy", "softmax", rows},
           {"categorical_crossentropy", "softmax", shape},
           {"{SparseCategoricalCrossentropy: {from_logits: true}}", "linear", rows},
           {"{SparseCategoricalCrossentropy: {ignore_class: -1, reduction: sum}}", "softmax", rows},
           {"{CategoricalCrossentropy: {label_smoothing: 0.1}}", "softmax", rows},
           {"{CategoricalCrossentropy: {label_smoothing: 0.1, from_logits: true}}", "linear",
            shape}}) {
    for (const int extras : {0, 1, 2, 3}) {
      EXPECT_THAT(large_tensors(loss, activation, targets, extras % 2 == 1, extras >= 2),
                  ElementsAre("loss_gradient"))
          << loss << " " << extras;
    }
  }
}

TEST(Metrics, HaveTheValuesOfKeras) {
  const Config file = recorded();
  ASSERT_GT(file.at("metrics").items.size(), 30U);
  for (const Config& entry : file.at("metrics").items) {
    SCOPED_TRACE(entry.place() + " " + to_yaml(entry.at("metric")));
    const Measurement measured = measure(file, entry, job_yaml("mse"), &entry.at("metric"));
    EXPECT_NEAR(measured.scores[1] / entry.at("value").number(), 1, 1e-5);
  }
}

TEST(Metrics, DiceFollowsFromIoUForEachClassAndForEachTag) {
  const Config metrics =
      job_yaml("[IoU, Dice, {Precision: {class_id: 1}}, {Recall: {class_id: 1}}]");
  for (const std::string data : {"labels", "tags"}) {
    const std::vector<double> scores =
        measure(recorded(), job_yaml("{with: [], data: " + data + "}"), job_yaml("Dice"), &metrics)
            .scores;
    ASSERT_EQ(scores.size(), 11U);
    for (int c = 0; c < 3; ++c) {
      EXPECT_NEAR(scores[6 + c], 2 * scores[2 + c] / (1 + scores[2 + c]), 1e-12);
    }
    EXPECT_NEAR(scores[5], (scores[6] + scores[7] + scores[8]) / 3, 1e-12);
    if (data == "tags") {
      EXPECT_NEAR(scores[7], 2 / (1 / scores[9] + 1 / scores[10]), 1e-12);
    }
  }
}

TEST(Metrics, TakeADistanceBelowHalfTheMarginForTheSame) {
  const Config file = recorded();
  const Config metrics =
      job_yaml("[accuracy, {Expression: {formula: '(y_pred < 0.75) == y_true'}}]");
  const std::vector<double> scores = measure(file, job_yaml("{with: [], data: distances}"),
                                             job_yaml("Contrastive: {margin: 1.5}"), &metrics)
                                         .scores;
  EXPECT_EQ(scores[1], scores[2]);
  EXPECT_NE(scores[1], 0.5);
}

TEST(Objective, NamesItsColumnsAsKerasDoesAndKnowsTheirDirections) {
  const Config metrics = job_yaml(
      "[acc, 'mae,AUC', {Precision: {}}, {Precision: {thresholds: 0.9}}, {MeanIoU: {num_classes: "
      "2}},"
      " {Expression: {formula: y_pred}}, {Expression: {formula: y_pred, name: own, direction: "
      "up}}]");
  const Objective objective(model_of({1}, "sigmoid"), job_yaml("bce"), nullptr, &metrics);
  Names columns;
  for (const ScoreColumn& column : objective.columns()) {
    const std::optional<bool> higher = column.higher_is_better;
    columns.push_back(column.name + (higher ? (*higher ? "+" : "-") : "?"));
  }
  EXPECT_THAT(columns, ElementsAre("loss-", "acc+", "mae-", "AUC+", "precision+", "precision_1+",
                                   "mean_io_u+", "mean_io_u_class_0+", "mean_io_u_class_1+",
                                   "expression?", "own+"));
}

TEST(Objective, TellsCallbacksWhichWayIsBetter) {
  const Config metrics = job_yaml("[mae, AUC, {Expression: {formula: y_pred}}]");
  const Objective objective(model_of({1}, "sigmoid"), job_yaml("bce"), nullptr, &metrics);
  const auto seeks_higher = [&](const std::string& score) {
    const Config callback = job_yaml("ModelCheckpoint: {monitor: " + score + "}");
    return read_callbacks(&callback, objective.columns()).best_model.higher_is_better;
  };
  EXPECT_FALSE(seeks_higher("mae"));
  EXPECT_TRUE(seeks_higher("AUC"));
  EXPECT_THAT(refusal_of([&] { seeks_higher("expression"); }), HasSubstr("mode: min"));
}

TEST(Objective, KnowsWhetherItCouplesSamplesAndWhatItMeans) {
  const auto of = [](const char* loss) {
    return Objective(model_of({4, 4, 2}, "softmax"), job_yaml(loss), nullptr, nullptr);
  };
  EXPECT_TRUE(of("Dice").couples_samples());
  EXPECT_TRUE(of("mae: {reduction: sum}").couples_samples());
  EXPECT_FALSE(of("Dice: {axis: [1, 2]}").couples_samples());
  EXPECT_FALSE(of("SparseCategoricalCrossentropy: {ignore_class: 255}").couples_samples());

  EXPECT_EQ(of("huber").loss_meaning(), of("Huber: {delta: 1.0, name: x}").loss_meaning());
  EXPECT_NE(of("huber").loss_meaning(), of("Huber: {delta: 2}").loss_meaning());
  EXPECT_NE(of("[mae, mse]").loss_meaning(), of("[mae, {mse: {weight: 2}}]").loss_meaning());
}

TEST(Objective, RefusesWhatItWouldGetWrong) {
  const Model model(
      job_yaml("{layers: [{Input: {shape: [3]}}, {Dense: {name: a, units: 3}}, {Dense: {name: b, "
               "units: 1}}],"
               " outputs: [a, b]}"));
  const std::vector<std::pair<std::string, std::string>> mistakes{
      {"[mse]", "(a, b), but has 1"},
      {"{a: mse, c: mae}", "no output 'c'"},
      {"[null, null]", "at least one loss"},
      {"categorical_crossentropy", "one output unit"},
      {"Huber: {detla: 1}", "'delta'"},
      {"mse: {reduction: median}", "sum_over_batch_size"},
      {"Expression: {formula: y_true}", "does not depend"},
      {"Expression: {formula: max(y_pred)}", "job:1: Expression has a mistake"},
      {"Expression: {formula: 'y_pred[:, 2]'}", "takes nothing"}};
  for (const auto& [loss, words] : mistakes) {
    const Config config = job_yaml(loss);
    EXPECT_THAT(refusal_of([&] { Objective(model, config, nullptr, nullptr); }), HasSubstr(words));
  }
}

Value lowered(Graph& graph, const std::string& text, const TensorIds& in,
              const LocalBatch& local_batch) {
  const auto samples = [&](TensorId x) { return Value::samples(graph, x, {local_batch, true}); };
  return lower_formula(Formula::parse(text, {"x1", "x2"}),
                       {{"x1", samples(in[0])}, {"x2", samples(in[1])}}, graph);
}

/// The refusal, or else the result's shape and the collectives that lead to it.
std::string outcome_of(const std::string& text, const LocalBatch& local_batch = {2, 5, true}) {
  std::string outcome;
  const std::string refusal = refusal_of([&] {
    Graph graph;
    const TensorIds in{graph.source({{local_batch.size, 5, 3}}),
                       graph.source({{local_batch.size, 1, 3}})};
    outcome = describe_shape(lowered(graph, text, in, local_batch));
    for (const Node& node : graph.nodes()) {
      if (node.operation.as<AllReduce>()) outcome += " " + to_string(graph.shape(node.inputs[0]));
    }
  });
  return outcome + refusal;
}

TEST(Formulas, HaveTheValuesAndGradientsOfKeras) {
  const Config file = recorded();
  const std::vector<Config>& inputs = file.at("formula_inputs").items;
  ASSERT_GT(file.at("formulas").items.size(), 15U);
  for (const Config& entry : file.at("formulas").items) {
    SCOPED_TRACE(entry.at("formula").text);
    const auto build = [&](Graph& graph, const TensorIds& in, DataType) {
      const TensorId y = lowered(graph, entry.at("formula").text, in, {4, 4}).id();
      EXPECT_EQ(graph.shape(y), shape_of(entry));
      const std::int64_t count = graph.spec(y).count();
      const TensorId ramp = multiply(graph, reshape(graph, y, {count}), iota(graph, count));
      return TensorIds{reduce(graph, Reduction::sum, ramp, {0}), y};
    };
    const CaseRunner::Results results =
        run({"", {input(Role::weight, inputs[0]), input(Role::fixed, inputs[1])}, build});
    EXPECT_LE(relative_error(results.outputs[1], floats(entry.at("values"))), 1e-5);
    EXPECT_LE(relative_error(results.gradients[0], floats(entry.at("gradient"))), 1e-4);
  }
}

TEST(Formulas, ReadACustomLossAsItIsWritten) {
  EXPECT_EQ(outcome_of(R"(
      smooth = 1.  # Against empty masks.
      flat = K.flatten(tf.cast(x1, tf.float32))
      both = tf.math.reduce_sum(flat *
                                K.cast(flat > .5, K.floatx()))
      return -(2. * both + smooth) / (K.sum(flat) + K.epsilon())
      )"),
            "() (1) (1)");
}

TEST(Formulas, PointAtTheirMistake) {
  const std::vector<std::pair<std::string, std::string>> mistakes{
      {"x1 + * 2", "column 6, '* 2': a value"},
      {"a = 1\na + sqr(x1)", "line 2, column 5"},
      {"sqr(x1)", "'sqrt'"},
      {"(x1 + 1", "column 8, its end: ')'"},
      {"x1 ^ 2", "with **"},
      {"x1.shape[1]", "attributes"},
      {"x3", "given x1, x2"},
      {"0 < x1 < 1", "column 8"},
      {"sum(x1, axes=1)", "sum(x, axis=None, keepdims=False)"},
      {"sum(x1, axis=3)", "no axis 3"},
      {"x1 * sum(x1, axis=-1)", "column 4, '* sum(x1, axis=-1)': the shapes (batch, 5, 3) and"},
      {"x2[:, 0, 0] - x2[:, 0, :1]", "(batch) and (batch, 1)"},
      {"x1[0]", "batch axis"},
      {"stack([x1, x1])", "batch axis"},
      {"reshape(x1, [5, -1])", "Start with -1"},
      {"max(x1)", "only sums and means"},
      {std::string(65, '(') + "x1" + std::string(65, ')'), "more than 64 deep"},
      {std::string(4000, '-') + "x1", "more than 64 deep"},
      {"x1" + std::string(Formula::kMaxLength, ' '), "longer than 65536"}};
  for (const auto& [text, words] : mistakes) EXPECT_THAT(outcome_of(text), HasSubstr(words));

  EXPECT_THAT(refusal_of([] {
                Model(job_yaml("[{Input: {shape: [3]}}, {Expression: {formula: x - mean(x)}}]"));
              }),
              HasSubstr("column 5, 'mean(x)': a layer cannot reduce over the batch"));
}

class RandomFormulas {
 public:
  std::string next(int depth) {
    if (depth == 0) return pick({"x1", "x2", "x1", "2", "[1, 2, 3]"});
    if (random_() % 4 == 0) {
      return next(depth - 1) + pick({"[:, 0]", "[..., None]", "[:, ::-2]", "[..., 1:]", "[None]"});
    }
    const Function& function = formula_functions()[random_() % formula_functions().size()];
    Names arguments;
    for (const std::string& parameter : split(function.parameters, ' ')) {
      if (!parameter.empty()) arguments.push_back(argument(parameter, depth - 1));
    }
    return pick(split(function.names, ' ')) + "(" + join(arguments) + ")";
  }

  std::string damaged(std::string text) {
    const std::string letters = "()[],:.=-*e0x '\n#\xff";
    return text.replace(random_() % text.size(), random_() % 3, 1,
                        letters[random_() % letters.size()]);
  }

 private:
  std::string pick(const Names& choices) { return choices[random_() % choices.size()]; }

  std::string argument(const std::string& parameter, int depth) {
    if (parameter.starts_with("axis")) return pick({"0", "1", "-1", "-1", "[1, 2]", "None", "[]"});
    if (parameter.starts_with("axes")) return pick({"[0, 2, 1]", "[1, 0]"});
    if (parameter.starts_with("shape")) return pick({"[-1, 3]", "[-1, 1, 15]", "[3, -1]", "[]"});
    if (parameter.starts_with("keepdims")) return pick({"True", "False"});
    if (parameter.starts_with("dtype")) return pick({"'int32'", "tf.bool", "'float32'"});
    if (parameter.starts_with("ord")) return "2";
    if (parameter != "xs") return next(depth);
    const std::string first = next(depth);
    return "[" + first + ", " + next(depth) + "]";
  }

  std::mt19937 random_{4};
};

TEST(Formulas, AreLoweredOrRefusedAlikeForAnyShare) {
  RandomFormulas formulas;
  int accepted = 0;
  for (int round = 0; round < 600; ++round) {
    const std::string whole = formulas.next(1 + round % 3);
    for (const std::string& text : {whole, formulas.damaged(whole)}) {
      SCOPED_TRACE(text);
      const std::string outcome = outcome_of(text, {0, 5, true});
      EXPECT_EQ(outcome, outcome_of(text, {1, 5, true}));
      EXPECT_EQ(outcome, outcome_of(text, {3, 5, true}));
      EXPECT_TRUE(outcome.starts_with("(") || outcome.find("column") != std::string::npos)
          << outcome;
      accepted += outcome.starts_with("(") ? 1 : 0;
    }
  }
  EXPECT_GT(accepted, 300);
}

}  // namespace
}  // namespace trainer::testing
