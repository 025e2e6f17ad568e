#pragma once

// From settings to typed values, part by part. Each part has a file of its own.

#include "job/job.h"
#include "job/options.h"
#include "runtime/hardware.h"

namespace trainer {

/// What finds the samples, without what a model needs of them.
DataSettings read_source(const Config& settings);
DataSettings read_data(const Config& settings);

/// Trained weights are only right for inputs that are prepared as they were in training. `saved`
/// is a checkpoint's job.
void take_data_defaults(Config& settings, const Config& saved, Command command);

/// The losses, metrics and class weights, and who validates, checked against the job's model.
void read_objective(const Config& settings, Command command, Job& job);

/// For prediction: what the loss that the model was trained with needed, if that is known.
std::vector<TargetNeeds> read_trained_needs(const Config& settings, const Model& model);

/// Spells them as a resolved job file holds them.
void record_objective(Config& settings);

/// For evaluation and prediction by several models, or over flips.
void read_averaging(const Config& settings, Job& job);

/// Checked against the job's model and objective.
MemorySettings read_memory(const Config& settings, const Job& job);

/// `columns` are all the scores that a callback may follow. Where phases work against each other,
/// no score tells the best epoch by default, and the last counts as it.
CallbackSettings read_callbacks(const Config* list, const std::vector<ScoreColumn>& columns,
                                bool prefers_last = false);

/// Keras gives a schedule to the optimizer, and so does a resolved job.
void move_schedule(Config& settings);
/// After that, from the keys `optimizer`, `learning-rate` and `warmup-steps`.
Optimizer read_optimizer(const Config& settings);

/// The weights that the groups name, which are then the only ones to train.
ParameterGroup read_parameter_groups(const Config& list, const Model& model, Optimizer optimizer);

Hardware read_hardware(const Config& settings);

}  // namespace trainer
