#pragma once

#include "runtime/session.h"
#include "step/planner.h"

namespace trainer {

/// This rank's training samples a second, on blank data and without its peers. All ranks call it
/// together, so that those on one host slow each other down as they will later.
double measure_speed(Session& session, const StepPlanner& planner, const BatchLayout& fields,
                     LocalBatch local_batch);

}  // namespace trainer
