#pragma once

// Each comparison returns the largest relative error, |a - b| / |b| over a whole array, and
// infinity for NaN.

#include <span>

#include "check/case_runner.h"

namespace trainer {

double relative_error(std::span<const float> actual, std::span<const float> expected);
double worst_error(const CaseRunner::Results& actual, const CaseRunner::Results& expected);

/// The case's gradients against central differences of its own forward pass, in fp32.
double gradient_error(const Case& problem, Device& device);
inline constexpr double kGradientTolerance = 2e-3;

/// Lets the device compile the kernels of all the cases at once, which is quicker than one by one.
void request_kernels(const std::vector<Case>& cases, Device& device, Precision precision);

/// Its outputs and gradients on a device that was opened for `precision`, with planned and with
/// guarded memory, against those of `reference` in fp32.
double parity_error(const Case& problem, Device& device, Precision precision, Device& reference);
double parity_tolerance(Precision precision);

/// A captured replay against eager runs, while the inputs and the learning rate change. It is zero
/// unless the capture has frozen something.
double replay_error(const Case& problem, Device& device);

}  // namespace trainer
