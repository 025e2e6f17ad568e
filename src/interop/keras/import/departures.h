#pragma once

#include "interop/keras/origin.h"
#include "model/model.h"

namespace trainer::keras {

struct Use {
  bool trains = false;
  bool is_traced = false;  ///< The Python package has recorded what Keras tells each layer.
};

/// A line for each way in which that Keras does not do what this model says, as trainer does.
/// `settings` may have the job's `loss` and `metrics`.
Names departures(const Model& model, const Config& settings, const Version& version, Use use);

}  // namespace trainer::keras
