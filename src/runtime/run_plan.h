#pragma once

#include "runtime/runner.h"
#include "step/planner.h"

namespace trainer {

/// How a run's training steps are split among ranks and within them, by rank. It decides the order
/// of sums, so a checkpoint records it, and a resumed run keeps it where it still fits.
struct StepSplit {
  BatchSplit local_batches, micro_batches, small_workspaces;
  bool is_sharded = false;
};

/// Refuses images whose outputs this host could not hold.
void require_room_to_join(const LoaderMemory& loader);

/// On a CPU, the loader and its batches take the same memory as the plan.
std::size_t left_by_loader(std::size_t usable, std::size_t batch_bytes, const LoaderMemory& loader,
                           std::int64_t ranks_on_host);

/// A planner for this rank's device, under the stated limit and within what is free. All ranks call
/// it together. It is for steps of the given kind, or else for training.
StepPlanner open_planner(Session& session, const StepSpec& spec, const Dataset& data,
                         StepPlanner::Inference kind = nullptr,
                         const LoaderMemory& validation = {});

/// Decides the split, announces it, and compiles the training steps. All ranks call it together. It
/// refuses a step that cannot fit, before anything is allocated.
std::unique_ptr<Runner> plan_training(Engine& engine, StepPlanner& planner, const Dataset& data,
                                      std::int64_t resume_position, StepSplit& split);

/// Steps without gradients, in batches of up to `batch_size`, or smaller ones if it is free to
/// choose. All of the process group call it together.
std::unique_ptr<Runner> plan_inference(Engine& engine, StepPlanner& planner, const Dataset& data,
                                       StepPlanner::Inference kind, std::int64_t batch_size,
                                       const ProcessGroup& group);

}  // namespace trainer
