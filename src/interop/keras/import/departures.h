#pragma once

#include "interop/keras/origin.h"
#include "model/model.h"

namespace trainer::keras {

/// A line for each way in which that Keras does not do what this model says, as trainer does.
/// `settings` may have the job's `loss` and `metrics`.
Names departures(const Model& model, const Config& settings, const Version& version, bool trains);

}  // namespace trainer::keras
