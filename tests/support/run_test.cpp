#include "support/run_test.h"

#include <algorithm>

#include "formats/yaml.h"

namespace trainer::testing {

Outcome RunTest::start(int ranks, const Names& arguments) const {
  Names launcher;
  if (ranks != kNoLauncher) {
    launcher = {mpirun_program(),  "-np",       std::to_string(ranks),
                "--oversubscribe", "--bind-to", "none"};
  }
  return run_process(launcher + Names{trainer_program()} + arguments, folder(),
                     mpi_variables() + variables);
}

Outcome RunTest::run(int ranks, const Names& arguments) const {
  Outcome outcome = start(ranks, arguments);
  EXPECT_EQ(outcome.code, 0) << join(arguments, " ") << "\n" << outcome.err << outcome.out;
  return outcome;
}

void RunTest::write_held_out(std::int64_t samples) const {
  write_hdf5("held.h5",
             {{"x", random_tensor({samples, 6, 6, 2}, 3)}, {"y", random_labels({samples}, 3, 4)}});
}

void RunTest::write_small_job(std::int64_t samples) const {
  write_hdf5("data.h5",
             {{"x", random_tensor({samples, 6, 6, 2}, 1)}, {"y", random_labels({samples}, 3, 2)}});
  write("job.yaml", R"(
model:
  - Input: {shape: [6, 6, 2]}
  - Conv2D: {filters: 4, kernel_size: 3, strides: 2, padding: same, name: first, kernel_regularizer: l2}
  - BatchNormalization: {momentum: 0.5, name: norm}
  - Activation: {activation: tanh, name: bent}
  - Add: {inputs: [first, bent]}
  - AveragePooling2D: {padding: same}
  - Flatten
  - Dropout: {rate: 0.25}
  - Dense: {units: 3, activation: softmax, name: last}
data: data.h5
loss: sparse_categorical_crossentropy
metrics: [accuracy]
optimizer: sgd
learning-rate: 0.2
batch-size: 8
)");
}

Config RunTest::read_json(const std::string& name) const { return parse_json(read(name)); }
Config RunTest::parse_json(const std::string& text) { return parse_yaml(text, "JSON"); }

::testing::AssertionResult fails_with(const Outcome& outcome, int code, const Names& words) {
  const Names lines = split(outcome.err, '\n');
  const auto messages = std::ranges::count_if(
      lines, [](const std::string& line) { return line.starts_with("trainer: "); });
  if (outcome.code != code || messages != 1) {
    return ::testing::AssertionFailure()
           << "exit code " << outcome.code << " with " << messages << " messages:\n"
           << outcome.err;
  }
  const std::string message = outcome.err.substr(outcome.err.find("trainer: "));
  for (const std::string& word : words) {
    if (message.find(word) != std::string::npos) continue;
    return ::testing::AssertionFailure() << "no '" << word << "' in:\n" << message;
  }
  return ::testing::AssertionSuccess();
}

std::string refusal_of(const std::function<void()>& work) {
  try {
    work();
  } catch (const InputError& error) {
    return error.what() + (" " + error.remedy());
  }
  return "";
}

}  // namespace trainer::testing
