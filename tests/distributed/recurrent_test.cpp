#include <fmt/format.h>

#include "support/run_test.h"
#include "support/sequence_job.h"

namespace trainer::testing {
namespace {

class RecurrentLayers : public RunTest {
 public:
  Outcome start_with(const std::string& layers, int ranks = kNoLauncher) const {
    write_sequence_job(*this, layers);
    return start(ranks, {"job.yaml", "--out", "run", "--overwrite"});
  }

  std::vector<float> train(const std::string& layers, int ranks = kNoLauncher) {
    const Outcome outcome = start_with(layers, ranks);
    EXPECT_EQ(outcome.code, 0) << outcome.err;
    notes = outcome.err;
    return read_weights("run/last.h5");
  }

  std::string notes;
};

/// A layer "rnn" that learns its first states, and whose outputs and last states all count.
std::string with_states(const std::string& type, const std::string& arguments, bool masked) {
  const bool has_c = type == "LSTM";
  return fmt::format(R"(
  - Flatten: {{name: flat}}
  - Dense: {{units: 4, name: h, bias_initializer: ones}}{}
  - {}: {{inputs: x, name: steps}}
  - {}: {{units: 4, name: rnn, inputs: [steps, h{}], return_state: true, {}}}
  - Flatten: {{inputs: rnn, name: y}}
  - Concatenate: {{inputs: [y, "rnn:1"{}]}})",
                     has_c ? "\n  - Dense: {units: 4, name: c, inputs: flat}" : "",
                     masked ? "Masking" : "Identity", type, has_c ? ", c" : "", arguments,
                     has_c ? ", \"rnn:2\"" : "");
}

TEST_F(RecurrentLayers, TrainAlikeInTheLibraryAndUnrolled) {
  struct Variant {
    const char* type;
    std::string arguments;
    bool masked = true;
  };
  for (const auto& [type, arguments, masked] : std::vector<Variant>{
           {"LSTM", "return_sequences: true, dropout: 0.3", false},
           {"LSTM", "return_sequences: true"},
           {"LSTM", "go_backwards: true, use_bias: false"},
           {"GRU", "go_backwards: true", false},
           {"GRU", "return_sequences: true, zero_output_for_mask: true, bias_initializer: ones"},
           {"GRU", "zero_output_for_mask: true, use_bias: false"},
           {"SimpleRNN", "return_sequences: true, go_backwards: true"},
           {"SimpleRNN", "activation: relu", false}}) {
    SCOPED_TRACE(type + (" " + arguments));
    const std::vector<float> in_library = train(with_states(type, arguments, masked));
    EXPECT_THAT(notes, Not(HasSubstr("unrolled")));
    const std::vector<float> unrolled =
        train(with_states(type, arguments + ", unroll: true", masked));
    EXPECT_THAT(notes, HasSubstr("is unrolled because of unroll: true"));
    EXPECT_LE(relative_error(in_library, unrolled), 1e-5);
  }
}

TEST_F(RecurrentLayers, GiveTheSameWeightsOnAnyNumberOfRanks) {
  const std::vector<float> alone = train(kMixedRecurrentLayers);
  EXPECT_THAT(notes, HasSubstr("is unrolled because of recurrent_dropout"));
  for (const int ranks : {2, 3}) {
    EXPECT_LE(relative_error(train(kMixedRecurrentLayers, ranks), alone), 1e-5) << ranks;
  }
}

TEST_F(RecurrentLayers, EachDropoutChangesTrainingUnlessItDropsNothing) {
  for (const char* cell : {"LSTM: {", "GRU: {", "GRU: {reset_after: false, ", "SimpleRNN: {"}) {
    const auto weights_with = [&](const char* dropout) {
      return train(fmt::format("\n  - {}units: 4, {}}}", cell, dropout));
    };
    const std::vector<float> plain = weights_with("dropout: 0");
    // These rates drop nothing, but take the path with one product for each gate.
    EXPECT_LE(relative_error(weights_with("dropout: 1e-9, recurrent_dropout: 1e-9"), plain), 1e-5)
        << cell;
    EXPECT_GT(relative_error(weights_with("dropout: 0.5"), plain), 1e-3) << cell;
    EXPECT_GT(relative_error(weights_with("recurrent_dropout: 0.5"), plain), 1e-3) << cell;
  }
}

TEST_F(RecurrentLayers, MistakesAreRefusedWithARemedy) {
  for (const auto& [layers, words] : std::vector<std::pair<std::string, Names>>{
           {"LSTM: {units: 2, stateful: true}", {"job.yaml:3", "Set stateful to false"}},
           {"Flatten\n  - GRU: {units: 2}", {"(steps, features)", "(18)"}},
           {"LSTM: {units: 2, inputs: [x, x]}", {"gets 1 initial state, but has 2"}},
           {"GRU: {units: 2, inputs: [x, x]}", {"initial state of shape (6, 3)", "2 units"}},
           {"Bidirectional: {layer: {Dense: {units: 2}}}", {"unknown recurrent layer 'Dense'"}},
           {"Bidirectional: {layer: {GRU: {units: 2}}, inputs: [x, x]}", {"but has 2"}},
           {"Bidirectional: {layer: {GRU: {units: 2}}, backward_layer: {GRU: {units: 2}}}",
            {"same direction", "go_backwards: true"}},
           {"Flatten\n  - RepeatVector: {n: 2001}\n  - GRU: {units: 2, reset_after: false}",
            {"reset_after: false", "2,001 steps", "limit"}}}) {
    EXPECT_TRUE(is_refused(start_with("\n  - " + layers), words)) << layers;
  }
}

}  // namespace
}  // namespace trainer::testing
