#include "simulated_gpu/tests/simulated_run.h"

#include <algorithm>

#include "support/weight_change.h"

namespace trainer::testing {

SimulatedRun::SimulatedRun() {
  variables = {"SIMULATED_TRACE=" + write("trace", "").string()};
  // Seven steps, so the ring of input buffers goes round. The last has a sample for one rank only.
  write_small_job(49);
  write_held_out(49);
}

Outcome SimulatedRun::start_each(const std::vector<Names>& ranks, const Names& arguments) const {
  Names command{mpirun_program(), "--oversubscribe", "--bind-to", "none"};
  for (const Names& own : ranks) {
    command = command + Names{"-np", "1", "env"} + own + Names{trainer_program()} + arguments +
              Names{":"};
  }
  command.pop_back();
  return run_process(command, folder(), mpi_variables() + variables);
}

Names SimulatedRun::job(const Names& flags) {
  return Names{"job.yaml", "--out", "gpu", "--overwrite"} + flags;
}

double SimulatedRun::error_against_cpu(const Names& flags) const {
  return error_of_change_against_cpu(*this, "gpu", flags);
}

Names SimulatedRun::take_trace(const std::string& event) const {
  Names lines = split(read("trace"), '\n');
  write("trace", "");
  std::erase_if(lines,
                [&](const std::string& line) { return line.find(event) == std::string::npos; });
  std::ranges::sort(lines);
  return lines;
}

std::vector<int> SimulatedRun::cards_used() const {
  std::vector<int> cards;
  for (const std::string& line : take_trace("context")) {
    EXPECT_THAT(line, ::testing::StartsWith("rank " + std::to_string(cards.size()) + ":"));
    cards.push_back(std::stoi(split(line, ' ').back()));
  }
  return cards;
}

}  // namespace trainer::testing
