#pragma once

// A few steps move the weights by a small fraction of their size, so two runs end with nearly the
// same weights even if one has wrong gradients. Tests therefore compare how the weights changed.

#include <algorithm>
#include <functional>

#include "support/run_test.h"

namespace trainer::testing {

inline std::vector<float> difference(std::vector<float> a, const std::vector<float>& b) {
  std::ranges::transform(a, b, a.begin(), std::minus{});
  return a;
}

/// The relative error of the change that the run in `out` has made, against that of the run in
/// `reference`. Both ran job.yaml with these flags.
inline double error_of_change(const RunTest& test, const std::string& out,
                              const std::string& reference, const Names& flags) {
  if (!test.has("start")) {
    test.run(
        RunTest::kNoLauncher,
        Names{"job.yaml", "--out", "start", "--device", "cpu", "--learning-rate", "0"} + flags);
  }
  const auto change = [&](const std::string& run) {
    return difference(test.read_weights(run + "/last.h5"), test.read_weights("start/last.h5"));
  };
  return relative_error(change(out), change(reference));
}

/// The same against the CPU, whose run is made once, in the folder "cpu".
inline double error_of_change_against_cpu(const RunTest& test, const std::string& out,
                                          const Names& flags = {}) {
  if (!test.has("cpu")) {
    test.run(RunTest::kNoLauncher, Names{"job.yaml", "--out", "cpu", "--device", "cpu"} + flags);
  }
  return error_of_change(test, out, "cpu", flags);
}

}  // namespace trainer::testing
