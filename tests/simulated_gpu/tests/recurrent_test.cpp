// The stand-in for cuDNN's recurrent calls, and whole runs through it.

#include <bit>
#include <cmath>

#include "device/cuda/cudnn_recurrent.h"
#include "simulated_gpu/tests/card_test.h"
#include "simulated_gpu/tests/simulated_run.h"
#include "support/sequence_job.h"

namespace trainer::testing {
namespace {

using simulated_gpu::Floats;

/// A GRU of one unit, over one step.
class SimulatedGru : public simulated_gpu::CardTest {
 public:
  SimulatedGru() {
    cudnnSetStream(handle.get(), stream);
    Floats weights(gru.weight_bytes() / sizeof(float));
    for (std::size_t id = 0; const CudnnRecurrent::GatePlace place : gru.gate_places()) {
      weights[place.matrix / sizeof(float)] = 0.1F * static_cast<float>(++id);
      weights[place.bias / sizeof(float)] = id == 6 ? 1 : 0;
    }
    spaces = {.lengths = lengths(1),
              .weights = on_device(weights),
              .weight_gradients = on_device(Floats(weights.size())),
              .workspace = on_device(gru.sizes(true).workspace),
              .reserve = on_device(gru.sizes(true).reserve),
              .sizes = gru.sizes(true)};
  }

  const std::int32_t* lengths(std::int32_t steps) {
    return reinterpret_cast<std::int32_t*>(on_device(Floats{std::bit_cast<float>(steps)}));
  }
  float forward() const {
    gru.forward(values, spaces);
    return read(static_cast<float*>(values.y), 1)[0];
  }
  float backward() const {
    gru.backward(values, gradients, spaces);
    return read(static_cast<float*>(gradients.x), 1)[0];
  }

  Owned<cudnnHandle_t, cudnnDestroy> handle = make_owned<decltype(handle)>("", cudnnCreate);
  CudnnRecurrent gru{handle.get(),
                     {.cell = Cell::gru, .batch = 1, .steps = 1, .features = 1, .units = 1},
                     Precision::fp32};
  CudnnRecurrent::Spaces spaces{};
  CudnnRecurrent::Arrays values{
      .x = on_device(Floats{2}), .first_h = on_device(Floats{-1}), .y = on_device(1)};
  CudnnRecurrent::Arrays gradients{.x = on_device(1), .y = on_device(Floats{1})};
};

TEST_F(SimulatedGru, ListsResetBeforeUpdateAndResetsAfterTheProduct) {
  const auto by_hand = [](double x) {
    const double reset = 1 / (1 + std::exp(0.4 - 0.1 * x));
    const double update = 1 / (1 + std::exp(0.5 - 0.2 * x));
    return (1 - update) * std::tanh(0.3 * x + reset * (1 - 0.6)) - update;
  };
  EXPECT_NEAR(forward(), by_hand(2), 1e-6);
  EXPECT_NEAR(backward(), (by_hand(2.001) - by_hand(1.999)) / 0.002, 1e-6);
}

TEST_F(SimulatedGru, RefusesMisuse) {
  EXPECT_REFUSED(backward(), "not fresh from a training forward pass");
  forward();
  backward();
  EXPECT_REFUSED(backward(), "not fresh from a training forward pass");

  const auto forward_with = [&](auto& setting, auto value) {
    setting = value;
    forward();
  };
  const std::int32_t on_host = 1;
  EXPECT_REFUSED(forward_with(spaces.lengths, &on_host), "lengths, which is not device memory");
  EXPECT_REFUSED(forward_with(spaces.lengths, lengths(2)), "differ from the descriptor's");
  EXPECT_REFUSED(forward_with(spaces.sizes.reserve, 8U), "a reserve that is too small");
  EXPECT_REFUSED(forward_with(spaces.sizes.workspace, 8U), "a workspace that is too small");
  EXPECT_REFUSED(forward_with(values.last_h, values.first_h), "a state, which overlaps a state");
}

class RecurrentRun : public SimulatedRun {
 public:
  RecurrentRun() { write_sequence_job(*this, kMixedRecurrentLayers); }
};

TEST_F(RecurrentRun, EqualsTheCpuWhenReplayedOnTwoCards) {
  EXPECT_THAT(run(2, job(fp32 + Names{"--cuda-graph"})).err, Not(HasSubstr("twice")));
  EXPECT_THAT(take_trace("graph launch"), Not(::testing::IsEmpty()));
  EXPECT_LE(error_against_cpu(), 1e-5);
}

TEST_F(RecurrentRun, TakesSixteenBits) {
  run(kNoLauncher, job({"--precision", "bf16"}));
  EXPECT_LE(error_against_cpu(), parity_tolerance(Precision::bf16));
}

TEST_F(RecurrentRun, TakesMoreStepsThanOneCallOfCudnnDoes) {
  constexpr std::int64_t kSteps = 65'537;
  write_hdf5("data.h5", {{"x", random_tensor({1, kSteps, 1}, 1)}, {"y", {{1, 1}, {1}}}});
  // The last two steps are a piece of their own, so the loss depends on the states that they get.
  write("job.yaml", R"(
model: [{Input: {shape: [65537, 1]}}, {LSTM: {units: 1}}]
data: data.h5
loss: mean_squared_error
optimizer: sgd
learning-rate: 1
epochs: 1
)");
  EXPECT_THAT(run(kNoLauncher, job(fp32)).err, Not(HasSubstr("twice")));
  EXPECT_LE(error_against_cpu(), 1e-5);
}

TEST_F(RecurrentRun, RepeatsForwardWhereTheReserveIsLargerThanPlanned) {
  variables.emplace_back("SIMULATED_FAULTS=large-reserve");
  EXPECT_THAT(run(kNoLauncher, job(fp32)).err, HasSubstr("run their forward pass twice"));
  EXPECT_LE(error_against_cpu(), 1e-5);
}

}  // namespace
}  // namespace trainer::testing
