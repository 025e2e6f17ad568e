#include "check/comparisons.h"

#include <algorithm>
#include <cmath>

namespace trainer {
namespace {

using Memory = CaseRunner::Memory;

/// The slope of the cotangent times the first output, along one element of one input.
float central_difference(CaseRunner& runner, Arrays inputs, std::size_t input, std::size_t element,
                         float step) {
  inputs[input][element] += step;
  const std::vector<float> above = runner.run(inputs).outputs[0];
  inputs[input][element] -= 2 * step;
  const std::vector<float> below = runner.run(inputs).outputs[0];
  double change = 0;
  for (std::size_t i = 0; i < above.size(); ++i) {
    change += (static_cast<double>(above[i]) - below[i]) * runner.cotangent()[i];
  }
  return static_cast<float>(change / (2 * step));
}

}  // namespace

double relative_error(std::span<const float> actual, std::span<const float> expected) {
  if (actual.size() != expected.size()) return INFINITY;
  double difference = 0;
  double size = 0;
  for (std::size_t i = 0; i < actual.size(); ++i) {
    difference += std::pow(static_cast<double>(actual[i]) - expected[i], 2);
    size += std::pow(static_cast<double>(expected[i]), 2);
  }
  const double error = difference == 0 ? 0 : std::sqrt(difference / size);
  return std::isnan(error) ? INFINITY : error;
}

double worst_error(const CaseRunner::Results& actual, const CaseRunner::Results& expected) {
  double worst = 0;
  for (const auto part : {&CaseRunner::Results::outputs, &CaseRunner::Results::gradients}) {
    for (std::size_t i = 0; i < (expected.*part).size(); ++i) {
      worst = std::max(worst, relative_error((actual.*part)[i], (expected.*part)[i]));
    }
  }
  return worst;
}

double gradient_error(const Case& problem, Device& device) {
  constexpr std::size_t kMostProbes = 200;
  CaseRunner runner(problem, device, DataType::f32, Memory::planned);
  const Arrays inputs = runner.inputs(0);
  const Arrays gradients = runner.run(inputs).gradients;
  double worst = 0;
  for (std::size_t input = 0; input < inputs.size(); ++input) {
    const std::size_t count = gradients[input].size();
    const std::size_t probes = std::min(count, kMostProbes);
    std::vector<float> derived;
    std::vector<float> measured;
    for (std::size_t probe = 1; probe <= probes; ++probe) {
      const std::size_t element = probe * count / probes - 1;
      derived.push_back(gradients[input][element]);
      measured.push_back(central_difference(runner, inputs, input, element, problem.step));
    }
    worst = std::max(worst, relative_error(derived, measured));
  }
  return worst;
}

void request_kernels(const std::vector<Case>& cases, Device& device, Precision precision) {
  for (const Case& problem : cases) {
    for (const Memory memory : {Memory::planned, Memory::guarded}) {
      try {
        const CaseRunner runner(problem, device, activation_type(precision), memory);
      } catch (const Error&) {
        // The case itself meets this again.
      }
    }
  }
}

double parity_error(const Case& problem, Device& device, Precision precision, Device& reference) {
  CaseRunner truth(problem, reference, DataType::f32, Memory::guarded);
  const Arrays inputs = truth.inputs(0);
  const CaseRunner::Results expected = truth.run(inputs);
  double worst = 0;
  for (const Memory memory : {Memory::planned, Memory::guarded}) {
    CaseRunner runner(problem, device, activation_type(precision), memory);
    worst = std::max(worst, worst_error(runner.run(inputs), expected));
  }
  return worst;
}

double parity_tolerance(Precision precision) {
  // A few roundings of a mantissa of 10 bits, or of 7.
  if (precision == Precision::fp32) return 1e-4;
  return precision == Precision::bf16 ? 3e-2 : 4e-3;
}

double replay_error(const Case& problem, Device& device) {
  CaseRunner runner(problem, device, DataType::f32, Memory::planned);
  constexpr int kVariants = 3;
  std::vector<CaseRunner::Results> eager;
  eager.reserve(kVariants);
  for (int variant = 0; variant < kVariants; ++variant) {
    eager.push_back(runner.run(runner.inputs(variant)));
  }
  runner.capture();
  double worst = 0;
  for (int variant = 0; variant < kVariants; ++variant) {
    worst = std::max(worst, worst_error(runner.run(runner.inputs(variant)), eager[variant]));
  }
  return worst;
}

}  // namespace trainer
