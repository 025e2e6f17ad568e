// Steps and loops that are built from values, without a job or a command line. The model is
// y = w x + b, so that the expected weights follow from the gradient of the squared error.

#include "train/loop.h"

#include <fmt/format.h>
#include <gmock/gmock.h>

#include "device/machine.h"
#include "formats/yaml.h"

namespace trainer {
namespace {

using ::testing::ElementsAre;
using ::testing::FloatNear;

/// Four points on y = 2 x + 1.
class Line : public Dataset, public TaskData {
 public:
  static float x(std::int64_t sample) { return static_cast<float>(sample) - 1; }
  static float y(std::int64_t sample) { return 2 * x(sample) + 1; }

  std::int64_t size() const override { return 4; }
  BatchLayout fields() const override {
    return {{Field{{1}}}, {Field{{1}}}, {std::nullopt}, {std::nullopt}};
  }
  void read(std::int64_t sample, std::int64_t /*epoch*/, const BatchRow& to,
            Scratch& /*scratch*/) const override {
    *to.floats(to.layout.inputs[0]) = x(sample);
    *to.floats(to.layout.targets[0]) = y(sample);
  }
  int threads() const override { return 1; }
  Names take_notes() const override { return {}; }

  const Dataset& dataset() const override { return *this; }
  Facts facts() const override { return {}; }
  std::unique_ptr<Evaluator> new_evaluator() const override { return nullptr; }
};

/// Gradient descent on the mean squared error of some of the points.
struct FittedLine {
  float w = 0, b = 0;

  void descend(Range points, float rate_of_w, float rate_of_b) {
    const FittedLine before = *this;
    for (std::int64_t i = points.first; i < points.first + points.count; ++i) {
      const float slope =
          2 * (before.w * Line::x(i) + before.b - Line::y(i)) / static_cast<float>(points.count);
      w -= rate_of_w * slope * Line::x(i);
      b -= rate_of_b * slope;
    }
  }
};

class StepFromValues : public ::testing::Test {
 public:
  void expect_weights(Engine& engine, const StepSpec& spec, const FittedLine& line) const {
    std::vector<float> found;
    const MemoryMap map(spec);
    for (const Location place : map.weights) {
      engine.read(place, std::as_writable_bytes(std::span(&found.emplace_back(), 1)));
    }
    EXPECT_THAT(found, ElementsAre(FloatNear(line.w, 1e-6), FloatNear(line.b, 1e-6)));
  }

  World world{Launcher{}};
  Log log{false};
  Session session{world, log, {.device = Hardware::DeviceKind::cpu, .threads = 1}, {}, ""};
  const Model model{parse_yaml("[{Input: {shape: [1]}}, {Dense: {units: 1}}]", "model")};
  const Objective squared_error{model, Config::scalar("mse"), nullptr, nullptr};
  const Optimizer sgd{.rule = {kernels::UpdateRule::Kind::sgd}, .learning_rate = 0.1};
};

TEST_F(StepFromValues, EachPhaseUpdatesItsGroupAndSeesThePhasesBeforeIt) {
  for (const std::int64_t micro_batch : {4, 3, 1}) {
    const StepSpec spec{.model = model,
                        .groups = {{{0}, sgd}, {{1}, sgd}},
                        .phases = {{squared_error, 1}, {squared_error, 0}},
                        .memory = {.micro_batch = micro_batch}};
    const Line data;
    Engine engine(session);
    const StepPlanner planner({spec}, machine_of(session.device(), 1), SIZE_MAX);
    const CompiledStep step = compile(engine, planner, data.fields(), {4, 4});
    engine.start();
    initialize_optimizers(engine, spec, {{}, {}});

    const BatchLayout layout = with_capacity(data.fields(), 4);
    const Buffer batch = session.device().allocate_pinned(step.batch_bytes());
    Scratch scratch;
    for (std::int64_t row = 0; row < 4; ++row) {
      data.read(row, 0, {layout, batch.get(), row}, scratch);
    }

    const std::vector<kernels::StepInput> inputs{{.learning_rate = 0.2F}, {.learning_rate = 0.1F}};
    FittedLine expected;
    for (int steps = 0; steps < 3; ++steps) {
      step.submit(engine, inputs, batch.get());
      engine.collect();
      expected.descend({0, 4}, 0, 0.2F);
      expected.descend({0, 4}, 0.1F, 0);
      expect_weights(engine, spec, expected);
    }
  }
}

struct EventLog : Observer {
  void on_epoch_begin(Loop& /*loop*/) override { events.emplace_back("begin"); }
  void after_step(Loop& loop, const StepResult& /*result*/) override {
    events.push_back(fmt::format("step {}", loop.progress().step));
  }
  void on_epoch_end(Loop& /*loop*/, EpochResult& epoch) override {
    events.push_back(fmt::format("epoch {}{}", epoch.number, epoch.is_whole ? "" : ", cut short"));
  }

  Names events;
};

TEST_F(StepFromValues, TheLoopGoesOneStepAtATimeAndTellsItsObservers) {
  const StepSpec spec{model, {ParameterGroup::all_of(model, sgd)}, {{squared_error}}, 2};
  const TrainingData data{std::make_unique<Line>()};
  Loop loop(session, spec, data, {.max_steps = 3, .shuffle = false},
            Progress::fresh(spec, Precision::fp32));
  EventLog observer;
  loop.observe({&observer});

  FittedLine expected;
  for (std::int64_t step = 0; step < 3; ++step) {
    EXPECT_EQ(loop.step(), step < 2);
    expected.descend({step % 2 * 2, 2}, 0.1F, 0.1F);
    expect_weights(loop.engine(), spec, expected);
  }
  EXPECT_FALSE(loop.step());
  EXPECT_THAT(observer.events, ElementsAre("begin", "step 1", "step 2", "epoch 1", "begin",
                                           "step 3", "epoch 2, cut short"));
}

}  // namespace
}  // namespace trainer
