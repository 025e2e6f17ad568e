#pragma once

#include <gmock/gmock.h>

#include "base/config.h"
#include "check/comparisons.h"
#include "support/process.h"
#include "support/workspace.h"

namespace trainer::testing {

using ::testing::HasSubstr;
using ::testing::Not;

/// A test that starts the real program, in a folder of its own.
class RunTest : public ::testing::Test, public Workspace {
 public:
  static constexpr int kNoLauncher = 0;

  /// Under mpirun, unless `ranks` is kNoLauncher.
  Outcome start(int ranks, const Names& arguments) const;
  /// The same, and the test fails unless it succeeds.
  Outcome run(int ranks, const Names& arguments) const;

  /// Writes job.yaml and data.h5: a small network with a convolution, batch norm, dropout, a skip
  /// connection and L2, for 6 x 6 x 2 inputs and 3 classes, trained by plain SGD at batch 8.
  void write_small_job(std::int64_t samples) const;

  /// Writes held.h5: other samples for that job, to validate on.
  void write_held_out(std::int64_t samples) const;

  /// JSON is YAML too.
  Config read_json(const std::string& name) const;
  static Config parse_json(const std::string& text);

  /// Added to the program's environment. GPUs are hidden, unless a test takes that entry out.
  Names variables{"CUDA_VISIBLE_DEVICES="};
};

/// The exit code, exactly one message, and each of `words` in it.
::testing::AssertionResult fails_with(const Outcome& outcome, int code, const Names& words);

inline ::testing::AssertionResult is_refused(const Outcome& outcome, const Names& words) {
  return fails_with(outcome, 2, words);
}

/// The cause and the remedy of the InputError that `work` throws; empty if it throws none.
std::string refusal_of(const std::function<void()>& work);

}  // namespace trainer::testing
