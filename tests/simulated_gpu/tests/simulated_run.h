#pragma once

#include "support/run_test.h"

namespace trainer::testing {

/// A test that starts the whole program on simulated cards: four with capability 8.6, unless
/// `variables` says otherwise.
class SimulatedRun : public RunTest {
 public:
  SimulatedRun();

  /// One rank for each entry, with these variables of its own.
  Outcome start_each(const std::vector<Names>& ranks, const Names& arguments) const;

  /// The small job, into the folder "gpu".
  static Names job(const Names& flags = {});
  /// Of the change of the weights in "gpu", against the same job on the CPU.
  double error_against_cpu(const Names& flags = {}) const;

  /// What the cards have done since the last call, sorted: "rank 0: graph launch", for example.
  Names take_trace(const std::string& event) const;
  /// By rank. The test fails if any rank has a context on a second card.
  std::vector<int> cards_used() const;

  const Names fp32{"--precision", "fp32"};
};

}  // namespace trainer::testing
